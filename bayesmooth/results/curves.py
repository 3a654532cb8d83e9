"""Many curves, each smoothed on its own."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayesmooth.inference.batch import Batch
from bayesmooth.inference.readings import Readings
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError, unknown
from bayesmooth.numerics.arrays import Floats, Ints, frozen
from bayesmooth.numerics.processes import across_cores
from bayesmooth.numerics.threads import one_thread
from bayesmooth.results import bands
from bayesmooth.results.fit import Fit
from bayesmooth.results.smoother import Query


class Part(Protocol):
    """Some of the series."""

    @property
    def places(self) -> Ints:
        """Where they stand among all those given."""

    def table(self, *, tested: bool) -> dict[str, Any]:
        """Columns with one entry a series."""

    def fitted(self) -> list[Floats] | Floats:
        """Each series' curve at its own rows."""

    def band(
        self, at: Any, level: float, kind: Any, conditional: bool
    ) -> tuple[pd.DataFrame, Ints] | None:
        """Their bands, one after another, and each one's length; None if that needs single fits."""


@dataclass(frozen=True)
class Together:
    """Series that were fitted as one batch."""

    places: Ints
    batch: Batch
    template: Fit  # a series with the same rows

    def table(self, *, tested: bool) -> dict[str, Any]:
        """Columns with one entry a series."""
        batch, count = self.batch, len(self.places)
        found = {"n": np.full(count, self.template.n), "edf": batch.edf, "sigma": batch.sigma}
        return (
            found | {"lam": batch.reported_lam} | ({"p_value": batch.p_values()} if tested else {})
        )

    def fitted(self) -> Floats:
        """Each series' curve at its own rows."""
        places = self.template._locate(self.template._data.columns)
        return places.filled(self.batch.predict(places.query.frame))

    def band(
        self, at: Any, level: float, kind: Any, conditional: bool
    ) -> tuple[pd.DataFrame, Ints] | None:
        """Their bands, one after another, and each one's length; None if that needs single fits."""
        if kind == "simultaneous":
            return None
        places, count = self.template._locate(at), len(self.places)
        query: Query = places.query
        checks.cells("The bands", count, len(places.complete), "Give at fewer points.")
        variance, noise, dof = self.batch.spread(query.frame, conditional=conditional)
        curve = bands.Curve(self.batch.predict(query.frame), lambda: variance, None, dof)  # type: ignore[arg-type]
        if kind == "prediction":
            weight = self.template._data.precision.mean()
            band = bands.prediction(curve, level, Readings(noise[:, None] / weight))
        else:
            band = bands.pointwise(curve, level)
        one = self.template.band(at)
        numbers = {name: places.filled(values).ravel() for name, values in vars(band).items()}
        again = np.tile(np.arange(len(one)), count)
        columns = {
            name: numbers[name] if name in numbers else one[name].array.take(again) for name in one
        }
        return pd.DataFrame(columns, copy=False), np.full(count, len(one))


@dataclass(frozen=True)
class Apart:
    """Series that were fitted one by one."""

    places: Ints
    fits: list[Fit]

    def table(self, *, tested: bool) -> dict[str, Any]:
        """Columns with one entry a series."""
        rows = across_cores(partial(_row, tested=tested), self.fits, "Testing")
        return dict(pd.DataFrame(rows).items())

    def fitted(self) -> list[Floats]:
        """Each series' curve at its own rows."""
        return [fit.fitted for fit in self.fits]

    def band(
        self, at: Any, level: float, kind: Any, conditional: bool
    ) -> tuple[pd.DataFrame, Ints]:
        """Their bands, one after another, and each one's length."""
        work = partial(Fit.band, at=at, level=level, kind=kind, conditional=conditional)
        tables = across_cores(work, self.fits, "Finding bands")
        return pd.concat(tables, ignore_index=True), np.array([len(table) for table in tables])


def _row(fit: Fit, *, tested: bool) -> dict[str, Any]:
    name, value = next(iter(fit.smoothing.items()), ("", None))
    row = {"n": fit.n, "edf": fit.edf, "sigma": fit.sigma} | (
        {name: value} if isinstance(value, float) else {}
    )
    return row | ({"p_value": fit.test().p_value} if tested else {})


