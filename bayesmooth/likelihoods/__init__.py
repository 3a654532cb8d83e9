"""One file a family of errors: its density, and how it reweights the rows of a Gaussian fit."""

from bayesmooth.likelihoods.laplace import Laplace
from bayesmooth.likelihoods.likelihood import Likelihood, Normal
from bayesmooth.likelihoods.student import Student

FAMILIES: dict[str, type[Likelihood]] = {each.family: each for each in (Normal, Student, Laplace)}
