"""Gather what a summary says."""

from contextlib import suppress

import numpy as np
import pandas as pd

from bayesmooth.bases.balance import TEXTBOOK
from bayesmooth.diagnostics.differences import differences
from bayesmooth.diagnostics.repeats import repeats
from bayesmooth.diagnostics.slices import curve_name
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.wording import number
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.reporting.summary import Summary


def summarise(fit: Fitted) -> Summary:
    """Describe a fit."""
    facts, tables = contents(fit)
    failed = fit.check().query("not ok")[["check", "message"]]
    tables |= {"Differences": differences(fit), "Failed checks": failed}
    return Summary.of(fit.formula, facts, {name: t for name, t in tables.items() if len(t)})


def contents(fit: Fitted) -> tuple[dict[str, str], dict[str, pd.DataFrame]]:
    """Give the facts and tables of the model itself."""
    rows = f"{fit.n:,}"
    if fit.n_dropped:
        rows += f" ({fit.n_dropped:,} dropped for missing values)"
    if weightless := fit.core.data.n_weightless:
        rows += f" ({weightless:,} with zero weight)"
    chosen = {
        k: v
        for k, v in fit.smoothing.items()
        if k not in ("lam", "knots", "smoothness", "roughness", "cycles", "step", *TEXTBOOK)
    }
    settings = "".join(f", {name} = {number(value)}" for name, value in chosen.items())
    facts = {
        "Method": fit.method + settings,
        "Rows": rows,
        "edf": number(fit.edf),
        "sigma": number(fit.sigma),
    }
    rows_here = fit.n == fit.core.data.frame.n
    penalised = fit.core.smoother.interval == "credible"
    model = fit.core.smoother.reference() if penalised else None
    # A saved Dask fit has no rows, so its summary keeps to what its sums can say.
    if rows_here or (
        model and model.errors.is_plain and not (model.is_shaped or model.errors.observations.known)
    ):
        facts["R²" if fit.core.smoother.family is None else "Deviance explained"] = f"{fit.r2:.3f}"
        facts |= {"AIC": f"{fit.aic:.1f}"} if np.isfinite(fit.aic) else {}
    facts |= fit.core.smoother.describe()
    if model and (cycle := repeats(model)):
        facts["Repeats"] = cycle
    if (family := fit.core.smoother.family) is not None:
        del facts["sigma"]
        facts = {"Curve": curve_name(fit)} | facts
    tables = {}
    with suppress(InputError):  # a method without terms has no such tables
        tables["Curves"] = fit.terms
        if len(coefficients := fit.coefficients) > 1:
            tables["Coefficients"] = coefficients
        if len(components := fit.variance_components) > (family is None):
            tables["Variance components"] = components
    return facts, {name: table for name, table in tables.items() if len(table)}
