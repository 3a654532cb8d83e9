"""Find a cycle that the model has no term for."""

import numpy as np
from scipy.fft import rfft

from bayesmooth.inference.estimate import residuals
from bayesmooth.inputs.axes import Numbers
from bayesmooth.model.term import Smooth
from bayesmooth.numerics.arrays import Floats
from bayesmooth.posterior.penalised import Penalised

BINS, FINER = 16_384, 8  # along x; and frequencies for each whole number of cycles
FEWEST_CYCLES = 4
NEIGHBOURS = 25  # whole frequencies on each side, whose power a peak must stand above
SURPRISE = 8.0  # −log of the chance of a false alarm, were the neighbours' mean power known
SIDEBAND = 2.0  # cycles: what is left this near to a stated cycle is a change in its swing
ECHO = 0.1  # the share of a slow change's power that must come back at a frequency to spoil it
CALENDAR = (365.25, 7.0, 1.0)  # periods, in days, that are taken wherever the data allow them


def repeats(model: Penalised) -> str:
    """Say which curve repeats, or leaves residuals that do, and give a term for that cycle."""
    estimate, frame = model.estimate, model.estimate.observations.frame
    cyclic = {s.x for s in model.model.smooths if s.basis.period or s.margins[1:]}
    errors = residuals(estimate)
    for term, smooth in enumerate(model.model.smooths):
        if (
            smooth.x is None
            or smooth.x in cyclic
            or smooth.multiplier
            or frame.n < 6 * FEWEST_CYCLES
        ):
            continue
        x = frame.numbers(smooth.x)
        if not (cycles := _cycles(x, _values(model, term) + errors)):
            continue
        for j, season in enumerate(model.model.smooths):
            if season.basis.period and abs(_cycles(x, _values(model, j)) - cycles) < SIDEBAND:
                return _changing(smooth, season)
        return _advice(model, smooth, float(np.ptp(x)) / cycles, cycles)
    return ""


def _values(model: Penalised, term: int) -> Floats:
    smooth, estimate = model.model.smooths[term], model.estimate
    start = model.model.starts[len(model.model.parametric) + term]
    own = estimate.coefficients[start : start + smooth.size]
    return smooth.rows(estimate.observations.frame) @ own


def _changing(trend: Smooth, season: Smooth) -> str:
    options = f"basis=('spline', 'cyclic'), period=(None, {season.basis.period:g})"
    return (
        f"as {season.name} does, but with a swing that changes along {trend.x}; to follow that, "
        f"add ti({trend.x}, {season.x}, {options})"
    )


def _cycles(x: Floats, y: Floats) -> float:
    """Count the cycles of a wave whose power stands far above its neighbours', or give 0."""
    t = (x - x.min()) / np.ptp(x)
    bins = np.rint(t * BINS).astype(np.intp)
    sums, counts = (np.bincount(bins, own, BINS + 1) for own in (y, None))
    seen = np.flatnonzero(counts)
    highest = int(min(len(seen) / 2.5, 1 / np.median(np.diff(seen) / BINS) / 2.5, BINS / 8))
    if highest < 2 * FEWEST_CYCLES:
        return 0.0
    trend = np.polynomial.Legendre.fit(seen, sums[seen] / counts[seen], 3, w=np.sqrt(counts[seen]))
    # The ends are tapered, so that what is left of the trend does not leak into other frequencies.
    places = np.arange(BINS + 1)
    taper = np.sin(np.pi / 2 * np.minimum(np.minimum(places, BINS - places) / (0.1 * BINS), 1)) ** 2
    power = np.abs(rfft((sums - counts * trend(places)) * taper, FINER * BINS)) ** 2
    # Readings that come at a steady pace echo any slow change at that pace, as an alias.
    pace = np.abs(rfft(counts * taper, BINS)) ** 2
    whole = power[: FINER * (highest + NEIGHBOURS) : FINER]
    best, found = 0.0, 0.0
    own = power[: FINER * highest + 2]
    peaks = 1 + np.flatnonzero((own[1:-1] > own[:-2]) & (own[1:-1] > own[2:]))
    peaks = peaks[peaks >= FINER * (FEWEST_CYCLES - 0.2)]
    for peak in peaks[np.argsort(-power[peaks])[:10]]:
        # Correlated noise has more power at lower frequencies, so both sides count alike.
        at = round(peak / FINER)
        reach = min(NEIGHBOURS, at - 1)
        near = np.r_[whole[at - reach : at - 1], whole[at + 2 : at + reach + 1]]
        ratio = power[peak] / (np.median(near) / np.log(2) + 1e-12 * power[peak])
        # Few neighbours give that mean roughly, which is allowed for as in an F test.
        surprise = len(near) / 2 * np.log1p(2 * ratio / len(near))
        clear = surprise > SURPRISE + np.log(min(highest, 3 * at))
        alias = at > 2 * FEWEST_CYCLES and pace[at - 2 : at + 3].max() > ECHO * pace[0]
        if clear and not alias and power[peak] > best:
            below, middle, above = np.log(power[peak - 1 : peak + 2])
            best, found = (
                power[peak],
                (peak + (below - above) / (2 * (below + above - 2 * middle))) / FINER,
            )
    return float(found)


def _advice(model: Penalised, smooth: Smooth, period: float, cycles: float) -> str:
    assert smooth.x is not None
    dated = smooth.x.column and not isinstance(model.model.schema.axes[smooth.x.column], Numbers)
    rounded = [*CALENDAR * bool(dated), *(float(f"{period:.{digits}g}") for digits in range(1, 8))]
    chosen = next(own for own in rounded if abs(own / period - 1) < 0.15 / cycles)
    name = smooth.x.column if (smooth.x.column or "").isidentifier() else smooth.x.text
    unit = " day" + "s" * (chosen != 1) if dated else ""
    term = f"s({name}, basis='cyclic', period={chosen:g})"
    return (
        f"with a period of {chosen:g}{unit} along {smooth.x}; to part trend from cycle, add {term}"
    )
