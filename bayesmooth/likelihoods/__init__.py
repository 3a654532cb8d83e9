"""One file a family: its density, and how it reweights the rows of a Gaussian fit.

``ERRORS`` are added to a curve. ``FAMILIES`` have a mean that is linked to it.
"""

from bayesmooth.likelihoods.beta import Beta
from bayesmooth.likelihoods.binomial import Binomial
from bayesmooth.likelihoods.censored import CensoredNormal, CensoredStudent
from bayesmooth.likelihoods.family import Family
from bayesmooth.likelihoods.gamma import Gamma
from bayesmooth.likelihoods.laplace import Laplace
from bayesmooth.likelihoods.likelihood import Likelihood, Normal
from bayesmooth.likelihoods.negbin import NegativeBinomial
from bayesmooth.likelihoods.poisson import Poisson
from bayesmooth.likelihoods.quantile import Quantile
from bayesmooth.likelihoods.shash import Shash
from bayesmooth.likelihoods.student import Student
from bayesmooth.likelihoods.tweedie import Tweedie

ERRORS: dict[str, type[Likelihood]] = {each.family: each for each in (Normal, Student, Laplace)}
FAMILIES: dict[str, type[Family]] = {
    each.name: each
    for each in (
        Binomial,
        Poisson,
        NegativeBinomial,
        Beta,
        Gamma,
        Tweedie,
        CensoredNormal,
        CensoredStudent,
        Shash,
        Quantile,
    )
}
