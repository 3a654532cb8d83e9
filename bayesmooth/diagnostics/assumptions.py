"""Check a fit's assumptions, and name the option that mends each failure."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.forms import Form
from bayesmooth.bases.knots import is_skewed
from bayesmooth.bases.surface import Covariates
from bayesmooth.diagnostics import family_checks
from bayesmooth.inference import residual_tests, sizing, surface_sizing
from bayesmooth.inference.automatic import FEWEST
from bayesmooth.inference.constraints import contradictions
from bayesmooth.inference.estimate import errors_of, residuals
from bayesmooth.inference.forming import CLEAR
from bayesmooth.inference.series import Series
from bayesmooth.inference.solution import leverages
from bayesmooth.inference.solve import solve
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.checks import MAX_K
from bayesmooth.inputs.wording import brief, p_value
from bayesmooth.model.dataset import Dataset
from bayesmooth.model.surface import Surface
from bayesmooth.numerics.arrays import Floats
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.posterior.grids import strays
from bayesmooth.posterior.penalised import Penalised

ALARM = 0.015  # for each test, so that sound data raise any alarm in under a tenth of fits
REFITTED = 20_000  # rows, past which a curve cannot follow the noise closely enough to hide it
LOPSIDED = 20.0  # a ratio of two ranges that suggests two units
Finding = tuple[bool, str]


def standardised(fit: Fitted) -> Floats:
    """Give residuals that are independent, and of unit variance, if the model is right."""
    model = fit.core.smoother.reference()
    estimate = model.solution.estimate  # a shape that does not fit has a check of its own
    if model.family is not None:
        return family_checks.standardised(model)
    errors, kept = estimate.observations.standardised(residuals(estimate)), 1.0
    if fit.n <= REFITTED:
        own = leverages(estimate.model, model.solution.covariance, estimate.observations)
        kept = np.maximum(1 - own, 0.01)
    return np.asarray(errors / np.sqrt(kept) / estimate.sigma)


def check(fit: Fitted) -> pd.DataFrame:
    """Run every check. A baseline's noise is judged through the textbook spline on its rows."""
    model = fit.core.smoother.reference()
    estimate, standard = model.estimate, standardised(fit)
    own = fit.core.smoother.interval == "credible"
    remedy = "Give {}." if own else "Use method='spline' with {}."
    found = {"basis": _basis(model) if own else (True, "This method has no basis to outgrow.")}
    exact = estimate.sigma**2 * (standard @ standard) < 1e6 * estimate.observations.floor
    if model.family is not None:
        found |= family_checks.findings(fit, model, standard, ALARM)
    elif exact or fit.n - estimate.edf < 5:
        found |= dict.fromkeys(
            ("autocorrelation", "variance", "outliers"),
            (True, "There is too little noise to test."),
        )
    else:
        found["autocorrelation"] = _autocorrelation(fit, model, standard, remedy)
        found["variance"] = _variance(fit, model, standard, remedy)
        found["outliers"] = _outliers(fit, model, standard, remedy)
    if model.is_shaped:
        found["shape"] = _shape(model)
    trouble = fit.core.smoother.trouble()
    limit = fit.core.smoother.describe().get("Search limit")
    settled = (
        f"At a limit: {limit}, which suits a simple curve." if limit else "The search converged."
    )
    found["convergence"] = not trouble, trouble or settled
    if estimate.observations.known and model.family is None:
        total = float(np.sum(estimate.observations.standardised(residuals(estimate)) ** 2))
        dof = fit.n - estimate.edf
        ok = ALARM / 2 < chdtrc(dof, total) < 1 - ALARM / 2
        advice = "" if ok else " The error bars do not match the scatter: give weights=1/sigma**2."
        found["chi2"] = ok, f"χ²/df is {total / dof:.3g}.{advice}"
    if far := stray_rows(fit.core.data):
        found["strays"] = False, " ".join(far[:3])
    rows = [(name, bool(ok), message) for name, (ok, message) in found.items()]
    return pd.DataFrame(rows, columns=["check", "ok", "message"])


def stray_rows(data: Dataset) -> list[str]:
    """Name, for each column that has any, the first row that lies far from the others."""
    found, positions = [], np.flatnonzero(data.used)
    for name, column in data.used_columns.items():
        if name not in data.schema.factors and (far := strays(data, name)).any():
            row, more = int(far.argmax()), int(far.sum()) - 1
            where = f" at position {positions[row]}" if data.n == data.frame.n else ""
            found.append(
                f"The reading{where} has {name} = {brief(column[row])}, far from the others, which "
                f"run from {brief(column[~far].min())} to {brief(column[~far].max())}."
                + f" So do {more:,} more." * bool(more and where)
                + " If it is a slip, or a code for a missing value, correct it or leave it out."
            )
    return found


