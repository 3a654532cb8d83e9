"""Some of many series, as they were fitted: in one batch, or one by one."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.inference.batch import Batch
from bayesmooth.inference.blend import Blend
from bayesmooth.inputs import checks
from bayesmooth.numerics.arrays import Floats, Ints, chunks
from bayesmooth.numerics.processes import across_cores
from bayesmooth.numerics.threads import in_parallel
from bayesmooth.posterior import bands
from bayesmooth.posterior.query import Query
from bayesmooth.results.fit import Fit


@dataclass(frozen=True)
class Together:
    """Series that were fitted as one batch."""

    places: Ints
    batch: Batch | Blend
    template: Fit  # a series with the same rows

    def table(self, *, tested: bool) -> dict[str, Any]:
        """Columns with one entry a series."""
        names = {"edf": "edf", "sigma": "sigma", "lam": "reported_lam"}
        found = {name: self.batch.each(attrgetter(own)) for name, own in names.items()}
        found |= {"p_value": self.batch.p_values()} if tested else {}
        return {"n": np.full(len(self.places), self.template.n)} | found

    def fitted(self) -> Floats:
        """Each series' curve at its own rows."""
        places = self.template.core.locate(self.template.core.data.columns)
        return places.filled(self.batch.each(lambda batch: batch.predict(places.query.frame)))

    def band(
        self, at: Any, level: float, kind: Any, conditional: bool
    ) -> tuple[pd.DataFrame, Ints]:
        """Their pointwise or prediction bands, one after another, and each one's length."""
        places, count = self.template.core.locate(at), len(self.places)
        query: Query = places.query
        remedy = "Give at fewer points."
        checks.cells("The bands", count, len(places.complete), remedy, checks.MAX_BAND_ROWS)
        weight = self.template.core.data.precision.mean()

        def band(part: slice) -> Floats:
            batch = self.batch.take(part)
            errors = bands.Errors(*batch.errors(query.frame, conditional=conditional))
            if kind == "prediction":
                errors = errors.plus(errors.noise[..., None] / weight)
            return errors.summary(level)

        parts = chunks(
            count, (2**17 if isinstance(self.batch, Blend) else 2**16) // (query.frame.n + 50)
        )
        found = np.concatenate(list(in_parallel(band, parts)), axis=1)
        limits = bands.Band.of(self.batch.each(lambda batch: batch.predict(query.frame)), found)
        one = self.template.band(at)
        numbers = {name: places.filled(values).ravel() for name, values in vars(limits).items()}
        again = np.tile(np.arange(len(one)), count)
        columns = {
            name: numbers[name] if name in numbers else one[name].array.take(again) for name in one
        }
        table = pd.DataFrame(columns, copy=False)
        table.attrs = one.attrs
        return table, np.full(count, len(one))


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


type Part = Together | Apart


def _row(fit: Fit, *, tested: bool) -> dict[str, Any]:
    name, value = next(iter(fit.smoothing.items()), ("", None))
    row = {"n": fit.n, "edf": fit.edf, "sigma": fit.sigma} | (
        {name: value} if isinstance(value, float) else {}
    )
    return row | ({"p_value": fit.test().p_value} if tested else {})
