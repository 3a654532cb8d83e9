"""A model posed at any curve of its normal noise, so that its own coefficients are integrated out.

The slope of the log likelihood in each row's weight comes from Fisher's identity: it is the slope
of the expected misfit, given the posterior of the coefficients.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.marginal import Gaussian, Marginal
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.path import LAM_WIDTH
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.quadrature import normalised
from bayesmooth.numerics.rows import Rows
from bayesmooth.solvers.covariance import between

VAGUE = 100.0  # the unpenalised coefficients' prior, in standard deviations of y
STEP = 1e-6  # of arctanh ρ, in a central difference


def standardisation(
    dense: BasisSolution, sigma: Any, log_lam: Any, xp: Any
) -> tuple[Any, Any, Any]:
    """Give each coordinate's rough posterior mean and sd at these λ, and its prior sd.

    Measured in these, the coordinates leave no funnel, whether the data or the prior pin them.
    """
    solved, observations = dense.gaussian.solved, dense.marginal.observations
    coordinates, information = solved.problem.coordinates, solved.problem.information
    spread = observations.n**0.5 * (observations.spread + observations.unit * dense.estimate.sigma)
    vague = (sigma / (VAGUE * spread)) ** 2 * np.ones(coordinates.nullity)
    ridge = xp.concatenate([vague, xp.exp(log_lam)[coordinates.owner]])
    centre = solved.mean * (information + solved.ridge) / (information + ridge)
    return centre, sigma / xp.sqrt(information + ridge), sigma / xp.sqrt(ridge)


def noise_lam(fitted: BasisSolution) -> tuple[Floats, Floats]:
    """Give the centre of the prior of each log λ of the noise's curve, and where it starts."""
    totals = np.array([size or 1.0 for size in fitted.marginal.coordinates.sizes])
    centre = np.log(totals / fitted.marginal.observations.n)
    return centre, np.log(np.minimum(fitted.gaussian.solved.lam, totals))