def _basis(model: Penalised) -> Finding:
    estimate = model.solution.estimate
    errors = errors_of(estimate)
    for term, smooth in enumerate(estimate.model.smooths):
        assert smooth.x is not None
        if isinstance(smooth, Surface):
            if fault := _surface_fault(model, term, smooth):
                return False, fault
            continue
        x = Covariate(str(smooth.x), estimate.observations.frame.numbers(smooth.x), Numbers())
        k = sizing.functions_of(smooth)
        if (
            k >= len(x.distinct)
            or estimate.sigma**2 * estimate.observations.n < 1e6 * estimate.observations.floor
        ):
            continue
        fixed, sigma = smooth.options.largest(x) is None, np.array([estimate.sigma])
        (turns,), (needed,) = sizing.missed(smooth, x, estimate.observations, errors, sigma)
        full = smooth.options.lam is None and estimate.smooth_df(term) > 0.95 * k
        name, size = smooth.name, smooth.options.size_option
        if fixed and (full or turns):
            advice = f"raise {size}, or leave it out"
            return False, f"{name} may be too stiff with {k} functions: {advice}."
        if turns:
            return False, (
                f"{name} leaves a wave of about {turns / 2:.0f} cycles in the residuals. If it is "
                f"a season, add s({smooth.x}, basis='cyclic', period=...); else give a larger "
                f"{size}, such as {min(max(needed, 2 * k), MAX_K):.0f}."
            )
    for groups in estimate.model.random:
        if sizing.missed_by_groups(groups, estimate):
            return (
                False,
                f"{groups.name} leaves waves in the groups' residuals: give it a larger k.",
            )
    return True, "The basis is large enough."


def _shape(model: Penalised) -> Finding:
    tests = contradictions(model.solution.estimate, model.solution.covariance)
    penalty, p = min(tests, key=lambda each: each[1])
    if p * len(tests) >= ALARM:
        return True, "The data agree with the shape."
    return False, (
        f"The data say that {penalty.name} is not {' and '.join(penalty.smooth.options.shapes)} "
        f"({p_value(p)}), so its band cannot be trusted. Fit it without shape, to see why."
    )


def _surface_fault(model: Penalised, term: int, surface: Surface) -> str:
    frame = model.estimate.observations.frame
    x = Covariates.of([Covariate(str(m), frame.numbers(m), Numbers()) for m in surface.margins])
    names, spans = [own.name for own in x.margins], surface.support.high - surface.support.low
    if surface.balance.margins == 1 and spans.max() > LOPSIDED * spans.min():
        return (
            f"{surface.name} takes its coordinates to be in one unit, but their ranges are "
            f"{brief(spans[0])} and {brief(spans[1])}. If the units differ, write "
            f"te({', '.join(names)})."
        )
    sizes = np.array(surface.balance.sizes)
    needed = surface_sizing.needed_sizes(model.solution, term, x, crowded=0.9)
    limits = [len(own.distinct) for own in x.margins] if sizes[1:].size else [frame.n]
    if surface.options.lam is None and (cramped := (needed > 0) & (sizes < limits)).any():
        fixed = np.array(surface.options.most(x)) == 0
        where = f" along {names[cramped.argmax()]}" * (len(sizes) > 1)
        if fixed[cramped].any():
            return f"{surface.name} may be too stiff{where}: raise k, or leave it out."
        if surface.cell_size > surface_sizing.MOST / 1.5:
            return (
                f"{surface.name} may be too stiff{where}: add a curve, s(), for the finest detail."
            )
    return ""


def _autocorrelation(fit: Fitted, model: Penalised, standard: Floats, remedy: str) -> Finding:
    estimate, xs = model.estimate, model.needs(None).xs
    modelled, frame = estimate.observations.series, estimate.observations.frame
    series = modelled or (Series.of(frame.values[xs[0]], estimate.model, frame) if xs else None)
    if series is None:
        return True, "Not tested: x has ties, so the rows have no order."
    own = residual_tests.without_common_curve(standard, model.solution)
    taken = residual_tests.shared_leverage(model.solution, series, estimate.observations)
    lag, p = map(float, residual_tests.serial(own, series, taken))
    rho = model.solution.variances().others["rho"] if modelled and fit.n > 100 else [0.0]
    if np.ptp(ends := np.quantile(rho, [0.025, 0.975])) > 1:
        return False, (
            f"The data cannot tell the curve from correlated noise: rho could be {ends[0]:.2f} or "
            f"{ends[1]:.2f}. Say how flexible the curve is with df=, or add a term for a cycle."
        )
    if modelled is None and fit.n <= REFITTED:
        p = residual_tests.serial_evidence(model.solution, series, p)
    if p >= ALARM:
        return True, "Neighbouring errors look independent."
    if modelled:
        advice = "add a term for a missing cycle, or raise k"
        return False, f"Correlation of {lag:.2f} remains beyond AR(1): {advice}."
    option = "correlation='ar1'" + (f", time={xs[0]!r}" if len(xs) > 1 else "")
    option += " in place of family" * (model.errors.likelihood.is_heavy)
    found, x = f"Neighbouring errors are correlated ({p_value(p)})", np.unique(frame.values[xs[0]])
    if x[0] > 0 and is_skewed(x) and not fit.core.data.transforms:
        return False, (
            f"{found}. The curve may miss a bend where {xs[0]} is crowded, so first try its "
            f"logarithm. Or the noise runs in series. {remedy.format(option)}"
        )
    return False, f"{found}, and pass for signal. {remedy.format(option)}"


