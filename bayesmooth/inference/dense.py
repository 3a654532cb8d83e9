"""The fit of a model from the cross-products of all its columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmooth.inference.averaging import averaged
from bayesmooth.inference.estimate import (
    Alternative,
    Estimate,
    Spread,
    Variances,
    criterion_of,
    prior_variance,
)
from bayesmooth.inference.layout import Layout
from bayesmooth.inference.marginal import DenseMarginal, local_penalties
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.path import Path, Scale
from bayesmooth.inference.search import Record
from bayesmooth.inference.selection import by_reml, score
from bayesmooth.inference.significance import likelihood_ratio
from bayesmooth.inference.validation import Along, by_validation
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.arrow import Matrix
from bayesmooth.solvers.cell_covariance import CellRoot, mixed
from bayesmooth.solvers.covariance import Root
from bayesmooth.solvers.dense import Problem, Solved
from bayesmooth.solvers.products import Reduced


def fit_dense(model: Model, observations: Observations, reduced: Reduced) -> DenseSolution:
    """Choose each λ by REML, unless the options fix it."""
    layout, scale, problem = _posed(model, observations, reduced)
    solved, record = by_reml(problem, scale, model.penalties)
    return DenseSolution(model, observations, reduced, layout, scale, solved, record)


def dense_at(
    model: Model, observations: Observations, reduced: Reduced, lam: Floats, record: Record
) -> DenseSolution:
    """Factor the model at these λ."""
    layout, scale, problem = _posed(model, observations, reduced)
    solved = problem.solve(np.minimum(lam, problem.coordinates.infinite))
    return DenseSolution(model, observations, reduced, layout, scale, solved, record)


def _posed(
    model: Model, observations: Observations, reduced: Reduced
) -> tuple[Layout, Scale, Problem]:
    layout = Layout.of(model, reduced)
    scale = Scale(observations.n, len(layout.labels), observations.known)
    return layout, scale, Problem.of(reduced, layout.fixed, layout.wiggles)


@dataclass(frozen=True)
class DenseSolution:
    """A dense model, factored at its chosen λ."""

    model: Model
    observations: Observations
    reduced: Reduced
    layout: Layout
    scale: Scale
    solved: Solved
    record: Record
    alternatives: tuple[Alternative, ...] = ()  # other length scales or correlations

    @cached_property
    def estimate(self) -> Estimate:
        """The fit itself."""
        solved, coordinates = self.solved, self.solved.problem.coordinates
        coefficients = coordinates.transform @ solved.mean
        coefficients[:1] += self.observations.offset(self.model)
        edf = self.scale.nullity + float(solved.edf.sum())
        lam = np.where(solved.lam >= coordinates.infinite, np.inf, solved.lam)
        for j, penalty in enumerate(self.model.penalties):
            if penalty.smooth.options.lam is not None:
                lam[j] = penalty.smooth.options.lam
        return Estimate(
            model=self.model,
            observations=self.observations,
            coefficients=coefficients,
            sigma=self.scale.sigma(solved.rss, edf),
            edf=edf,
            lam=lam,
            curve_edf=self.layout.free(len(lam)) + solved.edf,
            score=score(solved, self.scale),
            evidence=score(solved, self.scale)
            + self.scale.constant
            + coordinates.logdet
            + self.observations.logdet,
            record=self.record,
        ).with_boundaries()

    def validated(self, select: str) -> DenseSolution:
        """Choose λ afresh by ``"gcv"`` or ``"cv"``."""
        found = by_validation(self.solved, select, self.scale, self.model, self.observations)
        return replace(self, solved=found[0], record=found[1])

    def spread(self, *, conditional: bool) -> Spread:
        """Its uncertainty, with or without that of λ and σ."""
        held = conditional or criterion_of(self.model) != "reml"
        return self._conditional if held else self._averaged

    def variances(self) -> Variances:
        """Plausible values of σ², from each alternative model by its probability."""
        pairs = self._alternative_fits or [(1.0, self)]
        return Variances(
            np.concatenate([Variances.of_noise(fit.estimate, p).noise for p, fit in pairs])
        )

    def held(self, observations: Observations) -> DenseSolution:
        """The fit to other y or weights in the same rows, with the penalty held."""
        reduced = observations.reduce(self.model)
        solved = Problem.within(self.solved.problem.coordinates, reduced).solve(self.solved.lam)
        return replace(self, observations=observations, reduced=reduced, solved=solved)

    def averaged_over(self, alternatives: tuple[Alternative, ...]) -> DenseSolution:
        """The same fit, with bands that allow for alternative models."""
        return replace(self, alternatives=alternatives)

    def profile(self, curve: int) -> dict[str, Floats]:
        """The criteria and the degrees of freedom along one λ."""
        along = Along(self.solved, curve, self.scale, self.model, self.observations)
        path = Path(along.conditional.spectrum, self.scale)
        log_lam = path.overview()
        here = path.score(np.log(np.maximum(self.solved.lam[[curve]], 1e-300)))
        return {
            "lam": np.exp(log_lam),
            "edf": along.sums(log_lam)[1],
            "reml": path.score(log_lam) - here + self.estimate.score,
            "gcv": along.gcv(log_lam),
        } | ({} if self.observations.n > self.observations.frame.n else {"cv": along.cv(log_lam)})

    def retuned(self, lam: float, curve: int) -> DenseSolution:
        """The same fit with another λ for one curve."""
        changed = np.where(np.arange(len(self.solved.lam)) == curve, lam, self.solved.lam)
        return replace(self, solved=self.solved.problem.solve(changed))

    def dense(self, *, exact: bool) -> DenseSolution:
        """The same fit in dense form."""
        return self

    def marginal(self) -> tuple[DenseSolution, DenseMarginal]:
        """This fit, and its model with the coefficients integrated out."""
        return self, DenseMarginal(self.solved.problem.split(local_penalties(self.model)))

    def test(self, curve: int, *, whole: bool) -> tuple[float, float]:
        """Test that a curve is unpenalised in shape or, if ``whole``, that it is zero."""
        penalty = self.model.penalties[curve]
        if penalty.profile is not None:  # it was fitted to these data, and would flatter the test
            even = self.model.with_smooth(penalty.term, profiles=())
            return fit_dense(even, self.observations, self.reduced).test(curve, whole=whole)
        solved, conditional = self.solved, self.solved.conditional(curve)
        coordinates = solved.problem.coordinates
        tested = coordinates.to_fixed[(self.layout.owner == curve) & whole]
        # Those coefficients, and their covariance, given that the wiggles are zero.
        removal = tested @ conditional.response @ conditional.spectrum.vectors.T
        block = coordinates.blocks[curve]
        mean = tested @ solved.mean - removal @ solved.mean[block]
        root = tested @ solved.root - removal @ solved.root[block]
        explained = float(np.sum(np.linalg.lstsq(root, mean, rcond=None)[0] ** 2))
        statistic, p = likelihood_ratio(conditional.spectrum, self.scale, explained, len(tested))
        return float(statistic[0]), float(p[0])

    @cached_property
    def _conditional(self) -> Spread:
        sigma = self.estimate.sigma
        covariance = mixed(self._root, (), sigma)
        return Spread(covariance, sigma**2, prior_variance(sigma**2, self.estimate.lam))

    @cached_property
    def _averaged(self) -> Spread:
        covariance, noise, prior = self.moments()
        if self.alternatives:
            parts = []
            noise = 0.0
            for probability, alternative in self._alternative_fits:
                moments = alternative.moments()
                noise += probability * moments[1]
                shift = alternative.estimate.coefficients - self.estimate.coefficients
                parts.append(np.sqrt(probability) * np.column_stack([moments[0].dense, shift]))
            covariance = Root(np.transpose(np.linalg.qr(np.hstack(parts).T, mode="r")))
        return Spread(covariance, noise, prior, self.scale.student)

    @cached_property
    def _alternative_fits(self) -> list[tuple[float, DenseSolution]]:
        fits = []
        for probability, model, rho in self.alternatives:
            rows = replace(self.observations, rho=rho)
            reduced = self.reduced if rho == self.observations.rho else rows.reduce(model)
            fits.append((probability, fit_dense(model, rows, reduced)))
        return fits

    @property
    def _root(self) -> Matrix:
        return self.solved.problem.coordinates.transform @ self.solved.root

    def moments(self) -> tuple[Root | CellRoot, float, Floats]:
        """Average over each λ: the second moments about the estimate, σ², and each σ²/λ."""
        return averaged(self.solved, self._root, self.scale, self.model.penalties)
