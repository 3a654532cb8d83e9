"""A model's full posterior, held as draws."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from bayesmooth.inference.dense import DenseSolution
from bayesmooth.inference.estimate import Alternative, Estimate, Spread, Variances, prior_variance
from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.noise.model import Noise
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.solution import Solution
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.solvers.covariance import Draws


@dataclass(frozen=True)
class SampledSolution:
    """Each array has one row a draw, chain after chain."""

    base: Solution  # the REML fit
    chains: int
    coefficients: Floats
    sigma: Floats
    lam: Floats  # (draws, curves)
    factors: tuple[Floats, ...]  # (draws, q, q): roots of each random term's covariance
    edf: Floats  # (draws, curves + random terms), of the penalised coefficients
    statistics: dict[str, Floats]  # the sampler's own
    diagnostics: dict[str, float]
    extra: dict[str, Floats]  # "rho", "nu", and the coefficients of the log variance, "noise"

    @cached_property
    def estimate(self) -> Estimate:
        """Posterior means; for λ, whose mean may be infinite, the median."""
        base, curves, edf = self.base.estimate, self.lam.shape[1], self.edf.mean(axis=0)
        sigma, layout = float(self.sigma.mean()), self.base.dense(exact=True).layout
        return replace(
            base,
            coefficients=self.coefficients.mean(axis=0),
            sigma=sigma,
            edf=float(self.total_edf.mean()),
            lam=np.median(self.lam, axis=0),
            curve_edf=layout.free(curves) + edf[:curves],
            group_edf=edf[curves:],
            factors=tuple(factor / sigma for factor in self._second_moments),
            record=replace(base.record, boundary=()),
        )

    @property
    def total_edf(self) -> Floats:
        """The whole model's degrees of freedom in each draw."""
        return np.asarray(self.base.dense(exact=True).scale.nullity + self.edf.sum(axis=1))

    def spread(self, *, conditional: bool) -> Spread:
        """The draws' own spread; if ``conditional``, the REML fit's with its variances held."""
        return self.base.spread(conditional=True) if conditional else self._spread

    def variances(self) -> Variances:
        """The draws of σ² and of each random term's covariance."""
        return Variances(self.sigma**2, self.factors, posterior=True)

    def held(self, observations: Observations) -> Solution:
        """Refuse: there is no one smoother matrix."""
        raise InputError(
            "A posterior mean averages over λ, so it is not linear in y. Use the fit that you "
            "called sample() on."
        )

    def averaged_over(self, alternatives: tuple[Alternative, ...]) -> SampledSolution:
        """The same draws."""
        return self

    def profile(self, curve: int) -> dict[str, Floats]:
        """The REML fit's criteria along one λ."""
        return self.base.profile(curve)

    def retuned(self, lam: float, curve: int) -> Solution:
        """The REML fit with another λ for one curve."""
        return self.base.retuned(lam, curve)

    def dense(self, *, exact: bool) -> DenseSolution:
        """The REML fit in dense form."""
        return self.base.dense(exact=exact)

    def marginal(self) -> tuple[Solution, Marginal]:
        """The REML fit, to sample again."""
        return self.base.marginal()

    def trouble(self) -> str:
        """Say what is wrong with the sampling, if anything is."""
        found, faults = self.diagnostics, []
        if found["divergences"]:
            faults.append(f"{found['divergences']:.0f} divergences (raise target_accept)")
        if found["r_hat"] > 1.01:
            faults.append(f"R-hat is {found['r_hat']:.3f} (raise draws and tune)")
        if found["ess"] < 400:
            faults.append(f"the effective sample size is {found['ess']:.0f} (raise draws)")
        return "The posterior may be unreliable: " + "; ".join(faults) + "." if faults else ""

    def log_density(self, noise: Noise, draws: Ints, rows: Ints) -> Floats:
        """The log density of some rows under some draws; with AR(1) noise, given the row before."""
        given, model = noise.observations, self.estimate.model

        def standardised(rows: Ints) -> tuple[Floats, Floats]:
            frame = given.frame[rows]
            scale = self.sigma[draws, None] / np.sqrt(given.precision[rows])
            if noise.curve is not None:
                scale = scale * np.exp(
                    (noise.curve.model.rows(frame) @ self.extra["noise"][draws].T).T / 2
                )
            return (
                given.y[rows] - (model.rows(frame) @ self.coefficients[draws].T).T
            ) / scale, scale

        errors, scale = standardised(rows)
        if given.series is not None:
            own = replace(given.series, gaps=given.series.gaps[rows])
            carried = np.array([own.correlation(rho) for rho in self.extra["rho"][draws]])
            fresh = np.sqrt(1 - carried**2)
            errors = (errors - carried * standardised(given.series.previous[rows])[0]) / fresh
            scale = scale * fresh
        if noise.tails is None:
            density = -(errors**2 + np.log(2 * np.pi)) / 2
        elif noise.tails.family == "laplace":
            density = -np.abs(errors) - np.log(2)
        else:
            nu = self.extra["nu"][draws, None]
            density = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(nu * np.pi) / 2
            density = density - (nu + 1) / 2 * np.log1p(errors**2 / nu)
        return np.asarray(density - np.log(scale))

    @cached_property
    def _second_moments(self) -> tuple[Floats, ...]:
        stacked = (
            f.transpose(0, 2, 1).reshape(-1, f.shape[1]) / np.sqrt(len(f)) for f in self.factors
        )
        return tuple(np.transpose(np.linalg.qr(each, mode="r")) for each in stacked)

    @cached_property
    def _spread(self) -> Spread:
        deviations = np.ascontiguousarray((self.coefficients - self.estimate.coefficients).T)
        prior = prior_variance(self.sigma[:, None] ** 2, self.lam).mean(axis=0)
        noise = float(np.mean(self.sigma**2))
        return Spread(
            Draws(deviations), noise, prior, np.inf, self._second_moments, len(self.sigma)
        )
