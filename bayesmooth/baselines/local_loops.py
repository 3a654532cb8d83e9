"""The loops of local polynomial regression, on rows sorted by x."""

import numpy as np

from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.jit import compiled, vectorised

KERNELS = ("epanechnikov", "gaussian", "uniform", "tricube")
AREAS = (4 / 3, np.sqrt(2 * np.pi), 2.0, 81 / 70)
UNDERFLOW = 74.0  # u² at which a Gaussian weight is lost to rounding


@compiled
def neighbour_distance(x: Floats, q: int, points: Floats, out: Floats) -> None:
    """Find the q-th smallest distance from each point; fastest when they are in order."""
    last, left = len(x) - q, 0
    for i in range(len(points)):
        twice, low, high = 2 * points[i], max(left - 1, 0), min(left + 3, last)
        if low > 0 and x[low - 1] + x[low - 1 + q] >= twice:
            low = 0
        if high < last and x[high] + x[high + q] < twice:
            high = last
        while low < high:  # the window moves right while that brings in a nearer row
            middle = (low + high) >> 1
            if x[middle] + x[middle + q] < twice:
                low = middle + 1
            else:
                high = middle
        left = low
        out[i] = max(points[i] - x[left], x[left + q - 1] - points[i])


@compiled
def greedy_cells(x: Floats, h: Floats, share: float, cell: Ints) -> None:
    """Number runs of rows, each no longer than a share of the bandwidth where it starts."""
    count, end = -1, -np.inf
    for i in range(len(x)):
        if x[i] > end:
            count, end = count + 1, x[i] + share * h[i]
        cell[i] = count


@compiled
def windows(x: Floats, points: Floats, h: Floats, kernel: int, ends: Ints) -> None:
    """Find the rows with weight at each point, or else the rows on either side of it."""
    for i in range(len(points)):
        point, right = points[i], np.searchsorted(x, points[i])
        before, after = x[max(right - 1, 0)], x[min(right, len(x) - 1)]
        nearest, reach = min(abs(point - before), abs(after - point)), h[i]
        if kernel == 1:
            reach = np.sqrt(nearest**2 + UNDERFLOW * h[i] ** 2)
        reach *= 1 + 1e-12 if kernel in (1, 2) else 1 - 1e-12
        empty = nearest > reach or h[i] == 0
        low, high = (before, after) if empty else (point - reach, point + reach)
        ends[0, i], ends[1, i] = np.searchsorted(x, low), np.searchsorted(x, high, side="right")
        ends[2, i] = empty or ends[0, i] == ends[1, i]


@vectorised
def _shape(u: Floats, kernel: int, out: Floats) -> float:
    """Fill in the kernel's weights, and give its weight at zero."""
    if kernel == 0:
        for j in range(len(u)):
            out[j] = 1 - u[j] * u[j]
    elif kernel == 3:
        for j in range(len(u)):
            inner = 1 - abs(u[j]) * u[j] * u[j]
            out[j] = inner * inner * inner
    elif kernel == 2:
        out[:] = 1.0
    else:  # relative to the nearest row; a series and six squarings run far faster than exp
        right = min(int(np.searchsorted(u, 0.0)), len(u) - 1)
        least = min(u[right] ** 2, u[max(right - 1, 0)] ** 2)
        for j in range(len(u)):
            t, total = (least - u[j] * u[j]) / 128, 1.0
            for power in range(11, 0, -1):
                total = 1 + total * t * (1 / power)
            for _ in range(6):
                total *= total
            out[j] = total
        return float(np.exp(min(least, 1400.0) / 2))
    return 1.0


