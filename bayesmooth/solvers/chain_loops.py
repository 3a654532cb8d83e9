"""The sequential loops of the chain solver.

A step is s′ = A·s + g·ξ, with A = [[1, h, a₀], [0, 1, a₁], [0, 0, a₂]].
"""

import numpy as np

from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.jit import compiled

LANES = 32


@compiled
def _step(steps: Floats, i: int) -> tuple[float, float, float, float, float, float, float]:
    h, carry, shock = steps[i, 0], steps[i, 1], steps[i, 2]
    a0, a1 = h * h * (2 + carry) / 6, h * (1 + carry) / 2
    return h, a0, a1, carry, h * h * shock / 6, h * shock / 2, shock


@compiled
def eliminate(
    steps: Floats,
    weights: Floats,
    load: Floats,
    lam: Floats,
    gains: Floats,
    explained: Floats,
    logdet: Floats,
) -> None:
    """Carry the cost s'Ωs − 2b's from right to left, for up to ``LANES`` λ at once.

    ``gains``, unless empty, is filled for a single λ.
    """
    m, lanes = len(weights), len(lam)
    # Rows of one array, at distances that the compiler knows, let it work on several λ at once.
    work = np.zeros((17, LANES))
    o00, o01, o02, o11, o12, o22 = work[0], work[1], work[2], work[3], work[4], work[5]
    b0, b1, b2, product, prior, gained = work[6], work[7], work[8], work[9], work[10], work[11]
    law = work[12:]
    for j in range(lanes):
        o00[j], product[j], prior[j] = weights[m - 1], 1.0, 1 / lam[j]
        b0[j], b1[j], b2[j] = load[m - 1, 0], load[m - 1, 1], load[m - 1, 2]
    for i in range(m - 2, -1, -1):
        h, a0, a1, a2, g0, g1, g2 = _step(steps, i)
        w, l0, l1, l2 = weights[i], load[i, 0], load[i, 1], load[i, 2]
        for j in range(lanes):
            v0 = o00[j] * g0 + o01[j] * g1 + o02[j] * g2
            v1 = o01[j] * g0 + o11[j] * g1 + o12[j] * g2
            v2 = o02[j] * g0 + o12[j] * g1 + o22[j] * g2
            ratio = 1 + prior[j] * (g0 * v0 + g1 * v1 + g2 * v2)
            variance = prior[j] / ratio
            pull = g0 * b0[j] + g1 * b1[j] + g2 * b2[j]
            k0, k1, k2 = v0 * variance, v1 * variance, v2 * variance
            gained[j] += pull * pull * variance
            product[j] *= ratio
            p00, p01, p02 = o00[j] - v0 * k0, o01[j] - v0 * k1, o02[j] - v0 * k2
            p11, p12, p22 = o11[j] - v1 * k1, o12[j] - v1 * k2, o22[j] - v2 * k2
            c0, c1, c2 = b0[j] - k0 * pull, b1[j] - k1 * pull, b2[j] - k2 * pull
            q0 = p00 * a0 + p01 * a1 + p02 * a2
            q1 = p01 * a0 + p11 * a1 + p12 * a2
            q2 = p02 * a0 + p12 * a1 + p22 * a2
            o00[j], o01[j], o02[j] = p00 + w, p00 * h + p01, q0
            o11[j], o12[j] = (p00 * h + 2 * p01) * h + p11, q0 * h + q1
            o22[j] = a0 * q0 + a1 * q1 + a2 * q2
            b0[j], b1[j], b2[j] = c0 + l0, c0 * h + c1 + l1, a0 * c0 + a1 * c1 + a2 * c2 + l2
            law[0, j], law[1, j], law[2, j] = k0, k0 * h + k1, a0 * k0 + a1 * k1 + a2 * k2
            law[3, j], law[4, j] = pull * variance, variance
        if len(gains):
            for a in range(5):
                gains[i, a] = law[a, 0]
        if i % 8 == 0:
            for j in range(lanes):
                if product[j] > 1e30 or i == 0:
                    logdet[j] += np.log(product[j])
                    product[j] = 1.0
    for j in range(lanes):  # the first value and slope have a flat prior, and f″ starts at zero
        det = o00[j] * o11[j] - o01[j] * o01[j]
        value = (o11[j] * b0[j] - o01[j] * b1[j]) / det
        slope = (o00[j] * b1[j] - o01[j] * b0[j]) / det
        explained[j] = gained[j] + value * b0[j] + slope * b1[j]
        logdet[j] += np.log(det)
        if len(gains):
            gains[m - 1, 0], gains[m - 1, 1] = value, slope
            gains[m - 1, 2], gains[m - 1, 3] = o11[j] / det, -o01[j] / det
            gains[m - 1, 4] = o00[j] / det


