"""The PyMC model of the variance parameters alone, which has no funnel.

Unless the noise varies, a step's cost does not depend on the number of rows.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayesmooth.inference.marginal import Gaussian, Marginal
from bayesmooth.inference.parameters import Parameters
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.numerics.quadrature import log_logistic
from bayesmooth.numerics.search import newton
from bayesmooth.sampling.posed import Posed
from bayesmooth.sampling.priors import declare_given
from bayesmooth.sampling.varying import Varying

type Variances = tuple[float, list[Floats], Floats]  # σ, each Λ, and each log λ
type Slopes = Callable[[], Floats]  # which are worked out only if they are asked for

NUDGE = 1e-30  # of the complex step, which differentiates with no error of rounding
WIDEST = 12.0  # normal scores, within which the mode is sought


@dataclass(frozen=True)
class Evidence:
    """The solver's log marginal likelihood, as a function of z.

    If the noise is ``varying``, z is followed by that curve's own parameters, whose prior is added.
    """

    posed: Posed
    parameters: Parameters
    varying: Varying | None = None

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Give the value and its gradient. Where the algebra fails, the point is impossible."""
        z, e = np.split(point, [len(self.parameters.listed)])
        try:
            with np.errstate(all="ignore"):
                nudged = z + 1j * NUDGE * np.eye(len(z))
                sigma, factors, _, log_lam = self.parameters.values(nudged)
                shapes = self.parameters.unbounded(nudged)[:, len(z) - len(self.posed.listed) :]
                here = sigma[0].real, [factor[0].real for factor in factors], log_lam[0].real
                total, slopes = self._posed_at(here, shapes[0].real, e)
                flat = (factor.reshape(len(z), -1) for factor in factors)
                moves = np.column_stack([sigma, log_lam, *flat, shapes]).imag / NUDGE
                slope, in_noise = np.split(slopes(), [moves.shape[1]])
                return total, np.append(moves @ slope, in_noise)
        except np.linalg.LinAlgError:
            return -np.inf, np.zeros(len(point))

    def marginal(self, point: Floats, rng: np.random.Generator) -> Marginal:
        """Pose the model at a draw. Of the lattice's points, one is picked by its weight."""
        z, e = np.split(point, [len(self.parameters.listed)])
        shapes = self.parameters.unbounded(z)[len(z) - len(self.posed.listed) :]
        if self.varying is not None:
            return self.varying.at(e, self.posed.angle(shapes))
        weights, _, marginals = zip(*self.posed.around(shapes), strict=True)
        return marginals[rng.choice(len(weights), p=weights)]  # type: ignore[no-any-return]

    def heights(self, points: Floats) -> Floats:
        """Give the value alone, at each row."""
        z, e = np.split(points, [count := len(self.parameters.listed)], axis=1)
        found = np.full(len(z), -np.inf)
        with np.errstate(all="ignore"):
            shapes = self.parameters.unbounded(z)[:, count - len(self.posed.listed) :]
            for i, here in enumerate(variances(self.parameters, z)):
                with suppress(np.linalg.LinAlgError):
                    found[i] = self._posed_at(here, shapes[i], e[i])[0]
        return np.where(np.isfinite(found), found, -np.inf)

    def with_prior(self, z: Floats) -> Floats:
        """Add the log density of the default priors, at each row."""
        own = np.where(self.parameters.logistic, log_logistic(z), -(z**2) / 2)
        return np.asarray(self.heights(z) + own @ ~self.parameters.own)

    def _posed_at(self, here: Variances, shapes: Floats, e: Floats) -> tuple[float, Slopes]:
        """Give the value. Its slopes are in the variances, the shapes and e, in that order."""
        if (varying := self.varying) is None:
            nodes = [(w, rise, *_at(own, *here)) for w, rise, own in self.posed.around(shapes)]
            return sum(w * value for w, _, value, *_ in nodes), lambda: np.sum(
                [np.append(w * own(), value * rise) for w, rise, value, own, _ in nodes], axis=0
            )
        value, own, fit = _at(posed := varying.at(e, angle := self.posed.angle(shapes)), *here)

        def slopes() -> Floats:
            assert fit is not None
            in_angle, in_noise = varying.slopes(e, fit, here[0])
            in_shapes = in_angle * (self.posed.angle(shapes + 1e-6) - angle) / 1e-6
            return np.concatenate([own(), in_shapes, in_noise])

        return value + varying.log_prior(e, posed), slopes


def variances(parameters: Parameters, z: Floats) -> list[Variances]:
    """Give them for each row of z."""
    sigma, factors, _, log_lam = parameters.values(z)
    return [(own, [f[i] for f in factors], log_lam[i]) for i, own in enumerate(sigma.tolist())]


