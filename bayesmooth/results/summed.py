"""A fit made from sums over partitions, which holds only a sample of its rows."""

from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from bayesmooth.diagnostics.assumptions import stray_rows
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.columns import library, read_column
from bayesmooth.inputs.errors import InputError
from bayesmooth.results.arguments import Which
from bayesmooth.results.fit import Fit


class SummedFit(Fit):
    """Results for each row are lazy, and members that need every row at once refuse."""

    @cached_property
    def fitted(self) -> Any:
        """The curve at every row, as a lazy Dask series."""
        return self.predict()

    @cached_property
    def residuals(self) -> Any:
        """The response less ``fitted``, as a lazy Dask series."""
        return self._source.map_partitions(partial(_residuals, self), meta=("residuals", float))

    def predict(self, at: Any = None, **which: Unpack[Which]) -> Any:
        """Return the curve at ``at``; at a Dask frame, or at None, as a lazy Dask series."""
        if at is not None and library(at) != "dask":
            return super().predict(at, **which)
        table, lenient = (self._source, True) if at is None else (at, False)
        return table.map_partitions(partial(_predict, self, which, lenient), meta=("fitted", float))

    def check(self) -> pd.DataFrame:
        """Say whether the search converged, and name a stray x. The other checks need the rows."""
        trouble = self.core.smoother.trouble()
        message = trouble or "The search converged. The residuals of a Dask fit are not checked."
        rows = [("convergence", not trouble, message)]
        rows += [("strays", False, words) for words in stray_rows(self.core.data)[:1]]
        return pd.DataFrame(rows, columns=["check", "ok", "message"])

    @property
    def _source(self) -> Any:
        if self.core.table is None:
            raise InputError("A saved or pickled Dask fit has no rows: use predict(frame).")
        return self.core.table


def _predict(fit: Fit, which: Which, lenient: bool, table: pd.DataFrame) -> pd.Series:
    """In the fit's own rows, a label that only incomplete rows hold is no error."""
    data, out = fit.core.data, np.full(len(table), np.nan)
    known = np.ones(len(table), dtype=bool)
    if lenient:
        known = data.speaks_for(
            {name: read_column(name, table[name]) for name in data.columns}, len(table)
        )[1]
        which = which | {"new_groups": True}
    if known.any():
        out[known] = Fit.predict(fit, table[known], **which)
    return pd.Series(out, table.index, name="fitted")


def _residuals(fit: Fit, table: pd.DataFrame) -> pd.Series:
    response = fit.core.data.spec.response
    y = response(
        {name: Numbers().encode(name, read_column(name, table[name])) for name in response.columns}
    )
    for role, expression in fit.core.data.spec.per_row:
        y = y / table[expression.column].to_numpy(float) if role == "trials" else y
    return (y - _predict(fit, {}, True, table)).rename("residuals")
