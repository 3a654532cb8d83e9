"""Compare fits of the same data by how well each predicts rows that it did not see."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.fitting import refit
from bayesmooth.inference.noise.sites import given_of, offset_of
from bayesmooth.inference.observations import Observations
from bayesmooth.inputs.columns import read_column
from bayesmooth.inputs.errors import InputError, unknown
from bayesmooth.inputs.paths import destination
from bayesmooth.inputs.tables import read_columns
from bayesmooth.likelihoods.predictive import Predictive
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.progress import advance, working
from bayesmooth.posterior.bands import Kind
from bayesmooth.posterior.grids import strays
from bayesmooth.posterior.query import Query
from bayesmooth.results.fit import Fit
lazy from bayesmooth.reporting import sections
lazy from bayesmooth.reporting.names import Names
lazy from bayesmooth.reporting.page import Comparison, Picture
lazy from bayesmooth.reporting.views import side_by_side

FOLDS = 20
FEWER_FOLDS = 5  # for more than LARGE rows, where four fifths of them are as good as all
LARGE = 20_000


def compare(fits: Mapping[str, Fit], holdout: Any = None) -> pd.DataFrame:
    """Score fits of the same rows by cross-validation.

    Parameters
    ----------
    fits
        Fits by name.
    holdout
        A column of the fitted table, or a label for each row. Whole groups are then left
        out, and predicted as new ones.

    Returns
    -------
    pandas.DataFrame
        One row a fit, indexed by name: ``edf``, ``sigma``, ``loo_rmse``, ``loo_log_score`` (the
        mean log density of a row; higher is better), each score's difference from the best with
        its standard error, the ``validation`` used, and ``r2`` and ``aic``.

    Examples
    --------
    >>> loess = bsm.smooth(data["eruptions"], data["waiting"], "loess")
    >>> scores = bsm.compare({"default": fit, "loess": loess})
    """
    first = same_rows(fits)
    data = first.core.data
    groups = None if holdout is None else _groups(fits, holdout)
    scored, ways = [], []
    for fit in fits.values():
        found = None if groups is not None else fit.core.smoother.left_out()
        ways.append("leave-one-out")
        if found is None:
            folds = _folds(fit, groups)
            found = _by_folds(fit, folds)
            ways[-1] = f"{folds.max() + 1} folds" + ("" if groups is None else " of groups")
        scored.append(found)
    # No method can predict a row at a stray x, and its error would decide the scores alone.
    far = [strays(fit.core.data, x) for fit in fits.values() for x in fit.core.needs().xs]
    kept = ~np.any([np.zeros(data.n, dtype=bool), *far], axis=0)
    errors, densities = (np.compress(kept, part, axis=1) for part in zip(*scored, strict=True))
    shares, groups = (
        data.precision[kept] / data.precision[kept].mean(),
        None if groups is None else groups[kept],
    )
    squares = errors**2 * shares
    rmse, score = np.sqrt(squares.mean(axis=1)), densities.mean(axis=1)
    closest, likeliest = int(rmse.argmin()), int(score.argmax())
    return pd.DataFrame(
        {
            "edf": [fit.edf for fit in fits.values()],
            "sigma": [fit.sigma for fit in fits.values()],
            "loo_rmse": rmse,
            "rmse_diff": rmse - rmse[closest],
            "rmse_diff_se": _se(squares - squares[closest], groups)
            / np.maximum(rmse + rmse[closest], 1e-300),
            "loo_log_score": score,
            "log_score_diff": score - score[likeliest],
            "log_score_diff_se": _se(densities - densities[likeliest], groups),
            "validation": ways,
            "r2": [fit.r2 for fit in fits.values()],
            "aic": [fit.aic for fit in fits.values()],
        },
        index=pd.Index(list(fits), name="fit"),
    )


def plot(fits: Mapping[str, Fit], ax: Any = None, **options: Any) -> Any:
    """Draw several fits side by side on the same scales.

    Parameters
    ----------
    fits
        Fits by name.
    ax, **options
        As for ``Fit.plot``.

    Returns
    -------
    numpy.ndarray
        The axes, one for each fit.

    Examples
    --------
    >>> loess = bsm.smooth(data["eruptions"], data["waiting"], "loess")
    >>> axes = bsm.plot({"default": fit, "loess": loess})
    """
    return side_by_side(named_fits(fits), ax, **options)


def report(
    fits: Mapping[str, Fit],
    path: str | os.PathLike[str],
    level: float = 0.95,
    kind: Kind = "pointwise",
    *,
    title: str | None = None,
    labels: Mapping[str, Any] | None = None,
) -> None:
    """Write one HTML page for several fits. Fits of the same rows are also compared.

    Parameters
    ----------
    fits
        Fits by name.
    path, level, kind, title, labels
        As for ``Fit.report``.

    Examples
    --------
    >>> loess = bsm.smooth(data["eruptions"], data["waiting"], "loess")
    >>> bsm.report({"default": fit, "loess": loess}, "both.html")
    """
    destination(path)
    first, *rest = named_fits(fits).values()
    comparable = (
        rest
        and not any(fit.core.data.spec.noise.quantile for fit in fits.values())
        and first.n == len(first.core.data.y)
        and all(np.array_equal(fit.core.data.y, first.core.data.y) for fit in rest)
    )
    write_report(fits, compare(fits) if comparable else None, path, level, kind, title, labels)


def write_report(
    fits: Mapping[str, Fit],
    scores: pd.DataFrame | None,
    path: str | os.PathLike[str],
    level: float = 0.95,
    kind: Kind = "pointwise",
    title: str | None = None,
    labels: Mapping[str, Any] | None = None,
) -> None:
    """Write the page, given any scores."""
    known = [name for fit in fits.values() for name in fit.core.data.columns | fit.core.data.others]
    names = {key: Names.of(fit.core.data, labels, known) for key, fit in fits.items()}
    parts = [sections.section(fit, str(key), names[key], kind, level) for key, fit in fits.items()]
    overview = Comparison([f"{each.name}: {each.findings[0]}" for each in parts])
    if scores is not None:
        table = ranked(scores)
        best, others = table.iloc[0], table.iloc[1:]
        tied = others["rmse_diff"] <= 2 * others["rmse_diff_se"]
        words = [
            f"{best['fit']} predicts unseen rows best, "
            f"with a typical error of {best['loo_rmse']:.4g}."
        ]
        for lead, some in (("Not clearly worse", others[tied]), ("Clearly worse", others[~tied])):
            words += [f"{lead}: {', '.join(map(str, some['fit']))}."] if len(some) else []
        alike = len({fit.core.needs().xs[:1] for fit in fits.values()} - {()}) == 1

        draw = partial(plot, fits, band=kind, level=level)
        drawn = partial(next(iter(names.values())).drawn, draw)
        caption = "The fits side by side."
        mapped = any(fit.core.needs().surface for fit in fits.values())
        pictures = (
            [Picture.of(drawn, caption, f"{caption} {words[0]}")] if alike and not mapped else []
        )
        overview = Comparison(words, pictures, {"Cross-validation": table})
    titles = dict.fromkeys(sections.heading(fit, names[key]) for key, fit in fits.items())
    sections.write(path, str(title or "; ".join(titles)), parts, overview)


def ranked(scores: pd.DataFrame) -> pd.DataFrame:
    """The main columns of a comparison, best first."""
    shown = ["edf", "sigma", "loo_rmse", "rmse_diff", "rmse_diff_se", "loo_log_score", "r2", "aic"]
    return scores.sort_values("loo_rmse")[shown].reset_index()


def named_fits(fits: Any) -> Mapping[str, Fit]:
    """Require a dict of fits."""
    if (
        not isinstance(fits, Mapping)
        or not fits
        or not all(isinstance(f, Fit) for f in fits.values())
    ):
        raise InputError("Give the fits as a dict, such as {'spline': a, 'loess': b}.")
    return fits


def same_rows(fits: Mapping[str, Fit]) -> Fit:
    """Require fits of one response, and return the first."""
    (name, first), *rest = named_fits(fits).items()
    for other, fit in [(name, first), *rest]:
        fit.core.require_rows("compare")
        if fit.core.data.spec.noise.quantile is not None:
            raise InputError(f"{other!r} is a quantile, which predicts no reading: leave it out.")
        if not np.array_equal(fit.core.data.y, first.core.data.y):
            raise InputError(
                f"{name!r} and {other!r} are not fits of the same y in the same rows ({first.n:,} "
                f"and {fit.n:,} of them). Drop incomplete rows first, and keep one row order."
            )
    return first


def _groups(fits: Mapping[str, Fit], holdout: Any) -> Ints:
    if isinstance(holdout, str):
        for fit in fits.values():  # a nested label means a group only with those that enclose it
            for path in (*fit.core.needs().paths, (holdout,)):
                if path[-1] == holdout and holdout in fit.core.data.columns:
                    keys = pd.DataFrame({name: fit.core.data.used_columns[name] for name in path})
                    return np.asarray(keys.groupby(list(path), observed=True).ngroup())
        known = {name: fit for fit in fits.values() for name in fit.core.table or ()}
        if holdout not in known:
            raise InputError(f"{unknown('holdout column', holdout, known)} Or pass its values.")
        table, data = known[holdout].core.table, known[holdout].core.data
        y = data.spec.response.columns[0]
        again = read_columns({name: table[name] for name in (y, holdout)})
        if not again[y].equals((data.columns | data.others)[y]):  # a lazy query may reorder them
            raise InputError("The table's rows have changed since the fit: pass holdout's values.")
        holdout = again[holdout]
    used, labels = next(iter(fits.values())).core.data.used, read_column("holdout", holdout)
    if len(labels) != len(used) or labels[used].hasnans:
        raise InputError(f"holdout needs a label for each of the {len(used):,} rows.")
    return np.asarray(labels[used].factorize(sort=True)[0])


def _folds(fit: Fit, groups: Ints | None) -> Ints:
    """Deal groups, or rows in order of x, round the folds, so that each spans the range."""
    if groups is None:
        xs = [fit.core.data.frame.values[name] for name in fit.core.needs().xs[:1]]
        groups = np.argsort(np.lexsort([fit.core.data.y, *xs]))
    return groups % (FOLDS if fit.n <= LARGE else FEWER_FOLDS)


def _by_folds(fit: Fit, folds: Ints) -> tuple[Floats, Floats]:
    """Refit without each fold, choosing the smoothing afresh."""
    data, (errors, densities) = fit.core.data, np.empty((2, fit.n))
    rows = Observations(data.frame, data.y, data.weights)
    with working("Cross-validating", int(folds.max()) + 1):
        for fold in range(folds.max() + 1):
            out = folds == fold
            rest = refit(fit, ~out)
            at = {name: column[out] for name, column in data.used_columns.items()}
            query: Query = rest.core.locate(at, new_groups=True).query
            curve = rest.core.smoother.curve(query, conditional=False)
            own = rows.take(np.flatnonzero(out))
            if rest.core.smoother.family is not None:
                own = rest.core.smoother.penalised("compare").errors.further.carried(own)
            given, eta = given_of(own), curve.estimate + offset_of(own.frame)
            if (family := rest.core.smoother.family) is None:
                errors[out] = own.y - eta
                noise = rest.core.smoother.noise(query, conditional=False).weighted(given.weights)
                densities[out] = noise.log_density(errors[out], curve.se**2)
            else:
                errors[out] = own.y - given.trials * family.mean(eta)
                densities[out] = Predictive(family, given, eta, curve.se).log_density()
            advance()
    return errors, densities


def _se(differences: Floats, groups: Ints | None) -> Floats:
    """The standard error of each row's mean; with groups, from their totals."""
    centred = differences - differences.mean(axis=1, keepdims=True)
    if groups is not None:
        centred = np.array([np.bincount(groups, row) for row in centred])
    count = centred.shape[1]
    return np.asarray(
        np.sqrt((centred**2).sum(axis=1) * count / max(count - 1, 1)) / differences.shape[1]
    )