@dataclass(frozen=True)
class Varying:
    """The vector e holds each log λ of the noise's curve, and then its standardised coordinates.

    The constant is left out, since the relative variance averages 1.
    """

    marginal: Marginal  # unfolded
    noise: Noise

    @cached_property
    def start(self) -> Floats:
        """Where e starts."""
        count = self._fitted.marginal.coordinates.transform.shape[1]
        return np.append(noise_lam(self._fitted)[1], np.zeros(count - 1))

    def coefficients(self, e: Floats) -> Floats:
        """Give the coefficients of the log relative variance."""
        theta = self._transform @ self._coordinates(e)[0]
        logs = self._noise_rows @ theta
        theta[0] -= logs.max() + np.log(np.mean(np.exp(logs - logs.max())))
        return np.asarray(theta)

    def at(self, e: Floats, angle: Floats) -> Marginal:
        """Pose the model at e, and at any arctanh ρ."""
        given = self.noise.observations
        weights = given.precision * np.exp(-(self._noise_rows @ self.coefficients(e)))
        rho = float(np.tanh(angle.sum()))
        return self.marginal.reweighted(replace(given, weights=weights, rho=rho))

    def _excess(self, logs: Floats) -> tuple[float, Floats]:
        """Say by how many e-folds the least variance is below the fit's own floor, with slopes.

        Where the curves can pass through the readings, only the prior keeps their noise from zero.
        """
        assert self.noise.curve is not None
        lowest = normalised(-logs)
        return max(-float(lowest @ logs) - self.noise.curve.span, 0.0), lowest

    def log_prior(self, e: Floats, posed: Marginal) -> float:
        """Give the log density of e, at which a model is ``posed``."""
        logs = np.log(self.noise.observations.precision / posed.observations.precision)
        return float(self._coordinates(e)[1]) - self._excess(logs)[0] ** 2 / 2

    def slopes(self, e: Floats, fit: Gaussian, sigma: float) -> tuple[Floats, Floats]:
        """Give the log posterior's slopes in any arctanh ρ and in e, at which a fit is posed."""
        rows = fit.marginal.observations
        in_angle, in_weights = self._row_slopes(fit, sigma)
        shares = self.noise.observations.precision / rows.precision / rows.n
        excess, lowest = self._excess(logs := np.log(shares * rows.n))
        in_weights -= excess * lowest * (1 - logs + lowest @ logs)
        in_logs = in_weights.sum() * shares - in_weights
        pull = (in_logs @ self._noise_design) @ self._transform

        def expanded(e: Floats) -> complex:
            values, prior = self._coordinates(e)
            return complex(pull @ values + prior)

        # A complex step differentiates in each log λ. The coordinates are linear in the rest.
        count = len(self._fitted.gaussian.solved.lam)
        in_lam = [expanded(e + 1e-30j * axis).imag / 1e-30 for axis in np.eye(count, len(e))]
        centre, sd, wide = self._standardisation(e[:count])
        in_noise = np.append(in_lam, sd * (pull - (centre + sd * e[count:]) / wide**2))
        return in_angle, in_noise

    def _row_slopes(self, fit: Gaussian, sigma: float) -> tuple[Floats, Floats]:
        """The log likelihood's slopes in any arctanh ρ, and in each row's log weight."""
        rows = fit.marginal.observations
        errors = (rows.y - self._rows @ fit.mean) / sigma
        covariance, design = fit.covariance, self._rows
        if rows.series is None:
            return np.zeros(0), (1 - rows.precision * (errors**2 + covariance.variance(design))) / 2

        # R⁻¹ is banded and symmetric, so only the products of each error with those just before it
        # matter. Each of those stands for two entries.
        lags = rows.whitening.width - 1
        earlier = rows.inverse.index[lags:]
        pairs = design[np.tile(earlier[0], lags + 1)], design[earlier.ravel()]
        products = errors * errors[earlier] + between(covariance, *pairs).reshape(earlier.shape)
        products[1:] *= 2

        def misfit(angle: float) -> float:
            """The expected misfit of all the rows."""
            own = replace(rows, rho=float(np.tanh(angle)))
            return float(np.vdot(own.inverse.value[lags:], products) + own.logdet)

        below, above = (misfit(np.arctanh(rows.rho) + step) for step in (-STEP, STEP))
        halves = rows.inverse.value[lags:] * products / 2
        shares = halves.sum(axis=0) + np.bincount(earlier.ravel(), halves.ravel(), rows.n)
        return np.array([(below - above) / (4 * STEP)]), (1 - shares) / 2

    def _coordinates(self, e: Any) -> tuple[Any, Any]:
        """Give the noise curve's coordinates, and the log density of e."""
        log_lam, errors = np.split(e, [len(self._centre)])
        centre, sd, wide = self._standardisation(log_lam)
        values, z = centre + sd * errors, (log_lam - self._centre) / LAM_WIDTH
        prior = np.sum(np.log(sd / wide) - (values / wide) ** 2 / 2)
        return values, prior - 2 * np.log(np.cosh(z / 2)).sum()

    def _standardisation(self, log_lam: Any) -> list[Any]:
        fitted = self._fitted
        return [own[1:] for own in standardisation(fitted, fitted.estimate.sigma, log_lam, np)]

    @property
    def _fitted(self) -> BasisSolution:
        assert self.noise.curve is not None
        assert self.noise.curve.solution is not None
        return self.noise.curve.solution

    @cached_property
    def _centre(self) -> Floats:
        return noise_lam(self._fitted)[0]

    @cached_property
    def _transform(self) -> Floats:
        return np.asarray(self._fitted.marginal.coordinates.transform)[:, 1:]

    @cached_property
    def _noise_rows(self) -> Rows:
        return self._fitted.marginal.model.rows(self._fitted.marginal.observations.frame)

    @cached_property
    def _noise_design(self) -> Any:
        return self._noise_rows.sparse()

    @cached_property
    def _rows(self) -> Rows:
        return self.marginal.model.rows(self.noise.observations.frame)
