"""The joint posterior of several variances, by importance sampling round its mode.

Each parameter is replaced by the normal score of its prior, which makes the posterior's tails
normal even where the data say nothing. The Hessian at the mode gives axes, and a few probes along
each give its skew, as in Rue, Martino and Chopin (2009). The nodes are a Latin hypercube from the
product of those densities, weighted by the true one. σ is integrated out at each of them.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayesmooth.inference.marginal import Gaussian, Marginal
from bayesmooth.inference.mixture import Factored, Mixture
from bayesmooth.inference.parameters import Parameters
from bayesmooth.numerics.arrays import Floats, lower_root
from bayesmooth.numerics.arrow import Arrow
from bayesmooth.numerics.progress import advance
from bayesmooth.numerics.quadrature import common_dof, latin_hypercube, log_logistic, normalised
from bayesmooth.numerics.search import newton

FEWEST, MOST = 12, 128  # nodes; the most leave about the error of 4,000 draws
BUDGET = 1e9  # arithmetic operations for all the nodes, which sets their number between those
MANY_GROUPS = 300  # give a standard deviation to 4%, which moves no limit, so it is held
NEGLIGIBLE = 7.0  # the fall in log density at which probing stops: 0.01% of a normal lies beyond
BROADER = 0.5  # the proposal's power is 1 − this/√d, since the limits depend most on the tails
EVEN = 0.25  # the least effective share of the nodes that the weights may leave


@dataclass(frozen=True)
class Profile:
    """A density along one axis, whose logarithm is straight between some probes."""

    places: Floats
    logs: Floats

    @classmethod
    def probed(
        cls,
        log_density: Callable[[float], float],
        centre: float,
        step: float,
        known: dict[float, float],
        ends: tuple[float, float] = (-np.inf, np.inf),
    ) -> Profile:
        """Step outward on each side until the density is negligible. Some values are ``known``."""
        for side in (-1, 1):
            for reach in (1, 2, 3, 4.2, 5.6, 7.5, 10, 14):
                place = min(max(centre + side * reach * step, ends[0]), ends[1])
                if place not in known:
                    known[place] = log_density(place)
                if not known[place] > known[centre] - NEGLIGIBLE:
                    break
        places, logs = np.transpose(sorted(known.items()))
        return cls(places, np.fmax(logs - np.nanmax(logs), -50.0))

    @cached_property
    def fine(self) -> tuple[Floats, Floats]:
        """The edges of narrow cells, and the probability of each cell."""
        count = len(self.places)
        edges = np.interp(np.linspace(0, count - 1, 16 * count - 15), range(count), self.places)
        mass = np.exp(self.at((edges[1:] + edges[:-1]) / 2)) * np.diff(edges)
        return edges, mass / mass.sum()

    def at(self, places: Floats) -> Floats:
        """The log density, less a constant."""
        return np.interp(places, self.places, self.logs)

    def quantile(self, shares: Floats) -> Floats:
        """The places below which these shares lie."""
        return np.interp(shares, np.append(0, self.fine[1].cumsum()), self.fine[0])


NORMAL = Profile(grid := np.linspace(-4, 4, 33), -(grid**2) / 2)


@dataclass(frozen=True)
class Joint:
    """The posterior of the normal scores w."""

    marginal: Marginal  # unfolded
    parameters: Parameters
    start: Floats | None = None  # if not where the parameters start

    def standard(self, w: Floats) -> Floats:
        """Give z, which has the standard priors."""
        return self.parameters.from_scores(w)

    @cached_property
    def mode(self) -> Floats:
        """The most probable w."""
        start = self.parameters.scores(self.parameters.start) if self.start is None else self.start
        wide = np.full(len(start), 12.0)
        return newton(self._objective, start, -wide, wide, tolerance=1e-3)[0]

    @cached_property
    def evidence(self) -> float:
        """Laplace's approximation to the log marginal likelihood, less a constant."""
        return float(self._height + np.log(self._axes.diagonal()[: self._size]).sum())

    def mixture(self, share: float = 1.0) -> Mixture:
        """Give the Gaussians at the nodes. Only a ``share`` of the usual number is wanted."""
        power = 1 - BROADER / np.sqrt(max(self._size - self._held, 1))
        profiles = [Profile(p.places, power * p.logs) for p in self._profiles]
        steps = _steps(profiles, max(round(self.affordable * share), FEWEST))
        steps[:, : self._held] = 0.0
        proposed = sum(map(Profile.at, profiles, steps.T, strict=False), np.zeros(len(steps)))
        fits, kept, (logs, noise, dof) = self._evaluated(steps)
        weights = _tempered(logs - proposed[kept])
        _, factors, log_lam, _ = self.parameters.values(self._standard(steps[kept]))
        return Mixture(
            [Factored(fits)],
            weights,
            noise,
            np.exp(log_lam),
            factors,
            float(common_dof(weights, dof)),
        )

    def draws(self, n: int) -> tuple[Floats, list[Floats]]:
        """Draw σ and each Λ from the approximation that proposes the nodes."""
        steps = _steps(self._profiles, n)
        sigma, factors, *_ = self.parameters.values(self._standard(steps))
        own = np.random.default_rng(0).permutation(NORMAL.quantile((np.arange(n) + 0.5) / n))
        if self.parameters.sigma:
            sigma = sigma * np.exp(np.column_stack([steps, own]) @ self._axes[-1])
        return sigma, factors

    @cached_property
    def centre(self) -> Gaussian:
        """The Gaussian at the mode."""
        _, factors, _, log_lam = self.parameters.values(self.standard(self.mode))
        return self.marginal.given(factors, np.exp(log_lam))

    @cached_property
    def _held(self) -> int:
        """The number of leading parameters, the groups', that stay at the mode."""
        if min((term.groups for term in self.marginal.model.random), default=0) < MANY_GROUPS:
            return 0
        return sum(len(g.parameters) for g in self.parameters.groups)

    @cached_property
    def affordable(self) -> int:
        """The number of nodes that the budget allows, for factoring and then for bands."""
        root, model = Arrow.of(self.centre.solved.root), self.marginal.model
        width = root.columns.shape[1] + len(root.shared)
        effects = model.starts[-1] - model.size
        cost = 10 * len(root.border) * width**2 + 10 * effects * (model.size + 100)
        cost += 1000 * (self.marginal.scale.n + 200 * len(model.penalties))
        return int(np.clip(BUDGET / cost, FEWEST, MOST))

    @cached_property
    def _height(self) -> float:
        return float(self._evaluated(np.zeros((1, self._size)))[2][0][0])

    @property
    def _size(self) -> int:
        return len(self.parameters.listed) - len(self.parameters.sigma)

    @cached_property
    def _axes(self) -> Floats:
        """A root of the covariance of the scores of each Λ and λ, and last of log σ.

        Those are the scores at the mode's σ. The root is triangular, so that later axes leave
        earlier parameters be.
        """
        values, vectors = np.linalg.eigh(self._objective(self.mode)[1]()[1] / 2)
        # The prior alone has a curvature of 1, and the posterior cannot be much wider than that.
        root = vectors / np.sqrt(np.maximum(values, 0.5))
        if self.parameters.sigma:
            slopes = (self.standard(self.mode + 1e-4) - self.standard(self.mode - 1e-4)) / 2e-4
            log_sigma = slopes[0] * root[0]
            root -= np.outer(self.parameters.with_noise / slopes, log_sigma)
            root = np.vstack([root[1:], log_sigma])
        return lower_root(root)

    @cached_property
    def _profiles(self) -> list[Profile]:
        """Probe the axes in order, for as many as the budget allows. The rest stay normal.

        So do the steps of a profile of roughness, whose priors are normal.
        """

        def along(axis: Floats, step: float) -> float:
            return float(self._evaluated(step * axis[None])[2][0].max(initial=-np.inf))

        probed = range(self._held, self._held + self.affordable // 4)
        logistic = self.parameters.logistic[len(self.parameters.sigma) :]
        return [
            Profile.probed(partial(along, axis), 0.0, 1.0, {0.0: self._height})
            if i in probed and logistic[i]
            else NORMAL
            for i, axis in enumerate(np.eye(self._size))
        ]

    def _scores(self, steps: Floats) -> Floats:
        w = np.tile(self.mode, (len(steps), 1))
        w[:, len(self.mode) - self._size :] += steps @ self._axes[: self._size, : self._size].T
        return w

    def _standard(self, steps: Floats) -> Floats:
        return self.standard(self._scores(steps))

    def _evaluated(self, steps: Floats) -> tuple[list[Gaussian], list[int], tuple[Floats, ...]]:
        """Factor the model at steps along the axes, and integrate over σ there.

        Returns the fits, the steps at which the algebra held, and ``Scale.posterior`` for those.
        """
        parameters, fits, kept = self.parameters, [], []
        z = self.standard(w := self._scores(steps))
        sigma, factors, _, log_lam = parameters.values(z)
        for i, lam in enumerate(np.exp(log_lam)):
            with suppress(np.linalg.LinAlgError):
                own = [factor[i] for factor in factors]
                fits.append(
                    self.centre.retuned(lam) if self._held else self.marginal.given(own, lam)
                )
                kept.append(i)
            advance()
        deviance, logdet = np.reshape([(fit.deviance, fit.logdet) for fit in fits], (-1, 2)).T
        moving, rates = parameters.with_noise != 0, parameters.with_noise
        at_one = (z - np.outer(np.log(sigma), rates))[kept][:, moving]
        logs, noise, dof = self.marginal.scale.posterior(deviance, at_one, rates[moving])
        # The priors that move with σ are in that integral, so here they leave only a Jacobian.
        rest = (-(w**2) / 2 - log_logistic(z) * moving)[kept, len(parameters.sigma) :].sum(axis=1)
        return fits, kept, (logs + rest - logdet / 2, noise, dof)

    def _objective(self, w: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        """−2 log density. The solver's derivatives, in t and log λ, are carried over to w."""
        h, marginal = 1e-3, self.marginal
        around = w + h * np.vstack([0 * w, np.eye(len(w)), -np.eye(len(w))])
        sigma, factors, _, log_lam = self.parameters.values(self.standard(around))
        fit = marginal.given([factor[0] for factor in factors], np.exp(log_lam[0]))

        def derivatives() -> tuple[Floats, Floats]:
            weight = sigma[0] ** -2
            rise, slope, inner = fit.derivatives(weight)
            slope = np.append(2 * (marginal.scale.dof - weight * fit.deviance), slope)
            hessian = np.zeros((len(slope), len(slope)))
            hessian[0] = hessian[:, 0] = np.append(4 * fit.deviance, -2 * rise) * weight
            hessian[1:, 1:] = inner
            t = [p.place(factor) for p, factor in zip(marginal.patterns, factors, strict=True)]
            natural = np.column_stack([np.log(sigma), *t, log_lam])
            above, below = np.split(natural[1:] - natural[0], 2)
            jacobian, bend = (above - below) / (2 * h), (above + below) / h**2
            curvature = jacobian @ hessian @ jacobian.T + np.diag(bend @ slope + 2)
            return jacobian @ slope + 2 * w, curvature

        misfit = 2 * marginal.scale.dof * np.log(sigma[0]) + fit.deviance / sigma[0] ** 2
        return float(misfit + fit.logdet + w @ w), derivatives


def _steps(profiles: list[Profile], n: int) -> Floats:
    """Draw from the product of some densities."""
    pairs = zip(profiles, latin_hypercube(n, len(profiles)).T, strict=True)
    return np.reshape([profile.quantile(shares) for profile, shares in pairs], (-1, n)).T


def _tempered(logs: Floats) -> Floats:
    """Flatten weights that have fallen on too few nodes, as they do in very many dimensions."""
    trials = normalised(np.linspace(1, 0, 41)[:, None] * logs)
    sizes = np.maximum.accumulate(1 / (trials**2).sum(axis=1))
    return normalised(np.interp(EVEN * len(logs), sizes, np.linspace(1, 0, 41)) * logs)
