"""The tables of a penalised fit."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesmooth.inference.solution import COARSE
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows
from bayesmooth.posterior import naming
from bayesmooth.posterior.bands import Band, pointwise
from bayesmooth.posterior.mixtures import mixture_curve
from bayesmooth.posterior.penalised import Penalised
from bayesmooth.posterior.places import Places
from bayesmooth.posterior.query import Query


def terms_table(fit: Penalised) -> pd.DataFrame:
    """One row a curve, with the test that it is zero."""
    estimate, dense = fit.estimate, fit.solution.dense(COARSE)
    penalties = fit.model.penalties
    rows = [
        (
            penalty.name,
            estimate.curve_edf[j],
            estimate.lam[j] * fit.lam_scale,
            dense.test(j, whole=True)[1],
        )
        for j, penalty in enumerate(penalties)
    ]
    for term, factor, edf in zip(
        fit.model.random, estimate.factors, estimate.group_edf, strict=True
    ):
        if term.is_curve:
            variance = factor[-1, -1] ** 2 if term.cell_size > len(term.effects) else 0.0
            rows.append((term.name, edf, 1 / variance if variance else np.inf, np.nan))
    return pd.DataFrame(rows, columns=["term", "edf", "lam", "p_value"])


def parametric_rows(fit: Penalised) -> tuple[list[str], Rows]:
    """Name the parametric coefficients that were not dropped, and read them off the raw ones."""
    model, layout = fit.model, fit.solution.dense(COARSE).marginal.layout
    own = layout.owner < 0
    columns = layout.fixed[: model.starts[len(model.parametric)], own]
    norms = np.linalg.norm(columns, axis=0)
    reading = Rows.from_dense((np.linalg.pinv(columns / norms, rcond=1e-15) / norms[:, None]).T)
    labels = [label for label, kept in zip(layout.labels, own, strict=True) if kept]
    return labels, Rows(reading.index, reading.value, model.starts[-1])


def coefficients_table(fit: Penalised) -> pd.DataFrame:
    """One row for each parametric coefficient."""
    labels, rows = parametric_rows(fit)
    mixture = fit.mixture(conditional=False)
    curve = mixture_curve(mixture, rows @ fit.estimate.coefficients, rows.__getitem__)
    p = curve.each(lambda errors, part: 2 * errors.tail(-curve.estimate[part]))
    return pd.DataFrame({"term": labels, **vars(pointwise(curve, 0.95)), "p_value": p})


def noise_table(
    fit: Penalised, places: Places, level: float, components: pd.DataFrame
) -> pd.DataFrame:
    """σ at some places. Where it is constant, the band is its own interval."""
    if fit.family is not None:
        raise InputError(
            f"The noise of family={fit.family.name!r} follows from its mean and its own "
            "parameters: see variance_components, centiles() or a prediction band."
        )
    logs, se = fit.relative_noise(places.query.frame)
    own = components[components["parameter"] == "sigma"].iloc[0]
    if fit.errors.curve is None:
        se = se + np.log(own["upper"] / own["lower"]) / 1.96
    sigma, reach = fit.sigma * np.exp(logs / 2), np.exp(ndtri((1 + level) / 2) * se / 2)
    band = Band(sigma, sigma * se / 2, sigma / reach, sigma * reach)
    return places.banded(
        band, fit.extrapolated(places.query), kind="pointwise", level=level, interval=fit.interval
    )


def basis_matrix(fit: Penalised, query: Query) -> Floats:
    """The functions of one term, or of every smooth side by side."""
    naming.curve_index(fit.model, query.term)
    terms, penalty = naming.select(fit.model, query.term)
    names, parts = {term.name for term in terms}, []
    smooths = [s for s in fit.solution.dense().marginal.model.smooths if s.name in names]
    size = sum(smooth.size for smooth in smooths)
    checks.cells("The basis", query.frame.n, size, "Ask for fewer points, or a smaller k.")
    for smooth in smooths:
        rows = smooth.rows if penalty is None else smooth.local_rows
        matrix = rows(query.frame, query.derivative).dense()
        if smooth.basis.shown is not None:
            blocks = matrix.reshape(query.frame.n, -1, smooth.cell_size) @ smooth.basis.shown
            matrix = blocks.reshape(query.frame.n, -1)
        parts.append(matrix)
    return np.hstack(parts)
