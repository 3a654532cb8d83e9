"""Integrate over every parameter that a fit estimated, under the priors that the sampler uses.

One λ is integrated on a grid, and several variances by importance sampling. Any length scale or ρ
lies outside those, on a grid of its own.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

import numpy as np

from bayesmooth.inference.estimate import Variances
from bayesmooth.inference.form_search import KEPT
from bayesmooth.inference.importance import NORMAL, Joint, Profile
from bayesmooth.inference.marginal import Gaussian, Marginal
from bayesmooth.inference.mixture import Diagonal, Mixture, Node
from bayesmooth.inference.parameters import Parameters
from bayesmooth.inference.path import Path
from bayesmooth.inference.series import independent_share
from bayesmooth.inference.shapes import Shape, form_nodes, posed_at, reformed, shapes_of
from bayesmooth.model.term import Smooth
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.quadrature import gauss_rule, normalised

DRAWS = 4_000  # behind the intervals of the variance components
SHAPE_NODES = 5  # along one shape; with several, their product stays under its square
HOPELESS = 30.0  # a fall in log density, beyond which no second mode of a shape is sought
SETTLED = 0.015  # a posterior standard deviation of arctanh ρ that moves no limit, so ρ is held


@dataclass(frozen=True)
class Along:
    """The posterior of a model whose only variances are σ and one λ."""

    marginal: Marginal
    total: float  # the wiggles' sum of squares, which centres the prior

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        path = Path(self.marginal.coordinates.spectra[0], self.marginal.scale)
        return path.nodes(self.total, np.array(self.marginal.observations.spread))

    @property
    def evidence(self) -> float:
        """The log marginal likelihood, less a constant."""
        return float(self._nodes[4])

    def mixture(self, share: float = 1.0) -> Mixture:
        """Give the Gaussians at the nodes."""
        marginal, (log_lam, weights, noise, dof, _) = self.marginal, self._nodes
        problem, coordinates, lam = marginal.problem, marginal.coordinates, np.exp(log_lam)[:, None]
        (spectrum,), fixed = coordinates.spectra, slice(coordinates.nullity)
        means, variances = np.ones((2, len(lam), coordinates.transform.shape[1]))
        means[:, fixed] = problem.z @ problem.design[:, fixed]
        means[:, fixed.stop :] = spectrum.means(log_lam)
        variances[:, fixed.stop :] /= spectrum.eigenvalues + lam
        theta = coordinates.transform @ means.T
        theta[:1] += marginal.observations.offset(marginal.model)
        part = Diagonal(np.asarray(coordinates.transform), theta, variances)
        return Mixture([part], weights, noise, lam, (), float(dof))


@dataclass(frozen=True)
class Integral:
    """The posterior of a fit's parameters. Nothing is worked out until it is asked for."""

    fit: Gaussian
    sigma: float

    @cached_property
    def mixture(self) -> Mixture:
        """The posterior of the coefficients."""
        fit, scale = self.fit, self.fit.marginal.scale
        if not (self._shapes or fit.marginal.patterns or fit.marginal.uncertain.any()):
            # An ordinary regression keeps its exact t intervals, which are those of the prior 1/σ.
            noise = 1 / scale.precision(fit.deviance)
            return Mixture.at(
                Node(fit.mean, fit.covariance), noise, fit.solved.lam, (), dof=scale.student
            )
        nodes = self._nodes
        parts = [inner.mixture(min(2 / len(nodes), 1.0)) for _, inner in nodes]
        mixture = Mixture.joined(parts, np.array([share for share, _ in nodes]))
        # Beyond the data a curve drifts under its estimated length scale or form, with a λ to suit.
        model, terms = fit.marginal.model, {shape.term for shape in self._shapes}
        held = [p.term in terms or p.smooth.candidates is not None for p in model.penalties]
        if not any(held):
            return mixture
        own = parts[0] if nodes[0][1] is self._inner else self._inner.mixture(0.0)
        return replace(
            mixture, lam=np.where(held, (own.weights @ own.lam**-0.5) ** -2, mixture.lam)
        )

    @cached_property
    def _nodes(self) -> list[tuple[float, Along | Joint]]:
        """Each combination of shapes and of forms, with its weight and its variances' posterior."""
        rules = [
            self._rule(profile, len(self._profiles)) if self._is_open(shape) else [(None, 0.0)]
            for shape, profile in zip(self._shapes, self._profiles, strict=True)
        ]
        shaped = [(1.0, self._inner)]
        if len(nodes := list(product(*rules))) > 1:
            inners, logs = zip(*(self._at([value for value, _ in n]) for n in nodes), strict=True)
            shares = normalised(np.array(logs) + [sum(log for _, log in node) for node in nodes])
            shaped = list(zip(shares, inners, strict=True))
        most = KEPT if isinstance(self._inner, Along) else self._inner.affordable // 32
        forms = form_nodes(self.fit.marginal.model, min(most, 2 * KEPT // len(shaped)))
        return [(a * b, self._reformed(inner, own)) for a, inner in shaped for b, own in forms]

    def _reformed(self, inner: Along | Joint, smooths: dict[int, Smooth]) -> Along | Joint:
        """Give some smooths other forms, each with its own scale for λ."""
        if not smooths:
            return inner
        marginal = reformed(inner.marginal, smooths)
        if isinstance(inner, Along):
            return Along(marginal, marginal.coordinates.sizes[0])
        parameters = Parameters.of(
            replace(self.fit, marginal=marginal), self.sigma, marginal.observations
        )
        return Joint(marginal.unfolded(), parameters, inner.mode)

    def variances(self) -> Variances:
        """Plausible values of σ², of each random term's covariance, and of any ρ."""
        shares, rng = (np.arange(DRAWS) + 0.5) / DRAWS, np.random.default_rng(0)
        rows = self.fit.marginal.observations
        others = {"rho": np.tanh(self._profiles[-1].quantile(shares))} if rows.series else {}
        if rows.series is not None and rows.series.nugget is not None:
            ratios = np.expm1(self._profiles[-2].quantile(rng.permutation(shares)))
            others["nugget"] = independent_share(ratios, others["rho"])
        mixture, inner = self.mixture, self._inner
        found = Variances.of_noise(mixture.noise[mixture.pick(DRAWS, rng)], mixture.dof, others)
        if not isinstance(inner, Joint):
            return found
        sigma, factors = inner.draws(DRAWS)  # which are centred at the mode, and not at the mean
        own = inner.mixture(0.0) if self._shapes else mixture  # each Λ is for σ at the estimated ρ
        centre = Variances.of_noise(own.noise[own.pick(DRAWS, rng)], own.dof, {}).noise
        sigma = sigma * np.exp(np.mean(np.log(centre) / 2 - np.log(sigma)))
        return replace(found, factors=tuple(sigma[:, None, None] * factor for factor in factors))

    @cached_property
    def _shapes(self) -> list[Shape]:
        return shapes_of(self.fit.marginal)

    @cached_property
    def _inner(self) -> Along | Joint:
        """The posterior of the variances, with every shape at its estimate."""
        marginal = self.fit.marginal.unfolded()
        if marginal.diagonal and marginal.uncertain[0]:
            return Along(marginal, marginal.coordinates.spectra[0].total)
        return Joint(marginal, Parameters.of(self.fit, self.sigma, marginal.observations))

    def _at(self, values: list[float | None]) -> tuple[Along | Joint, float]:
        """Give that posterior, and the log density, at other shapes. None leaves one as it is."""
        marginal, inner, prior = posed_at(self.fit.marginal, values), self._inner, 0.0
        for shape, value in zip(self._shapes, values, strict=True):
            if value is not None:
                p = shape.parameter
                prior -= 2 * np.log(np.cosh((value - p.centre) / p.width / 2))
        inner = replace(inner, marginal=marginal.unfolded())
        if isinstance(inner, Joint) and isinstance(self._inner, Joint):
            inner = replace(inner, start=self._inner.mode)
        constant = marginal.coordinates.logdet + marginal.observations.logdet
        return inner, inner.evidence + prior - constant / 2

    def _step(self, shape: Shape) -> float:
        """About the posterior standard deviation of a shape, or a fraction of it."""
        return float(max(self.fit.marginal.scale.n * shape.parameter.information, 16) ** -0.5)

    def _is_open(self, shape: Shape) -> bool:
        return self._step(shape) > SETTLED

    @cached_property
    def _profiles(self) -> list[Profile]:
        """Each shape's density, over its whole range: a curve can stand in for correlation."""

        def along(i: int, value: float) -> float:
            return self._at([value if j == i else None for j in range(len(self._shapes))])[1]

        found = []
        for i, shape in enumerate(self._shapes):
            centre, step, ends = shape.parameter.start, self._step(shape), shape.grid[[0, -1]]
            if not self._is_open(shape):
                found.append(Profile(np.clip(centre + step * NORMAL.places, *ends), NORMAL.logs))
                continue
            known, offsets = {centre: along(i, centre)}, shape.grid - centre
            for side in (shape.grid[offsets < -3 * step][::-1], shape.grid[offsets > 3 * step]):
                for value in side.tolist():
                    known[value] = along(i, value)
                    if known[value] < known[centre] - HOPELESS:
                        break
            found.append(Profile.probed(partial(along, i), centre, step, known, tuple(ends)))
        return found

    @staticmethod
    def _rule(profile: Profile, shapes: int) -> list[tuple[float | None, float]]:
        """Give Gauss's nodes along a shape, each with its log weight over the profile's density."""
        (edges, mass), count = profile.fine, int(SHAPE_NODES ** min(2 / shapes, 1))
        nodes, weights = gauss_rule((edges[1:] + edges[:-1]) / 2, mass, count)
        return list(zip(nodes.tolist(), np.log(weights + 1e-300) - profile.at(nodes), strict=True))