def _at(
    marginal: Marginal, sigma: float, factors: list[Floats], log_lam: Floats
) -> tuple[float, Slopes, Gaussian | None]:
    """Give the log likelihood; its slopes in σ, each log λ and each Λ; and any fit it needed."""
    precision, fit = np.float64(sigma) ** -2, None
    if marginal.diagonal:
        (deviance,), (logdet,) = marginal.coordinates.spectra[0].likelihood(log_lam)
    else:
        fit = marginal.given(factors, np.exp(log_lam))
        deviance, logdet = fit.deviance, fit.logdet

    def slopes() -> Floats:
        if fit is None:
            rss, edf = marginal.coordinates.spectra[0].residual(log_lam)
            parts = [precision * (deviance - rss) - edf]
        else:
            pairs = zip(fit.sensitivities, factors, strict=True)
            parts = [precision * fit.solved.penalties - fit.solved.edf]
            parts += [2 * part.slope(precision) @ factor for part, factor in pairs]
        in_sigma = 2 * (marginal.scale.dof - precision * deviance) / sigma
        return np.asarray(-np.concatenate([in_sigma, *parts], axis=None) / 2)

    misfit = 2 * marginal.scale.dof * np.log(sigma) + precision * deviance + logdet
    misfit += marginal.coordinates.logdet + marginal.observations.logdet
    return float(-misfit / 2), slopes, fit


class LogPosterior(Op):  # type: ignore[misc]
    """That likelihood with the default priors, as a nearly standard normal density of v.

    As in ``Joint``, each parameter is replaced by the normal score of its prior, and the curvature
    at the mode gives the axes. So warm-up has only a step size to find. A parameter with a prior
    of the user's is left as it is.
    """

    def __init__(self, likelihood: Evidence) -> None:
        self.likelihood, self.parameters = likelihood, likelihood.parameters

    def make_node(self, v: Any) -> Any:
        """Declare the value and its gradient."""
        return Apply(self, [v], [pt.dscalar(), v.type()])

    def perform(self, node: Any, inputs: list[Floats], outputs: list[list[Any]]) -> None:
        """Evaluate both."""
        centre, axes = self.frame
        value, gradient = self._of_scores(centre + axes @ inputs[0])
        outputs[0][0], outputs[1][0] = np.array(value), gradient @ axes

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """Differentiate the first output, whose gradient is the second."""
        return [cotangents[0] * outputs[1]]

    def heights(self, v: Floats) -> Floats:
        """Give the value alone, for rows of v, where every prior is the default."""
        w = (self.frame[0] + v @ self.frame[1].T)[:, : len(self.parameters.listed)]
        return np.asarray(self.likelihood.heights(self.standard(v)) - np.vecdot(w, w) / 2)

    def standard(self, v: Floats) -> Floats:
        """Give z and any parameters of the noise's curve, for rows of v."""
        w, e = np.split(self.frame[0] + v @ self.frame[1].T, [len(self.parameters.listed)], axis=1)
        return np.hstack([self.parameters.from_scores(w), e])

    @cached_property
    def default(self) -> Bools:
        """Mark the entries of v whose priors are not the user's."""
        return np.pad(~self.parameters.own, (0, len(self._noise_start)), constant_values=True)

    @property
    def _noise_start(self) -> Floats:
        return np.zeros(0) if (varying := self.likelihood.varying) is None else varying.start

    @cached_property
    def frame(self) -> tuple[Floats, Floats]:
        """The normal scores at v = 0, and how they move with v."""
        start = np.append(self.parameters.scores(self.parameters.start), self._noise_start)
        picks = np.eye(len(start))[:, default := self.default]

        def objective(w: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
            value, slope = self._of_scores(point := start * ~default + picks @ w)

            def derivatives() -> tuple[Floats, Floats]:
                moved = [self._of_scores(point + 1e-3 * pick)[1] for pick in picks.T]
                hessian = np.reshape((slope - moved) @ picks / 1e-3, (len(w), len(w)))
                return -slope @ picks, (hessian + hessian.T) / 2

            return -value, derivatives

        if not default.any():
            return 0 * start, np.eye(len(start))
        # The noise's own parameters are no scores, and their mode may lie far from the fit.
        scores = np.arange(len(start)) < len(self.parameters.listed)
        wide = np.where(scores[default], WIDEST, np.inf)
        mode = newton(objective, start[default], -wide, wide, tolerance=0.05)[0]
        values, vectors = np.linalg.eigh(objective(mode)[1]()[1])
        root = vectors / np.sqrt(np.maximum(values, 1.0)) @ vectors.T  # no wider than the prior
        return picks @ mode, picks @ root @ picks.T + np.diag(1.0 * ~default)

    def _of_scores(self, point: Floats) -> tuple[float, Floats]:
        w, e = np.split(point, [count := len(self.parameters.listed)])
        value, slope = self.likelihood(np.append(self.parameters.from_scores(w), e))
        default = w * ~self.parameters.own
        slope[:count] = slope[:count] * self.parameters.stretch(w) - default
        return value - default @ default / 2, slope


def collapsed_model(density: LogPosterior, given: Mapping[str, Any]) -> Any:
    """Build the model, which records v as ``scaled``.

    One op holds the likelihood and the default priors, so the graph is too small to be worth
    compiling.
    """
    default, count = density.default, len(density.parameters.listed)
    with pm.Model() as built:
        scaled = declare_given(density.parameters, given) @ np.eye(count, len(default))
        if default.any():
            flat = pm.Flat("standardised", shape=int(default.sum()))
            scaled = scaled + flat @ np.eye(len(default))[default] if given else flat
        pm.Potential("marginal", density(pm.Deterministic("scaled", scaled))[0])
    return built
