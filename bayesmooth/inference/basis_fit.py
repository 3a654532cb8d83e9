"""The fit of a model from the cross-products of its columns, with or without groups."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayesmooth.bases.forms import Form
from bayesmooth.inference.estimate import Estimate, Variances, criterion_of
from bayesmooth.inference.importance import Joint
from bayesmooth.inference.integrate import Integral
from bayesmooth.inference.marginal import Gaussian, Marginal
from bayesmooth.inference.mixture import Mixture
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.optimise import at_stated_df, optimise
from bayesmooth.inference.parameters import Parameters
from bayesmooth.inference.path import Path
from bayesmooth.inference.shapes import posed_at, shapes_of
from bayesmooth.inference.significance import likelihood_ratio, shared_with_textbook
from bayesmooth.inference.validation import Criteria, by_validation
from bayesmooth.model.model import Model
from bayesmooth.model.surface import Surface
from bayesmooth.numerics.arrays import Floats, lower_root
from bayesmooth.numerics.progress import advance
from bayesmooth.numerics.search import Record, by_differences, downhill, newton, scan
from bayesmooth.solvers.covariance import Root

# Past the last of these arctanh ρ the criterion is nearly flat, so a search tries the others too.
FLAT = (0.6, 1.2, 1.8)
STEP = 0.01  # of the differences in a joint search
GAIN = 1e-4  # in −2 log evidence for each row, below which that search takes its last step
LEFT = 0.1  # the share of the error contrasts that REML must leave to the noise to estimate σ


def fit_marginal(marginal: Marginal, start: Gaussian | None = None) -> BasisSolution:
    """Choose the variances by REML, with any length scale and ρ held.

    REML can take σ to be zero and pass through every reading. The estimate is then the mode of the
    posterior that the bands integrate over, except in the textbook model of one curve.
    """
    found = BasisSolution(*optimise(marginal, start))
    fit, scale = found.gaussian, marginal.scale
    formed = any(smooth.candidates is not None for smooth in marginal.model.smooths)
    textbook = len(fit.solved.lam) < 2 and not marginal.patterns and not formed
    if textbook or scale.known or scale.n - fit.edf >= LEFT * scale.dof:
        return found
    model = marginal.model  # a stated df is set aside, since it has forced its λ towards zero too
    for term, smooth in enumerate(model.smooths):
        model = model.with_smooth(term, options=smooth.options.changed(df=None))
    freed = replace(fit, marginal=replace(marginal, model=model))
    parameters = Parameters.of(freed, found.estimate.sigma, marginal.observations)
    joint = Joint(freed.marginal.unfolded(), parameters, start=0 * parameters.start)
    _, factors, log_lam, _ = parameters.values(joint.standard(joint.mode))
    return replace(found, gaussian=at_stated_df(marginal.given(factors, np.exp(log_lam))))


def fit_shapes(marginal: Marginal, start: Gaussian | None, *, afresh: bool) -> BasisSolution:
    """Choose each length scale and ρ as well: over its whole range, or near where it stands."""
    shapes, latest = shapes_of(marginal), start
    if not shapes:
        return fit_marginal(marginal, start)
    point = np.array([shape.parameter.start for shape in shapes])

    def at(values: Floats) -> BasisSolution:
        nonlocal latest
        latest = (found := fit_marginal(posed_at(marginal, values.tolist()), latest)).gaussian
        advance()
        return found

    def scores(points: Floats) -> Floats:
        return np.array([at(values).estimate.evidence for values in points])

    def along(i: int, values: Floats) -> Floats:
        return scores(np.where(np.arange(len(point)) == i, values[:, None], point))

    low, high = np.transpose([shape.grid[[0, -1]] for shape in shapes])
    for i in reversed(range(len(shapes))) if afresh else ():
        criterion, grid = partial(along, i), shapes[i].grid
        point[i] = scan(criterion, grid, criterion(grid), refinements=2 * (len(shapes) == 1))[0]
    if not afresh and shapes[-1].parameter.name == "rho" and point[-1] > FLAT[-1]:
        places = np.append(FLAT[:-1], point[-1])
        point[-1] = places[along(len(point) - 1, places).argmin()]
    if len(shapes) > 1:  # they often lie along a ridge, which turns about would only creep up
        tolerance = GAIN * max(marginal.scale.n, 200)
        objective = by_differences(scores, len(shapes), STEP)
        point = newton(objective, point, low + STEP, high, tolerance)[0]  # no nugget is negative
    elif not afresh:
        point[0] = downhill(partial(along, 0), point[0], low[0], high[0])
    return at(point)


@dataclass(frozen=True)
class BasisSolution:
    """A model factored at its chosen parameters."""

    gaussian: Gaussian
    record: Record

    @property
    def marginal(self) -> Marginal:
        """The model as a function of its variances."""
        return self.gaussian.marginal

    @cached_property
    def estimate(self) -> Estimate:
        """The fit itself."""
        fit, marginal, solved = self.gaussian, self.marginal, self.gaussian.solved
        model, rows, coordinates = marginal.model, marginal.observations, marginal.coordinates
        pairs = zip(fit.factors, fit.sensitivities, strict=True)
        rss = solved.rss - sum(np.sum((part.scores @ factor) ** 2) for factor, part in pairs)
        lam = np.where(solved.lam >= coordinates.infinite, np.inf, solved.lam)
        for j, penalty in enumerate(model.penalties):
            if penalty.smooth.options.lam is not None:
                lam[j] = penalty.smooth.options.lam
        score, edf = fit.score, fit.edf
        return Estimate(
            model=model,
            observations=rows,
            coefficients=fit.mean,
            sigma=marginal.scale.sigma(max(rss, marginal.floor), edf),
            edf=edf,
            lam=lam,
            curve_edf=marginal.layout.free(len(lam)) + solved.edf,
            score=score,
            evidence=score + marginal.scale.constant + coordinates.logdet + rows.logdet,
            record=self.record,
            factors=fit.factors,
            group_edf=fit.group_edf,
        ).with_boundaries()

    @property
    def covariance(self) -> Root:
        """The covariance of the coefficients at the estimates, over σ²."""
        return self.gaussian.covariance

    def posterior(self, *, conditional: bool) -> Mixture:
        """The coefficients' posterior, with or without the uncertainty of the parameters."""
        if conditional or criterion_of(self.marginal.model) != "reml":
            return self.estimate.conditional(self.covariance)
        return self._integral.mixture

    def variances(self) -> Variances:
        """Plausible values of σ², of each random term's covariance, and of any ρ."""
        if criterion_of(self.marginal.model) == "reml":
            return self._integral.variances()
        correlated = self.marginal.observations.series is not None
        return self.estimate.variances(self._integral.variances().others if correlated else {})

    def held(self, observations: Observations) -> BasisSolution:
        """The fit to other y or weights in the same rows, with the penalty held."""
        fit, marginal = self.gaussian, self.marginal.reweighted(observations)
        return replace(self, gaussian=marginal.given(fit.factors, fit.solved.lam))

    def described(self, model: Model) -> BasisSolution:
        """The same fit, with a model that has the same columns and priors."""
        return replace(
            self, gaussian=replace(self.gaussian, marginal=replace(self.marginal, model=model))
        )

    def validated(self, select: str) -> BasisSolution:
        """Choose λ afresh by ``"gcv"`` or ``"cv"``."""
        return BasisSolution(*by_validation(self.gaussian, select))

    def profile(self, curve: int) -> dict[str, Floats]:
        """The criteria and the degrees of freedom along one λ, with the other variances held."""
        fit, rows = self.gaussian, self.marginal.observations
        criteria = Criteria(fit, curve)
        path = Path(criteria.conditional.spectrum, self.marginal.scale)
        log_lam = path.overview()
        here = path.score(np.log(np.maximum(fit.solved.lam[[curve]], 1e-300)))
        table = {"lam": np.exp(log_lam), "reml": path.score(log_lam) - here + fit.score}
        if fit.factors:
            others = self.estimate.edf - fit.solved.edf[curve]
            return table | {"edf": path.solver.residual(log_lam)[1] + others}
        table |= {"edf": criteria.sums(log_lam)[1], "gcv": criteria.gcv(log_lam)}
        return table | ({"cv": criteria.cv(log_lam)} if rows.is_whole else {})

    def retuned(self, lam: float, curve: int) -> BasisSolution:
        """The same fit with another λ for one curve."""
        changed = self.gaussian.solved.lam.copy()
        changed[curve] = lam
        return replace(self, gaussian=self.gaussian.retuned(changed))

    def dense(self, knots: int | None = None) -> BasisSolution:
        """This fit."""
        return self

    def test(self, curve: int, *, whole: bool) -> tuple[float, float]:
        """Test that a curve is unpenalised in shape or, if ``whole``, that it is zero."""
        penalty = self.marginal.model.penalties[curve]
        if isinstance(penalty.smooth, Surface) and penalty.is_local:
            # A balance that the data chose would flatter the test.
            return self.textbook(penalty.term).test(curve, whole=whole)
        smooth, found = penalty.smooth, self._test(curve, whole=whole)
        if penalty.profile is None and (
            smooth.candidates is None or not any(smooth.candidates[0, [1, 4]])
        ):
            return found
        cost = smooth.cost if penalty.profile is None else penalty.profile.cost + 2 * np.log(100)
        plain = self.textbook(penalty.term).test(curve, whole=whole)
        return max(plain[0], found[0]), float(shared_with_textbook(plain[1], found[1], cost))

    def textbook(self, term: int) -> BasisSolution:
        """The fit with one smooth under its textbook prior, and the groups held."""
        if term not in self._textbooks:
            marginal, smooth = self.marginal, self.marginal.model.smooths[term]
            basis = smooth.basis if smooth.candidates is None else smooth.with_form(Form()).basis
            smooth = replace(smooth, basis=basis, candidates=None, profiles=())
            smooth = smooth.neutral() if isinstance(smooth, Surface) else smooth
            even = replace(marginal.model, random=()).replacing(term, smooth)
            self._textbooks[term] = fit_marginal(
                Marginal.of(even, marginal.observations, self.tested.reduced)
            )
        return self._textbooks[term]

    @cached_property
    def _textbooks(self) -> dict[int, BasisSolution]:
        return {}

    def _test(self, curve: int, *, whole: bool) -> tuple[float, float]:
        solved, marginal = self.tested.solved, self.marginal
        conditional, coordinates = solved.conditional(curve), marginal.coordinates
        tested = marginal.layout.of_curve(curve)[: None if whole else 0] @ coordinates.to_fixed
        # Those coefficients, and their covariance, given that the wiggles are zero.
        removal = tested @ conditional.response @ conditional.spectrum.vectors.T
        block = coordinates.blocks[curve]
        mean = tested @ solved.mean - removal @ solved.mean[block]
        root = tested @ solved.root - removal @ solved.root[block]
        explained = float(np.sum(np.linalg.lstsq(root, mean, rcond=None)[0] ** 2))
        found = likelihood_ratio(conditional.spectrum, marginal.scale, explained, len(tested))
        return float(found[0][0]), float(found[1][0])

    @cached_property
    def _integral(self) -> Integral:
        return Integral(self.gaussian, self.estimate.sigma)

    @cached_property
    def tested(self) -> Gaussian:
        """Tests take the groups' covariances at their posterior means, since REML's may be zero."""
        if not self.gaussian.factors:
            return self.gaussian
        mixture = self._integral.mixture
        sizes = np.sqrt(mixture.weights * mixture.noise / (mixture.weights @ mixture.noise))
        stacked = (np.hstack(list(sizes[:, None, None] * roots)) for roots in mixture.factors)
        factors = [lower_root(roots) for roots in stacked]
        return self.marginal.given(factors, self.gaussian.solved.lam)