@vectorised
def local_fits(
    data: Floats,
    points: Floats,
    h: Floats,
    ends: Ints,
    kernel: int,
    degree: int,
    out: Floats,
    weights: Floats,
) -> None:
    """Fit a polynomial at each point; degree −1 is the kernel sum, not normalised.

    ``data`` has rows x, w, y and w²·variance. ``out`` gets the value, the weight that a row at the
    point would have for each unit of its w, and the variance. ``weights``, unless empty, gets each
    window's weights in turn.
    """
    longest = (ends[1] - ends[0]).max()
    offsets, shapes, stored = np.empty(longest), np.empty(longest), 0
    for i in range(len(points)):
        low, high = ends[0, i], ends[1, i]
        x, w, y, v = data[0][low:high], data[1][low:high], data[2][low:high], data[3][low:high]
        u, k, size = offsets[: high - low], shapes[: high - low], high - low
        a, b, c, own = 1.0, 0.0, 0.0, 0.0  # a row's weight is w·k·(a + b·u + c·u²)
        if ends[2, i]:  # an empty window: join the means on either side by a line
            t = min(max((points[i] - x[0]) / (x[-1] - x[0]), 0.0), 1.0) if x[-1] > x[0] else 0.0
            left = right = 0.0
            for j in range(size):
                left, right = left + w[j] * (x[j] == x[0]), right + w[j] * (x[j] > x[0])
            for j in range(size):
                u[j], k[j] = 0.0, (1 - t) / left if x[j] == x[0] else t / right
            own = 1 / left if t == 0 else 1 / right
        else:
            point, scale = points[i], 1 / h[i]
            for j in range(size):
                u[j] = (x[j] - point) * scale
            peak = _shape(u, kernel, k)
            s0 = s1 = 0.0
            for j in range(size):
                s0 += w[j] * k[j]
                s1 += w[j] * k[j] * u[j]
            a, mean = 1 / s0 if degree >= 0 else scale / (AREAS[kernel] * peak), s1 / s0
            if degree > 0:
                s2 = s3 = s4 = 0.0
                for j in range(size):
                    u[j] -= mean
                    square = w[j] * k[j] * u[j] * u[j]
                    s2, s3, s4 = s2 + square, s3 + square * u[j], s4 + square * u[j] * u[j]
                # Orthogonal polynomials; one that the window cannot determine is left out.
                if s2 > 1e-12 * s0:
                    b, lean, level = -mean / s2, s3 / s2, s2 / s0
                    norm = s4 - lean * s3 - level * s2
                    if degree > 1 and norm > 1e-9 * s4:
                        c = (mean * mean + lean * mean - level) / norm
                        a, b = a - c * level, b - c * lean
            own = peak * (a - b * mean + c * mean * mean)
        value = variance = 0.0
        for j in range(size):
            k[j] *= a + u[j] * (b + c * u[j])
            value += k[j] * w[j] * y[j]
            variance += k[j] * k[j] * v[j]
        out[0, i], out[1, i], out[2, i] = value, own, variance
        if len(weights):
            for j in range(size):
                weights[stored + j] = k[j] * w[j]
            stored += size


@compiled
def stencils(vertices: Floats, points: Floats, first: Ints, weights: Floats) -> None:
    """Give the four nearest vertices' weights in cubic interpolation; fastest in order."""
    right = 0
    for i in range(len(points)):
        point = points[i]
        if not (0 < right < len(vertices) and vertices[right - 1] < point <= vertices[right]):
            right = np.searchsorted(vertices, point)
        j = first[i] = min(max(right - 2, 0), len(vertices) - 4)
        v0, v1, v2, v3 = vertices[j], vertices[j + 1], vertices[j + 2], vertices[j + 3]
        d0, d1, d2, d3 = point - v0, point - v1, point - v2, point - v3
        weights[0, i] = d1 * d2 * d3 / ((v0 - v1) * (v0 - v2) * (v0 - v3))
        weights[1, i] = d0 * d2 * d3 / ((v1 - v0) * (v1 - v2) * (v1 - v3))
        weights[2, i] = d0 * d1 * d3 / ((v2 - v0) * (v2 - v1) * (v2 - v3))
        weights[3, i] = d0 * d1 * d2 / ((v3 - v0) * (v3 - v1) * (v3 - v2))


@compiled
def interpolate(table: Floats, first: Ints, weights: Floats, stretch: Floats, out: Floats) -> None:
    """Sum table[vertex, statistic, power]·stretchᵖᵒʷᵉʳ over each point's four vertices."""
    for i in range(len(first)):
        for s in range(len(out)):
            total = 0.0
            for a in range(4):
                row = table[first[i] + a, s]
                total += weights[a, i] * (row[0] + stretch[i] * (row[1] + stretch[i] * row[2]))
            out[s, i] = total
