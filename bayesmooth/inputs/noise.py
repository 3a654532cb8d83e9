"""The options that describe the noise."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal, get_args

from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError, show

type FamilyName = Literal[
    "gaussian",
    "t",
    "laplace",
    "binomial",
    "poisson",
    "negbin",
    "gamma",
    "beta",
    "tweedie",
    "shash",
]
NAMES = get_args(FamilyName.__value__)


@dataclass(frozen=True, kw_only=True)
class NoiseOptions:
    """For penalised methods. ``known`` means that the weights are 1/σᵢ², with σ = 1."""

    family: str = "gaussian"
    correlation: Literal["ar1", "ar1+nugget"] | None = None
    noise: Literal["constant", "varying"] = "constant"
    time: str | None = None  # a column
    known: bool = False
    automatic: bool = False  # whether no method was named
    pinned: tuple[str, ...] = ()  # the options that were given
    link: str | None = None
    success: str | None = None  # the label that counts as 1, if the response has two
    quantile: float | None = None

    def __post_init__(self) -> None:
        checks.choice("family", self.family, NAMES)
        checks.choice("noise", self.noise, ("constant", "varying"))
        if self.correlation is not None:
            checks.choice("correlation", self.correlation, ("ar1", "ar1+nugget", "none"))
        elif self.time is not None and not self.automatic:
            raise InputError("time orders correlated noise: it needs correlation='ar1'.")
        if self.quantile is not None:
            if (
                isinstance(self.quantile, bool)
                or not isinstance(self.quantile, Real)
                or not 0 < self.quantile < 1
            ):
                raise InputError(
                    f"quantile={show(self.quantile)} is not allowed: give one share between 0 "
                    "and 1, such as 0.9. For several that never cross, fit family='shash', and "
                    "ask for centiles()."
                )
            if clash := [name for name in ("family", "link") if name in self.pinned]:
                raise InputError(f"A quantile assumes no distribution: leave out {clash[0]}.")
        if self.known and self.noise == "varying":
            raise InputError("sigma already gives each row's noise: leave out noise='varying'.")
