"""Many curves, each smoothed on its own."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import call
from typing import Any

import numpy as np
import pandas as pd
lazy from statsmodels.stats.multitest import fdrcorrection

from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError, unknown
from bayesmooth.numerics.arrays import Floats, Ints, frozen
from bayesmooth.numerics.processes import across_cores
from bayesmooth.numerics.threads import one_thread
from bayesmooth.posterior import bands
from bayesmooth.results.fit import Fit
from bayesmooth.results.parts import Apart, Part
lazy from bayesmooth.reporting.views import side_by_side


@dataclass(frozen=True, repr=False, eq=False)
class Curves:
    """The result of ``smooth_many`` and ``smooth_by``. ``curves[label]`` is one series' ``Fit``.

    ``labels``, ``edf``, ``sigma`` and the tables cover the series that were fitted, in order.

    Examples
    --------
    >>> curves[1920].n
    12
    """

    _labels: pd.Index  # of every series given
    _parts: list[Part]
    _failures: dict[int, str]
    _job: Callable[[int], Callable[[], Fit]]  # prepares the fit of one series alone
    _arrange: Callable[[Iterator[tuple[Ints, Any]]], Any]  # puts fitted values in the input's shape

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
        return self._held.get(place) or self._job(place)()

    @property
    def labels(self) -> list[Any]:
        """The names of the series.

        Examples
        --------
        >>> curves.labels
        [1920, 1921, 1922]
        """
        return list(self._labels[self._places].tolist())

    @property
    def failures(self) -> dict[Any, str]:
        """Why each of the other series could not be fitted, by label.

        Examples
        --------
        >>> len(curves.failures)
        0
        """
        places = sorted(self._failures)
        return dict(
            zip(self._labels[places].tolist(), (self._failures[p] for p in places), strict=True)
        )

    @cached_property
    def fitted(self) -> Any:
        """The curves at the data, in the shape of the input. A failed series is NaN.

        Examples
        --------
        >>> len(curves.fitted)
        36
        """
        return self._arrange((part.places, part.fitted()) for part in self._parts)

    @cached_property
    def edf(self) -> Floats:
        """Each series' effective degrees of freedom.

        Examples
        --------
        >>> curves.edf.shape
        (3,)
        """
        return frozen(self._untested["edf"].to_numpy(copy=True))

    @cached_property
    def sigma(self) -> Floats:
        """The size of each series' noise.

        Examples
        --------
        >>> curves.sigma.shape
        (3,)
        """
        return frozen(self._untested["sigma"].to_numpy(copy=True))

    def table(self) -> pd.DataFrame:
        """Summarise every series.

        Returns
        -------
        pandas.DataFrame
            One row a series, with the ``p_value`` of no relationship. ``fdr`` is Benjamini and
            Hochberg's adjusted p-value.

        Examples
        --------
        >>> clear = curves.table().query("fdr < 0.05")
        """
        return self._tested.copy()

    @one_thread()
    def band(
        self,
        at: Any = None,
        level: float = 0.95,
        kind: bands.Kind = "pointwise",
        *,
        conditional: bool = False,
    ) -> pd.DataFrame:
        """Return every series' band.

        Parameters
        ----------
        at, level, kind, conditional
            As for ``Fit.band``.

        Returns
        -------
        pandas.DataFrame
            In long format: ``label``, then the columns of ``Fit.band``.

        Examples
        --------
        >>> len(curves.band([1, 7]))
        6
        """
        level = checks.probability("level", level)
        checks.choice("kind", kind, bands.KINDS)
        tables, owners = [], []
        for part in self._parts:
            if kind == "simultaneous" and not isinstance(part, Apart):  # each needs its own draws
                jobs = [self._job(place) for place in part.places.tolist()]
                part = Apart(part.places, across_cores(call, jobs, "Fitting"))
            found = part.band(at, level, kind, conditional)
            tables.append(found[0])
            owners.append(np.repeat(part.places, found[1]))
        table = self._joined(tables, np.concatenate(owners))
        table.attrs = tables[0].attrs | {"kind": kind, "level": level}
        return table

    def plot(self, labels: Any = None, ax: Any = None, **options: Any) -> Any:
        """Draw small multiples of some series.

        Parameters
        ----------
        labels
            The series to draw; by default the first 24.
        ax, **options
            As for ``Fit.plot``.

        Returns
        -------
        numpy.ndarray
            The axes, one for each series.

        Examples
        --------
        >>> axes = curves.plot([1920, 1921])
        """
        labels = self.labels[:24] if labels is None else list(labels)
        checks.whole("The number of series to plot", len(labels), 1, 120)
        return side_by_side(
            {str(label): self[label] for label in labels}, ax, shared=False, **options
        )

    @cached_property
    def _held(self) -> dict[int, Fit]:
        apart = (part for part in self._parts if isinstance(part, Apart))
        return {
            p: fit for part in apart for p, fit in zip(part.places.tolist(), part.fits, strict=True)
        }

    @cached_property
    def _places(self) -> Ints:
        return np.setdiff1d(np.arange(len(self._labels)), list(self._failures))

    @cached_property
    def _untested(self) -> pd.DataFrame:
        return self._table(tested=False)

    @cached_property
    @one_thread()
    def _tested(self) -> pd.DataFrame:
        table = self._table(tested=True)
        return table.assign(fdr=fdrcorrection(table["p_value"])[1])

    def _table(self, *, tested: bool) -> pd.DataFrame:
        tables = [pd.DataFrame(part.table(tested=tested)) for part in self._parts]
        return self._joined(tables, np.concatenate([part.places for part in self._parts]))

    def _joined(self, tables: list[pd.DataFrame], owners: Ints) -> pd.DataFrame:
        """Stack the parts' rows in the order of the series, with their labels in front."""
        table = tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)
        if (np.diff(owners) < 0).any():
            order = np.argsort(owners, kind="stable")
            table, owners = table.take(order).reset_index(drop=True), owners[order]
        table = table.rename(columns={"label": "label_"})
        table.insert(0, "label", self._labels.to_flat_index().take(owners))
        return table
