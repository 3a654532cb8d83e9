"""Fit numbered series: together where they share their rows, and else one by one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth import api
from bayesmooth.bases import BASES
from bayesmooth.bases.knots import named
from bayesmooth.family_choice import may_be_counts
from bayesmooth.fitting import open_parts
from bayesmooth.inference.batch import Batch, grown
from bayesmooth.inference.blend import Blend, fit_blends
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.residual_tests import PAIRS
from bayesmooth.inputs.axes import LARGEST
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.options import option_names
from bayesmooth.model.build import build_model
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.processes import across_cores
from bayesmooth.numerics.threads import one_thread
from bayesmooth.results.curves import Curves
from bayesmooth.results.fit import Fit
from bayesmooth.results.parts import Apart, Part, Together

type Job = Callable[[], Fit]  # it holds one series alone, so it is cheap to send to a worker
PER_ROW = ("weights", "sigma", "time", "trials", "exposure", "offset", "censored")
FEWEST = 3  # series that are worth a batch


@dataclass(frozen=True)
class Recipe:
    """The method and options of every series."""

    method: str
    options: dict[str, Any]

    @classmethod
    def of(cls, method: str, options: Mapping[str, Any]) -> Recipe:
        """Check them once, so that a fault in them is not blamed on each series."""
        given = {name: value for name, value in options.items() if value is not None}
        api.check_options(method, given)
        return cls(method, given)

    def job(self, x: Any, y: Any, **per_row: Any) -> Job:
        """Prepare to fit one series."""
        return partial(api.smooth, x, y, self.method, **self.options | per_row)

    def batched(self, values: Floats) -> Ints:
        """List the series that are sure to have normal noise, and so can join a batch."""
        if self.method != "auto" or "family" in self.options:
            return np.arange(len(values))
        return np.flatnonzero(~may_be_counts(values))

    @property
    def shareable(self) -> bool:
        """Whether the noise is plain, the basis is free of y, and λ is by REML or fixed."""
        options, method = self.options, "spline" if self.method == "auto" else self.method
        plain = {"noise": "constant", "correlation": "none", "family": "gaussian"}
        others = {n for n, v in options.items() if not (isinstance(v, str) and plain.get(n) == v)}
        return (
            method in BASES
            and others <= {"weights", *option_names(BASES[method])}
            and options.get("select", "reml") == "reml"
            and not (options.get("adaptive") or options.get("shape"))
            and not named(options.get("knots"), "all", "curvature")
            and (self.method != "gp" or "lengthscale" in options)
        )


@dataclass(frozen=True)
class Outcome:
    """The series that were fitted, and why each of the others was not, by number."""

    parts: list[Part] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)

    @classmethod
    def joined(cls, outcomes: Iterable[tuple[Outcome, Ints]]) -> Outcome:
        """Gather several, each with the new numbers of its series."""
        whole = cls()
        for outcome, places in outcomes:
            whole.parts.extend(replace(part, places=places[part.places]) for part in outcome.parts)
            whole.failures.update({int(places[i]): why for i, why in outcome.failures.items()})
        return whole

    def curves(
        self,
        labels: pd.Index,
        job: Callable[[int], Job],
        arrange: Callable[[Iterator[tuple[Ints, Any]]], Any],
    ) -> Curves:
        """Present them, unless all failed."""
        if not self.parts:
            why = self.failures[0]
            raise InputError(f"No series could be fitted. The first, {labels[0]!r}: {why}")
        return Curves(labels, self.parts, self.failures, job, arrange)


@one_thread()
def fit_series(
    count: int, job: Callable[[int], Job], alike: Iterable[tuple[Ints, Floats]], *, spread: bool
) -> Outcome:
    """Fit ``count`` series. ``alike`` lists sets with the same x and weights, and their values.

    Unless ``spread``, stay on one core: inside a Dask task the scheduler keeps the others busy.
    """
    parts, alone = list[Part](), np.ones(count, dtype=bool)
    for places, values in alike:
        usable = np.flatnonzero(~(np.abs(values) > LARGEST).any(axis=1))
        for rows in (usable[own] for own in equal(np.packbits(np.isnan(values[usable]), axis=1))):
            if isinstance(first := _attempt(job(int(places[rows[0]]))), Fit):
                for batch in _batches(first, values[rows][:, first.core.data.used]):
                    parts.append(Together(places[rows[batch.places]], batch, first))
                    alone[places[rows[batch.places]]] = False
    rest = np.flatnonzero(alone).tolist()
    jobs = [job(place) for place in rest]
    done = across_cores(_attempt, jobs, "Fitting") if spread else map(_attempt, jobs)
    results = dict(zip(rest, done, strict=True))
    if fits := {place: fit for place, fit in results.items() if isinstance(fit, Fit)}:
        parts.append(Apart(np.array(list(fits)), list(fits.values())))
    return Outcome(parts, {place: why for place, why in results.items() if isinstance(why, str)})


def _batches(first: Fit, series: Floats) -> Sequence[Batch | Blend]:
    """Fit series that have the rows of the ``first``. Any that need more are left out."""
    data = first.core.data
    (model, (x,)), rows = (
        build_model(data.spec, data),
        Observations(data.frame, data.y, data.weights),
    )
    if not data.spec.is_automatic:
        return grown(Batch.of(model, rows, series, np.arange(len(series))), x, series)
    parts = open_parts(data, rows)
    if rows.n >= PAIRS or not parts.smooths or len(x.distinct) < 3:
        return []
    return fit_blends(model, rows, x, series, parts)


def equal(arrays: Sequence[Any] | Floats) -> list[Ints]:
    """Find the sets of identical arrays that are worth a batch."""
    found: dict[bytes, list[int]] = {}
    for place, array in enumerate(arrays):
        found.setdefault(array.tobytes(), []).append(place)
    return [np.array(places) for places in found.values() if len(places) >= FEWEST]


def _attempt(job: Job) -> Fit | str:
    try:
        return job()
    except (InputError, np.linalg.LinAlgError) as error:
        return str(error)