@dataclass(frozen=True, repr=False, eq=False)
class Curves:
    """The result of ``smooth_many`` and ``smooth_by``. ``curves[label]`` is one series' ``Fit``.

    ``labels``, ``edf``, ``sigma`` and the tables cover the series that were fitted, in order.
    """

    _labels: pd.Index  # of every series given
    _parts: list[Part]
    _failures: dict[int, str]
    _single: Callable[[int], Fit]
    _arrange: Callable[[Iterator[tuple[Ints, Any]]], Any]  # puts fitted values in the input's shape
    _interval: str

    def __repr__(self) -> str:
        return f"<Curves: {len(self):,} fitted, {len(self._failures):,} failed>"

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.labels)

    def __getitem__(self, label: Hashable) -> Fit:
        if label not in self._labels:
            raise unknown("series", label, self._labels)
        place = self._labels.get_loc(label)
        if place in self._failures:
            raise InputError(f"The series {label!r} was not fitted: {self._failures[place]}")
        return self._single(place)

    @property
    def labels(self) -> list[Any]:
        """The names of the series."""
        return list(self._labels[self._places].tolist())

    @property
    def failures(self) -> dict[Any, str]:
        """Why each of the other series could not be fitted, by label."""
        places = sorted(self._failures)
        return dict(
            zip(self._labels[places].tolist(), (self._failures[p] for p in places), strict=True)
        )

    @cached_property
    def fitted(self) -> Any:
        """The curves at the data, in the shape of the input. A failed series is NaN."""
        return self._arrange((part.places, part.fitted()) for part in self._parts)

    @cached_property
    def edf(self) -> Floats:
        """Each series' effective degrees of freedom."""
        return frozen(self._untested["edf"].to_numpy(copy=True))

    @cached_property
    def sigma(self) -> Floats:
        """The size of each series' noise."""
        return frozen(self._untested["sigma"].to_numpy(copy=True))

    def table(self) -> pd.DataFrame:
        """Return one row a series, with the ``p_value`` of no relationship and its ``fdr``.

        ``fdr`` is Benjamini and Hochberg's adjusted p-value.
        """
        return self._tested.copy()

    @one_thread
    def band(
        self,
        at: Any = None,
        level: float = 0.95,
        kind: bands.Kind = "pointwise",
        *,
        conditional: bool = False,
    ) -> pd.DataFrame:
        """Return every series' band in long format: ``label``, then the columns of ``Fit.band``."""
        level = checks.probability("level", level)
        checks.choice("kind", kind, bands.KINDS)
        tables, owners = [], []
        for part in self._parts:
            found = part.band(at, level, kind, conditional)
            if found is None:
                fits = across_cores(self._single, part.places.tolist(), "Fitting")
                found = Apart(part.places, fits).band(at, level, kind, conditional)
            tables.append(found[0])
            owners.append(np.repeat(part.places, found[1]))
        table = self._joined(tables, np.concatenate([np.zeros(0, dtype=np.intp), *owners]))
        table.attrs = {"kind": kind, "level": level, "interval": self._interval}
        return table

    def plot(self, labels: Any = None, ax: Any = None, **options: Any) -> Any:
        """Draw small multiples of some series, by default the first 24, and return the axes."""
        from bayesmooth.results.views import side_by_side

        labels = self.labels[:24] if labels is None else list(labels)
        checks.whole("The number of series to plot", len(labels), 1, 120)
        return side_by_side(
            {str(label): self[label] for label in labels}, ax, shared=False, **options
        )

    @cached_property
    def _places(self) -> Ints:
        return np.setdiff1d(np.arange(len(self._labels)), list(self._failures))

    @cached_property
    def _untested(self) -> pd.DataFrame:
        return self._table(tested=False)

    @cached_property
    @one_thread
    def _tested(self) -> pd.DataFrame:
        from statsmodels.stats.multitest import fdrcorrection

        table = self._table(tested=True)
        return table.assign(fdr=fdrcorrection(table["p_value"])[1])

    def _table(self, *, tested: bool) -> pd.DataFrame:
        tables = [pd.DataFrame(part.table(tested=tested)) for part in self._parts]
        tables = tables or [pd.DataFrame(columns=["n", "edf", "sigma", "p_value"], dtype=float)]
        return self._joined(
            tables, np.concatenate([self._places[:0], *(p.places for p in self._parts)])
        )

    def _joined(self, tables: list[pd.DataFrame], owners: Ints) -> pd.DataFrame:
        """Stack the parts' rows in the order of the series, with their labels in front."""
        table = (
            tables[0]
            if len(tables) == 1
            else pd.concat(tables or [pd.DataFrame()], ignore_index=True)
        )
        if (np.diff(owners) < 0).any():
            order = np.argsort(owners, kind="stable")
            table, owners = table.take(order).reset_index(drop=True), owners[order]
        table = table.rename(columns={"label": "label_"})
        table.insert(0, "label", self._labels.to_flat_index().take(owners))
        return table
