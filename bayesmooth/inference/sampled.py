"""A model's full posterior, held as draws."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.estimate import Estimate, Variances, prior_variance
from bayesmooth.inference.mixture import Mixture
from bayesmooth.inference.noise.sites import given_of, new_readings, offset_of
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.solution import Solution
from bayesmooth.inputs.errors import InputError
from bayesmooth.likelihoods.family import Family
from bayesmooth.likelihoods.readings import Readings
from bayesmooth.model.frame import Frame
from bayesmooth.numerics.arrays import Floats, Ints, lower_root
from bayesmooth.solvers.covariance import Covariance


@dataclass(frozen=True)
class SampledSolution:
    """Each array has one row a draw, chain after chain."""

    base: BasisSolution  # the REML fit
    chains: int
    coefficients: Floats
    sigma: Floats
    lam: Floats  # (draws, curves)
    factors: tuple[Floats, ...]  # (draws, q, q): roots of each random term's covariance
    edf: Floats  # (draws, curves + random terms), of the penalised coefficients
    statistics: dict[str, Floats]  # the sampler's own
    diagnostics: dict[str, float]
    extra: dict[str, Floats]  # ρ, ν, length scales, "dispersions", and the "noise" curve's θ
    prior: Floats | None = None  # draws of the parameters from their prior, on unbounded scales
    given: tuple[str, ...] = ()  # the names of those whose priors were the user's

    @cached_property
    def estimate(self) -> Estimate:
        """Posterior means; for λ, whose mean may be infinite, the median."""
        base, curves, edf = self.base.estimate, self.lam.shape[1], self.edf.mean(axis=0)
        sigma, layout = float(self.sigma.mean()), self.base.marginal.layout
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
        return np.asarray(self.base.marginal.scale.nullity + self.edf.sum(axis=1))

    @property
    def covariance(self) -> Covariance:
        """The REML fit's."""
        return self.base.covariance

    def posterior(self, *, conditional: bool) -> Mixture:
        """The draws; or, if ``conditional``, the REML fit's covariance about their mean."""
        if not conditional:
            return self._mixture
        held = replace(self.base.estimate, coefficients=self.estimate.coefficients)
        return held.conditional(self.covariance)

    def variances(self) -> Variances:
        """The draws of σ², of each random term's covariance, and of any ρ or ν."""
        others = {name: draws for name, draws in self.extra.items() if name in ("nu", "rho")}
        return Variances(self.sigma**2, self.factors, others, posterior=True)

    def held(self, observations: Observations) -> Solution:
        """Refuse: there is no one smoother matrix."""
        raise InputError(
            "A posterior mean averages over λ, so it is not linear in y. Use the fit that you "
            "called sample() on."
        )

    def profile(self, curve: int) -> dict[str, Floats]:
        """The REML fit's criteria along one λ."""
        return self.base.profile(curve)

    def retuned(self, lam: float, curve: int) -> Solution:
        """The REML fit with another λ for one curve."""
        return self.base.retuned(lam, curve)

    def dense(self, knots: int | None = None) -> BasisSolution:
        """The REML fit."""
        return self.base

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
        """The log density of some rows under some draws; with AR(1) noise, given those before."""
        given = noise.observations
        if noise.family is not None:
            family, mu = self._family(noise, draws), self._curve(given.frame[rows], draws)
            eta = mu + offset_of(given.frame[rows])
            return family.log_density(given_of(given.take(rows)), family.mean(eta))

        own = rows if given.series is None else np.arange(given.n)
        scale = self._scale(noise, draws, own)
        errors = (given.y[own] - self._curve(given.frame[own], draws)) / scale
        if given.series is not None:
            for i, rho in enumerate(self.extra["rho"][draws].tolist()):
                whitening = given.series.whitening(rho)
                errors[i], scale[i] = whitening @ errors[i], scale[i] / whitening.value[0]
            errors, scale = errors[:, rows], scale[:, rows]
        nu = self.extra["nu"][draws, None] if "nu" in self.extra else np.inf
        return np.asarray(noise.likelihood.log_density(errors, nu) - np.log(scale))

    def readings(self, noise: Noise, draws: Ints, rows: Ints) -> Floats:
        """New readings at some rows, under each of some draws. A draw always gives the same set."""
        given, found = noise.observations, []
        curves, every = self._curve(given.frame, draws), np.arange(given.n)
        scales = curves if noise.family else self._scale(noise, draws, every)
        for draw, curve, scale in zip(draws.tolist(), curves, scales, strict=True):
            rng = np.random.default_rng([len(self.sigma), draw])
            if noise.family is not None:
                family, eta = self._family(noise, draw), curve + offset_of(given.frame)
                found.append(new_readings(family, given_of(given), eta[None], rng, given, every)[0])
                continue
            likelihood = noise.likelihood
            if "nu" in self.extra:
                likelihood = replace(likelihood, nu=float(self.extra["nu"][draw]))
            errors = Readings(np.ones(given.n), likelihood).draws(1, rng)
            if given.series is not None:
                errors = given.series.coloured(errors, self.extra["rho"][draw])
            found.append(curve + scale * errors[0])
        return np.array(found)[:, rows]

    def _curve(self, frame: Frame, draws: Ints) -> Floats:
        return np.transpose(self.base.estimate.model.rows(frame) @ self.coefficients[draws].T)

    def _family(self, noise: Noise, draws: Ints | int) -> Family:
        """The family under one draw; or under several, each along the first axis."""
        assert noise.family is not None
        if not noise.family.free:
            return noise.family
        free = self.extra["dispersions"][draws].T
        return replace(noise.family, free=tuple(free[..., None] if np.ndim(draws) else free))

    def _scale(self, noise: Noise, draws: Ints, rows: Ints) -> Floats:
        scale = self.sigma[draws, None] / np.sqrt(noise.observations.precision[rows])
        if noise.curve is None:
            return np.asarray(scale)
        logs = noise.curve.model.rows(noise.observations.frame[rows]) @ self.extra["noise"][draws].T
        return np.asarray(scale * np.exp(logs.T / 2))

    @cached_property
    def _second_moments(self) -> tuple[Floats, ...]:
        return tuple(lower_root(np.hstack(list(f)) / np.sqrt(len(f))) for f in self.factors)

    @cached_property
    def _mixture(self) -> Mixture:
        noise = float(np.mean(self.sigma**2))
        # The λ and Λ that give the posterior means of the variances that they stand for.
        lam = prior_variance(noise, prior_variance(self.sigma[:, None] ** 2, self.lam).mean(axis=0))
        factors = [root / np.sqrt(noise) for root in self._second_moments]
        return Mixture.of_draws(self.coefficients, noise, lam, factors)
