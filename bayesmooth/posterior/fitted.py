"""A fit, as the layers below ``Fit`` see it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.model.dataset import Dataset, SummedData
from bayesmooth.numerics.arrays import Floats
from bayesmooth.posterior.places import Places, locate, locate_data
from bayesmooth.posterior.query import Needs, Query
from bayesmooth.posterior.scales import Scaled
from bayesmooth.posterior.smoother import Smoother

WHICH = ("derivative", "wrt", "term", "new_groups", "scale", "marginal")


@dataclass(frozen=True)
class Core:
    """What a fit is made of: its data, and the method that was fitted to them."""

    data: Dataset
    smoother: Smoother
    table: Any = None  # the caller's own, which is no part of a pickled or saved fit

    def __reduce__(self) -> tuple[Any, ...]:
        return Core, (self.data, self.smoother)

    def needs(self, term: str | None = None) -> Needs:
        """The columns that the whole curve, or one term, depends on."""
        return self.smoother.needs(term)

    def locate(self, at: Any, held: Any = None, compared: Any = (), **which: Any) -> Places:
        """Read ``at``; None is the default grid."""
        return locate(self.data, self.smoother, at, held=held, compared=compared, **_known(which))

    def predict(self, at: Any, **which: Any) -> Floats:
        """Give the curve at ``at``; None is the data."""
        if at is None:
            places = locate_data(self.data, self.smoother, **_known(which))
        else:
            places = locate(self.data, self.smoother, at, shown=False, **_known(which))
        return places.filled(self.scaled(places.query).predict())

    def scaled(self, query: Query) -> Scaled:
        """Answer a query on its own scale."""
        return Scaled(self.data, self.smoother, query)

    def require_rows(self, member: str) -> None:
        """Refuse, if the fit does not hold all its rows."""
        if isinstance(self.data, SummedData):
            raise InputError(
                f"{member} needs every row in memory: fit data.compute(), or a sample."
            )


def _known(which: Mapping[str, Any]) -> Mapping[str, Any]:
    for name in which:
        checks.choice("argument", name, WHICH)
    return which


class Fitted(Protocol):
    """The members of ``Fit`` that diagnostics and reports use. They are documented there."""

    @property
    def core(self) -> Core: ...
    @property
    def formula(self) -> str: ...
    @property
    def method(self) -> str: ...
    @property
    def n(self) -> int: ...
    @property
    def n_dropped(self) -> int: ...
    @property
    def edf(self) -> float: ...
    @property
    def sigma(self) -> float: ...
    @property
    def r2(self) -> float: ...

    @property
    def aic(self) -> float: ...

    @property
    def smoothing(self) -> dict[str, Any]: ...
    @property
    def fitted(self) -> Floats: ...
    @property
    def residuals(self) -> Floats: ...
    @property
    def terms(self) -> pd.DataFrame: ...
    @property
    def coefficients(self) -> pd.DataFrame: ...
    @property
    def variance_components(self) -> pd.DataFrame: ...
    @property
    def linear(self) -> Any: ...
    def predict(self, *args: Any, **options: Any) -> Floats: ...
    def draws(self, *args: Any, **options: Any) -> Floats: ...
    def prior_draws(self, *args: Any, **options: Any) -> Floats: ...
    def basis(self, *args: Any, **options: Any) -> Floats: ...
    def band(self, *args: Any, **options: Any) -> pd.DataFrame: ...
    def contrast(self, *args: Any, **options: Any) -> pd.DataFrame: ...
    def peak(self, *args: Any, **options: Any) -> pd.DataFrame: ...

    def trough(self, *args: Any, **options: Any) -> pd.DataFrame: ...

    def centiles(self, *args: Any, **options: Any) -> pd.DataFrame: ...

    def noise(self, *args: Any, **options: Any) -> pd.DataFrame: ...
    def features(self, *args: Any, **options: Any) -> pd.DataFrame: ...
    def profile(self, *args: Any, **options: Any) -> pd.DataFrame: ...
    def test(self, *args: Any, **options: Any) -> Any: ...
    def plot(self, *args: Any, **options: Any) -> Any: ...
    def check(self) -> pd.DataFrame: ...
    def transform(self) -> pd.DataFrame: ...