@compiled
def propagate(steps: Floats, gains: Floats, mean: Floats, covariance: Floats) -> None:
    """Carry the mean and covariance of the state from left to right."""
    m = len(mean)
    f0, f1, f2 = gains[m - 1, 0], gains[m - 1, 1], 0.0
    p00, p01, p11 = gains[m - 1, 2], gains[m - 1, 3], gains[m - 1, 4]
    p02 = p12 = p22 = 0.0
    for i in range(m):
        mean[i, 0], mean[i, 1], mean[i, 2] = f0, f1, f2
        out = covariance[i]
        out[0], out[1], out[2], out[3], out[4], out[5] = p00, p01, p11, p02, p12, p22
        if i == m - 1:
            out[6] = out[7] = out[8] = out[9] = 0.0
            break
        h, a0, a1, a2, g0, g1, g2 = _step(steps, i)
        k0, k1, k2, variance = gains[i, 0], gains[i, 1], gains[i, 2], gains[i, 4]
        xi = gains[i, 3] - k0 * f0 - k1 * f1 - k2 * f2
        f0, f1, f2 = f0 + h * f1 + a0 * f2 + g0 * xi, f1 + a1 * f2 + g1 * xi, a2 * f2 + g2 * xi
        # The closed loop is A − g·k'; each of its rows is multiplied by the covariance.
        x0, x1, x2 = 1 - g0 * k0, h - g0 * k1, a0 - g0 * k2
        y0, y1, y2 = -g1 * k0, 1 - g1 * k1, a1 - g1 * k2
        z0, z1, z2 = -g2 * k0, -g2 * k1, a2 - g2 * k2
        u0, u1 = p00 * x0 + p01 * x1 + p02 * x2, p01 * x0 + p11 * x1 + p12 * x2
        u2 = p02 * x0 + p12 * x1 + p22 * x2
        v0, v1 = p00 * y0 + p01 * y1 + p02 * y2, p01 * y0 + p11 * y1 + p12 * y2
        v2 = p02 * y0 + p12 * y1 + p22 * y2
        w0, w1 = p00 * z0 + p01 * z1 + p02 * z2, p01 * z0 + p11 * z1 + p12 * z2
        w2 = p02 * z0 + p12 * z1 + p22 * z2
        p00 = x0 * u0 + x1 * u1 + x2 * u2 + g0 * g0 * variance
        p01 = y0 * u0 + y1 * u1 + y2 * u2 + g0 * g1 * variance
        p02 = z0 * u0 + z1 * u1 + z2 * u2 + g0 * g2 * variance
        p11 = y0 * v0 + y1 * v1 + y2 * v2 + g1 * g1 * variance
        p12 = z0 * v0 + z1 * v1 + z2 * v2 + g1 * g2 * variance
        p22 = z0 * w0 + z1 * w1 + z2 * w2 + g2 * g2 * variance
        out[6], out[7], out[8], out[9] = w0, w1, w2, p22


@compiled
def compose(
    steps: Floats, weights: Floats, gains: Floats, stops: Ints, move: Floats, noise: Floats
) -> None:
    """Join the steps between stops into one linear map and one noise covariance each."""
    m = len(weights)
    loop, shock = np.zeros((4, 4)), np.zeros(4)
    joined, spread, work = np.zeros((4, 4)), np.zeros((4, 4)), np.zeros((2, 4, 4))
    value, slope = (1.0, 0.0, 0.0, weights[0]), (0.0, 1.0, 0.0, 0.0)  # where the first two enter
    for a in range(4):
        for b in range(4):
            spread[a, b] = value[a] * (value[b] * gains[m - 1, 2] + slope[b] * gains[m - 1, 3])
            spread[a, b] += slope[a] * (value[b] * gains[m - 1, 3] + slope[b] * gains[m - 1, 4])
    stop = 0
    for i in range(m):
        if i == stops[stop]:
            for a in range(4):
                for b in range(4):
                    move[stop, a, b], noise[stop, a, b] = joined[a, b], spread[a, b]
                    joined[a, b], spread[a, b] = a == b, 0.0
            stop += 1
        if i == m - 1:
            break
        h, a0, a1, a2, g0, g1, g2 = _step(steps, i)
        opened = (1.0, h, a0, 0.0, 1.0, a1, 0.0, 0.0, a2)
        shock[0], shock[1], shock[2], shock[3] = g0, g1, g2, weights[i + 1] * g0
        for b in range(3):
            for a in range(3):
                loop[a, b] = opened[3 * a + b] - shock[a] * gains[i, b]
            loop[3, b] = weights[i + 1] * loop[0, b]
        loop[3, 3] = 1.0
        for a in range(4):
            for b in range(4):
                moved = widened = 0.0
                for c in range(4):
                    moved += loop[a, c] * joined[c, b]
                    widened += loop[a, c] * spread[c, b]
                work[0, a, b], work[1, a, b] = moved, widened
        for a in range(4):
            for b in range(4):
                total = shock[a] * shock[b] * gains[i, 4]
                for c in range(4):
                    total += work[1, a, c] * loop[b, c]
                joined[a, b], spread[a, b] = work[0, a, b], total


@compiled
def walk(move: Floats, root: Floats, normals: Floats) -> None:
    """Turn standard normals, (stops, 4, n), into draws of the states, in place."""
    previous, current = np.zeros((4, normals.shape[2])), np.zeros((4, normals.shape[2]))
    for i in range(len(move)):
        for a in range(4):
            for j in range(normals.shape[2]):
                total = 0.0
                for b in range(4):
                    total += move[i, a, b] * previous[b, j] + root[i, a, b] * normals[i, b, j]
                current[a, j] = total
        for a in range(4):
            for j in range(normals.shape[2]):
                normals[i, a, j] = previous[a, j] = current[a, j]
