"""What ``Fit`` asks of a method. Posteriors, sets of draws and linear smoothers all answer it."""

from typing import Any, Protocol

from bayesmooth.baselines.engine import Engine
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.solution import Solution
from bayesmooth.likelihoods.family import Family
from bayesmooth.likelihoods.readings import Readings
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.posterior.bands import Curve
from bayesmooth.posterior.penalised import Penalised
from bayesmooth.posterior.query import Needs, Operator, Query


class Smoother(Protocol):
    """A fitted method."""

    @property
    def method(self) -> str:
        """Its name."""

    @property
    def interval(self) -> str:
        """``"credible"`` or ``"confidence"``."""

    @property
    def edf(self) -> float:
        """The effective degrees of freedom."""

    @property
    def sigma(self) -> float:
        """The size of the noise."""

    @property
    def family(self) -> Family | None:
        """The family of the readings, unless they are the curve plus noise."""

    @property
    def smoothing(self) -> dict[str, Any]:
        """What was chosen, by option."""

    @property
    def parts(self) -> tuple[Solution, Noise] | Engine:
        """What was fitted, for saving."""

    def describe(self) -> dict[str, str]:
        """Lines for the summary."""

    def needs(self, term: str | None) -> Needs:
        """The columns that the whole curve, or one term, depends on."""

    def predict(self, query: Query) -> Floats:
        """The estimate."""

    def curve(self, query: Query, *, conditional: bool) -> Curve:
        """The estimate with its uncertainty."""

    def extrapolated(self, query: Query) -> Bools:
        """Mark the rows that lie beyond the data."""

    def noise(self, query: Query, *, conditional: bool) -> Readings:
        """The noise of a new reading of weight 1."""

    def left_out(self) -> tuple[Floats, Floats] | None:
        """Each row's leave-one-out error and its log density, if a shortcut gives them."""

    def trouble(self) -> str:
        """What went wrong in the search or the sampling, if anything."""

    def test(self, term: str | None, *, linear: bool) -> tuple[float, float, str]:
        """A statistic, its p-value and the name of the test."""

    def reference(self) -> Penalised:
        """The REML model through which the noise is checked."""

    def transform(self) -> dict[str, Floats]:
        """The raw and shrunk coefficients of an orthogonal transform."""

    def profile(self, term: str | None) -> dict[str, Floats]:
        """Columns: the smoothing parameter, ``edf``, the criterion used, then any others."""

    def retuned(self, value: float, term: str | None) -> Smoother:
        """The same fit with another value of that smoothing parameter."""

    def operator(self) -> Operator:
        """The fit as a linear map of y."""

    def penalised(self, member: str) -> Penalised:
        """The penalised model behind the fit, or an error that says why there is none."""