def _variance(fit: Fitted, model: Penalised, standard: Floats, remedy: str) -> Finding:
    xs, step = model.needs(None).xs[:4], fit.n // 200_000 + 1
    places = [fit.core.data.frame.values[name][::step] for name in xs]
    if fit.n - model.edf < FEWEST:
        return True, "There is too little noise to test."
    p = float(residual_tests.spread(standard[::step], places))
    if p >= ALARM:
        return True, "The noise looks even along x."
    option = (
        "noise='varying'"
        if model.errors.curve is None and not model.errors.observations.known
        else "weights="
    )
    advice = remedy.format(option) + _logs(fit, standard)
    return False, f"The size of the noise changes along x ({p_value(p)}). {advice}"


def _logs(fit: Fitted, standard: Floats) -> str:
    """Suggest logarithms, if y is positive and its noise grows with the curve."""
    data = fit.core.data
    if data.y.min() <= 0 or data.spec.response.column is None:
        return ""
    sizes, heights = np.abs(standard), fit.fitted[data.used]
    low, high = (sizes[half].mean() for half in np.array_split(np.argsort(heights), 2))
    words = f" It grows with the curve, so np.log({data.response_name}) may suit better."
    return words if high > 1.5 * low else ""


def _outliers(fit: Fitted, model: Penalised, standard: Floats, remedy: str) -> Finding:
    if model.errors.likelihood.is_heavy or fit.smoothing.get("robust"):
        return True, "The fit allows for outliers."
    if fit.core.smoother.interval == "credible" and model.skewed is not None:
        return (
            True,
            "The noise is skewed. The curve is its mean, and prediction bands allow for it.",
        )
    row, p = residual_tests.outliers(standard, fit.n - model.edf)
    data = fit.core.data
    if p >= ALARM:
        if (lone := _lone_turn(model)) is None:
            return True, "No reading stands out."
        return False, (
            f"{_reading(data, lone)} is all that shows a sharp turn in the curve. If it is a slip, "
            "correct it or leave it out."
        )
    advice = "If it is a slip, correct it. " + remedy.format("family='t'")[:-1]
    advice += " to follow the bulk of the readings, which is not their mean if the noise is skewed."
    if data.spec.noise.correlation is not None:
        advice = "AR(1) noise takes no heavy tails: transform y, or drop a wrong reading."
    return False, f"{_reading(data, row)} is an outlier ({p_value(p)}). {advice}"


def _lone_turn(model: Penalised) -> int | None:
    """Find a reading without which the data would not ask for a curve's uneven roughness.

    The curve passes through such a reading, so its residual is small.
    """
    estimate, rows = model.solution.estimate, model.solution.estimate.observations
    if (
        estimate.model.random
        or rows.series is not None
        or not residual_tests.LONE <= rows.n <= REFITTED
    ):
        return None
    for term, smooth in enumerate(estimate.model.smooths):
        chosen = smooth.candidates is not None and getattr(smooth.options, "roughness", None)
        if not (chosen or smooth.profiles):
            continue
        even = model.solution.dense().textbook(term)
        standard = residual_tests.standardised(even, rows)
        if residual_tests.outliers(standard, rows.n - even.estimate.edf)[1] < ALARM:
            kept = 1 - leverages(estimate.model, model.solution.covariance, rows)
            row = int(np.argmax(np.abs(residuals(estimate)) / kept.clip(1e-9)))  # if left out
            rest = rows.take(np.delete(np.arange(rows.n), row))
            models = [estimate.model, plain := even.estimate.model]
            if chosen:  # a smoother prior that is even may do as well
                formed = (plain.smooths[term].with_form(Form(length)) for length in (0.5, 0.2))
                models += [plain.replacing(term, own) for own in formed]
            uneven, *others = (solve(own, rest).estimate.evidence for own in models)
            if min(others) < uneven + CLEAR:
                return row
    return None


def _reading(data: Dataset, row: int) -> str:
    cells = {name: column[row] for name, column in list(data.used_columns.items())[:3]}
    cells[data.response_name] = data.y[row]
    where = ", ".join(f"{name} = {brief(value)}" for name, value in cells.items())
    return f"The reading at position {np.flatnonzero(data.used)[row]} ({where})"
