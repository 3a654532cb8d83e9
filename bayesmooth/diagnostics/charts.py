"""Centiles, z-scores and new readings; and how well the readings keep to their centiles."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Numbers, positions
from bayesmooth.inputs.errors import InputError, show
from bayesmooth.inputs.tables import as_mapping, read_columns
from bayesmooth.inputs.wording import brief
from bayesmooth.numerics.arrays import Floats
from bayesmooth.posterior.fitted import Core, Fitted
from bayesmooth.posterior.law import Law
from bayesmooth.posterior.places import Places, locate_data, new_weights

USUAL = (3, 10, 25, 50, 75, 90, 97)
BELOW = "Percentage of the readings below each centile"


def law(core: Core, places: Places, member: str, weights: Any = None) -> Law:
    """Give the law of new readings at some places."""
    query = places.query
    if core.data.spec.noise.quantile is not None:
        raise InputError(
            f"A quantile fit says nothing of the other quantiles, so it has no {member}. Fit "
            "family='shash' for the whole distribution."
        )
    if query.term is not None or query.derivative.order or query.scale == "link":
        raise InputError(f"{member} is for readings: drop term, derivative and scale='link'.")
    weights = new_weights(core.data, places, None, None) if weights is None else weights
    return Law(core.scaled(replace(query, marginal=False)), weights)


def shares_of(centiles: Any) -> Floats:
    """Read centiles, which are percentages, as shares."""
    given = positions("centiles", np.ravel(centiles), Numbers())
    if not len(given) or not ((given > 0) & (given < 100)).all() or given.max() < 1 < len(given):
        raise InputError(
            f"centiles={show(centiles)} is not allowed: give percentages between 0 and 100, such "
            "as [3, 50, 97]."
        )
    return given / 100


def centiles(core: Core, wanted: Any, at: Any, level: float, which: Any) -> pd.DataFrame:
    """Lay out the centiles one after another."""
    places, shares = core.locate(at, **which), shares_of(wanted)
    checks.cells("The centiles", len(shares), 20 * len(places.complete), "Give at fewer points.")
    found = law(core, places, "centiles").centiles(shares, checks.probability("level", level))
    tables = [
        places.table(
            {"centile": np.full(len(places.complete), round(100 * share, 12))}
            | {name: places.filled(getattr(band, name)) for name in ("estimate", "lower", "upper")}
        )
        for share, band in zip(shares, found, strict=True)
    ]
    table = pd.concat(tables, ignore_index=True)
    table.attrs = {"kind": "pointwise", "level": level, "interval": core.smoother.interval}
    return table


def zscores(core: Core, table: Any, which: Any) -> Floats:
    """Place the fit's own readings, or those of a table."""
    data = core.data
    if table is None:
        y, (places, own) = data.response, _own_rows(core, "zscores", {})
    else:
        y, places = _response(core, as_mapping(table)), core.locate(table, **which)
        y, own = np.broadcast_to(y, len(places.complete)), law(core, places, "zscores")
    y = y[places.complete]
    return places.filled(np.where(np.isfinite(y), own.zscores(np.nan_to_num(y)), np.nan))


def simulate(core: Core, n: int, at: Any, rng: np.random.Generator, which: Any) -> Floats:
    """Draw new readings at some places, or at the fit's own rows."""
    if at is None:
        places, own = _own_rows(core, "simulate", which)
    else:
        own = law(core, places := core.locate(at, **which), "simulate")
    checks.cells("The readings", n, len(places.complete), "Ask for fewer sets or points.")
    rows = None
    if at is None and core.smoother.interval == "credible":
        rows = core.smoother.penalised("simulate").errors.observations
    used = np.flatnonzero(core.data.used[places.complete]) if at is None else None
    return places.filled(own.simulate(n, rng, rows, used))


def _own_rows(core: Core, member: str, which: Any) -> tuple[Places, Law]:
    core.require_rows(f"{member}, at the fit's own rows,")
    data, places = core.data, locate_data(core.data, core.smoother, **which)
    weights = np.full(len(data.used), data.precision.mean())
    weights[data.used] = data.precision
    return places, law(core, places, member, weights[places.complete])


def _response(core: Core, columns: Mapping[str, Any] | None) -> Floats:
    response = core.data.spec.response
    if columns is None or not set(response.columns) <= set(columns):
        needed = [*core.needs().columns, *response.columns]
        raise InputError(f"zscores needs a frame or a dict with the columns {needed}.")
    own = read_columns({name: columns[name] for name in response.columns}, broadcast=True)
    if (success := core.data.spec.noise.success) is not None:
        (labels,) = own.values()
        return np.where(labels.isna(), np.nan, labels.astype(str) == success)
    values = np.asarray(response({n: Numbers().encode(n, column) for n, column in own.items()}))
    return np.where(np.isfinite(values), values, np.nan)


def below(fit: Fitted, wanted: Any) -> pd.DataFrame:
    """Give the percentage of the readings below each centile: in all, and in each third of x."""
    data, shares, xs = fit.core.data, shares_of(wanted), fit.core.needs().xs
    under = zscores(fit.core, None, {})[data.used, None] < ndtri(shares)
    table = {"centile": [f"{100 * share:g}" for share in shares], "all": 100 * under.mean(axis=0)}
    for x in xs[:1]:
        for rows in np.array_split(np.argsort(data.frame.values[x], kind="stable"), 3):
            low, high = data.used_columns[x][rows[[0, -1]]]
            table[f"{x} {brief(low)} to {brief(high)}"] = 100 * under[rows].mean(axis=0)
    return pd.DataFrame(table).round(1)
