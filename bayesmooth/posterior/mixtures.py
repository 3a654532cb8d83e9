"""From a mixture of Gaussians for the coefficients, to a curve or to draws that have a shape."""

from collections.abc import Callable

import numpy as np

from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.constraints import shaped_draws
from bayesmooth.inference.estimate import prior_variance
from bayesmooth.inference.mixture import Mixture, student
from bayesmooth.numerics.arrays import Floats, Ints, lower_root
from bayesmooth.numerics.rows import Rows
from bayesmooth.posterior.bands import Curve, Errors
from bayesmooth.posterior.unobserved import Unobserved
from bayesmooth.solvers.covariance import Sampler

DRAWS, FEWEST = 2_000, 400  # of a curve that has a shape; the fewer are for very many groups
HELD = 40_000_000  # numbers in all those draws


def mixture_curve(
    mixture: Mixture,
    estimate: Floats,
    rows: Callable[[slice | Ints], Rows],
    unobserved: Callable[[slice | Ints], Unobserved | None] = lambda _: None,
) -> Curve:
    """Describe Bθ, given the rows of B at any of its points and what the prior adds there."""
    weights, noise, dof = mixture.weights[None], mixture.noise[None], np.array([mixture.dof])

    def errors(points: slice) -> Errors:
        means, variances = mixture.moments(rows(points))
        if rest := unobserved(points):
            variances += rest.variance()
        return Errors(
            weights, (means - estimate[points])[None], noise[..., None] * variances, noise, dof
        )

    def sampler(points: Ints) -> Sampler:
        own, rest = rows(points), unobserved(points)
        shifts = mixture.moments(own)[0] - estimate[points]
        about = mixture.sampler(own)

        def draw(n: int, rng: np.random.Generator) -> Floats:
            nodes, out = mixture.pick(n, rng), np.empty((n, len(points)))
            for node in np.unique(nodes).tolist():
                count = int(np.count_nonzero(nodes == node))
                drawn = about(node)(count, rng)
                if rest:
                    drawn += rest.draw(node, count, rng)
                drawn *= np.sqrt(mixture.noise[node]) * student(mixture.dof, count, rng)
                out[nodes == node] = drawn + shifts[node]
            return out

        return draw

    return Curve(estimate, errors, sampler, len(mixture.weights), mixture.draws)


def shaped(mixture: Mixture, fit: BasisSolution, free: Floats) -> Mixture:
    """Draw all the coefficients, which lie about the ``free`` ones, and give them the shapes."""
    size = len(free)
    every = Rows(np.arange(size, dtype=np.int32)[None], np.ones((1, size)), size)
    draw = mixture_curve(mixture, np.zeros(size), every.__getitem__).sampler(np.arange(size))
    count = int(np.clip(HELD / size, FEWEST, DRAWS))
    draws = shaped_draws(fit, draw(count, np.random.default_rng(0)), free)
    # The λ and Λ that give the posterior means of the variances that they stand for.
    shares = mixture.weights * mixture.noise / (mixture.weights @ mixture.noise)
    lam = prior_variance(1.0, shares @ prior_variance(1.0, mixture.lam))
    roots = (np.hstack(list(np.sqrt(shares)[:, None, None] * own)) for own in mixture.factors)
    return Mixture.of_draws(draws, mixture.noise_variance, lam, list(map(lower_root, roots)))
