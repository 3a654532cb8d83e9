"""A penalised model as a smoother."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmooth.inference import residual_tests
from bayesmooth.inference.constraints import constrained_mode
from bayesmooth.inference.estimate import Estimate, criterion_of, residuals
from bayesmooth.inference.mixture import Mixture
from bayesmooth.inference.noise.groups_doubt import Widened
from bayesmooth.inference.noise.separation import released
from bayesmooth.inference.noise.sites import given_of
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.noise.vetting import vetted
from bayesmooth.inference.sampled import SampledSolution
from bayesmooth.inference.solution import Solution, leverages
from bayesmooth.inputs.errors import InputError
from bayesmooth.likelihoods.family import Family
from bayesmooth.likelihoods.quantile import Quantile
from bayesmooth.likelihoods.readings import Readings, leave_one_out
from bayesmooth.likelihoods.shash import Shash
from bayesmooth.model.frame import Frame
from bayesmooth.model.model import Model, Penalty
from bayesmooth.model.surface import Surface
from bayesmooth.numerics.arrays import Bools, Floats, Ints, chunks
from bayesmooth.numerics.rows import Rows
from bayesmooth.posterior import naming
from bayesmooth.posterior.bands import Curve
from bayesmooth.posterior.curve_tests import test_curves
from bayesmooth.posterior.mixtures import mixture_curve, shaped
from bayesmooth.posterior.operator import BasisOperator
from bayesmooth.posterior.query import Needs, Operator, Query
from bayesmooth.posterior.unobserved import Unobserved

CRITERIA = {"reml": "by REML", "gcv": "by GCV", "cv": "by leave-one-out CV", None: "fixed"}


@dataclass(frozen=True)
class Penalised:
    """Evaluates a solution at new rows."""

    solution: Solution
    errors: Noise

    @cached_property
    def estimate(self) -> Estimate:
        """The fit itself, held to any shapes."""
        free = self.solution.estimate
        if not self.is_shaped or self.sampled:
            return free
        mode = constrained_mode(
            free.model, free.coefficients / free.sigma, self.solution.covariance
        )
        return replace(free, coefficients=mode * free.sigma)

    @property
    def is_shaped(self) -> bool:
        """Whether any curve must have a shape."""
        return any(smooth.options.shapes for smooth in self.model.smooths)

    @property
    def model(self) -> Model:
        """The terms."""
        return self.solution.estimate.model

    @property
    def sampled(self) -> SampledSolution | None:
        """The draws, if this is a full posterior."""
        return self.solution if isinstance(self.solution, SampledSolution) else None

    @cached_property
    def family(self) -> Family | None:
        """The family of the readings; for a posterior, at its median dispersions."""
        family = self.errors.family
        if family is None or not self.sampled or not family.free:
            return family
        return replace(family, free=tuple(np.median(self.sampled.extra["dispersions"], axis=0)))

    @property
    def lam_scale(self) -> float:
        """The factor φ that turns the solver's λ into one that is weighed against the deviance."""
        return 1.0 if self.errors.family is None else self.errors.family.scale

    @property
    def method(self) -> str:
        """The name of the basis, or of each."""
        curved = any(term.is_curve for term in self.model.random)
        plain = "group curves" if curved else "linear"
        return " + ".join(dict.fromkeys(s.method for s in self.model.smooths)) or plain

    @property
    def interval(self) -> str:
        """The kind of interval that the bands are."""
        return "credible"

    @property
    def edf(self) -> float:
        """The effective degrees of freedom."""
        return self.estimate.edf

    @property
    def sigma(self) -> float:
        """The size of the noise."""
        if self.family is not None:
            return float(np.sqrt(self.family.scale))
        likelihood = self.errors.likelihood
        return likelihood.scale if likelihood.is_heavy and not self.sampled else self.estimate.sigma

    @property
    def smoothing(self) -> dict[str, Any]:
        """What was chosen, by option; a list, one entry a curve, where there are several."""
        each = [
            {"lam": None}  # which is listed first
            | penalty.smooth.options.given()
            | penalty.smooth.basis.settings
            | _lam_options(penalty, float(lam) * self.lam_scale)
            for penalty, lam in zip(self.model.penalties, self.estimate.lam, strict=True)
        ]
        if len(each) == 1:
            return each[0] | self._noise_options()
        names = dict.fromkeys(name for chosen in each for name in chosen)
        return {
            name: [chosen.get(name) for chosen in each] for name in names
        } | self._noise_options()

    @property
    def parts(self) -> tuple[Solution, Noise]:
        """What was fitted, for saving."""
        return self.solution, self.errors

    def _noise_options(self) -> dict[str, Any]:
        noise, options = self.errors, dict[str, Any]()
        if noise.likelihood.is_heavy:
            options["family"] = noise.likelihood.family
        if isinstance(noise.family, Quantile):
            options["quantile"] = noise.family.share
        elif noise.family is not None:
            options |= {"family": noise.family.name, "link": noise.family.link}
        if noise.curve is not None:
            options["noise"] = "varying"
        if (series := noise.observations.series) is not None:
            options["correlation"] = "ar1" if series.nugget is None else "ar1+nugget"
        return options

    def describe(self) -> dict[str, str]:
        """Lines for the summary."""
        lines = {}
        if self.errors.firth:
            lines["Separation"] = (
                "somewhere the readings set no limit to the curve, so a weak prior does"
            )
        if self.model.smooths:
            lines["Smoothing"] = f"lam {CRITERIA[criterion_of(self.model)]}"
        if self.errors.choice:
            lines["The data asked for"] = self.errors.choice
        if self.skewed is not None:
            lines["Noise"] = "skewed, so prediction bands take their shape from the residuals"
        if self.model.random:
            counts = {"/".join(term.path): term.groups for term in self.model.random}
            lines["Groups"] = ", ".join(f"{n:,} of {name}" for name, n in counts.items())
        if (drawn := self.sampled) is not None:
            found = drawn.diagnostics
            lines["Smoothing"] = (
                f"full posterior, {len(drawn.sigma):,} draws in {drawn.chains} chain"
                + "s" * (drawn.chains > 1)
            )
            lines["Sampler"] = (
                f"R-hat at most {found['r_hat']:.3f}, " * (drawn.chains > 1)
                + f"ESS at least {found['ess']:,.0f}, {found['divergences']:.0f} divergences"
            )
        curves, bounded = {p.name for p in self.model.penalties}, self.estimate.record.boundary
        if names := [f"the wiggle of {name}" if name in curves else name for name in bounded]:
            lines["No variation"] = ", ".join(names) + " (estimated at the boundary)"
        return lines

    def needs(self, term: str | None) -> Needs:
        """The columns that the whole curve, or one term, depends on."""
        return naming.needs(self.model, term)

    def rows(self, query: Query, points: slice | Ints = slice(None)) -> Rows:
        """The design whose product with the coefficients answers a query."""
        only = {term.name for term in naming.select(self.model, query.term)[0]}
        rows = self.model.rows(query.frame[points], query.derivative, only)
        if query.minus is None:
            return rows
        return rows - self.model.rows(query.minus[points], query.derivative, only)

    def predict(self, query: Query) -> Floats:
        """The estimate."""
        coefficients = self.estimate.coefficients
        return np.concatenate([self.rows(query, p) @ coefficients for p in chunks(query.frame.n)])

    def curve(self, query: Query, *, conditional: bool) -> Curve:
        """The estimate with its uncertainty."""
        mixture = self.mixture(conditional=conditional)
        terms = naming.select(self.model, query.term)[0]
        # A short query's design serves both the estimate and its errors.
        whole = self.rows(query) if query.frame.n <= 2000 else None

        def rows(points: slice | Ints) -> Rows:
            return self.rows(query, points) if whole is None else whole[points]

        def unobserved(points: slice | Ints) -> Unobserved:
            return Unobserved.of(self.model, terms, query.part(points), mixture)

        estimate = self.predict(query) if whole is None else whole @ self.estimate.coefficients
        return mixture_curve(mixture, estimate, rows, unobserved)

    def mixture(self, *, conditional: bool) -> Mixture:
        """The coefficients' posterior, with or without the uncertainty of the parameters."""
        if conditional not in self._mixtures:
            own = self.family is not None and not conditional and not self.sampled
            found = self._of_family() if own else self.solution.posterior(conditional=conditional)
            if self.family is not None and self.estimate.sigma < 1:
                # Correlated working rows have a σ, which long runs of zeros would draw below 1.
                found = replace(found, noise=found.noise / self.estimate.sigma**2)
            if (curve := self.errors.curve) and curve.solution and not (conditional or found.draws):
                # The noise at any x is known only from its share of the residuals (Satterthwaite).
                dof = (self.errors.observations.n - self.edf) / curve.solution.estimate.edf
                found = replace(found, dof=min(found.dof, max(dof, 4.0)))
            if self.is_shaped and not found.draws:
                found = shaped(found, self.solution.dense(), self.solution.estimate.coefficients)
            self._mixtures[conditional] = found
        return self._mixtures[conditional]

    @cached_property
    def _mixtures(self) -> dict[bool, Mixture]:
        return {}

    def _of_family(self) -> Mixture:
        """The posterior of a family's coefficients."""
        # Under separation the working rows hold only near the fitted λ, so no other is averaged in.
        mixture = self.solution.posterior(conditional=self.errors.firth)
        further, correlated = self.errors.further.solutions, self.errors.observations.series
        if self.errors.release is not None:
            mixture = released(mixture, self.errors.release)
        elif isinstance(self.family, Shash):  # whose median was fitted with its other curves held
            others = np.mean([own.estimate.edf for own in further])
            excess = self.family.entanglement(given_of(self.errors.observations)) - 1
            mixture = replace(
                mixture, noise=mixture.noise * (1 + excess * min(others / self.edf, 1))
            )
        elif len(mixture.weights) > 1 and not (self.model.random or further or correlated):
            mixture = vetted(mixture, self.solution.estimate, self.errors)
        if (doubt := self.errors.doubt) is not None:
            mixture = replace(mixture, parts=[Widened(part, doubt) for part in mixture.parts])
        dof = max(self.errors.observations.n - self.edf, 3.0)  # a dispersion is uncertain, as σ is
        return replace(mixture, dof=dof) if self.family and self.family.free else mixture

    def extrapolated(self, query: Query) -> Bools:
        """Mark the rows that lie beyond the data."""
        frames: list[Frame] = [query.frame] + ([] if query.minus is None else [query.minus])
        marks = [
            t.extrapolated(f)
            for t in naming.select(self.model, query.term)[0]
            if t.columns
            for f in frames
        ]
        return np.logical_or.reduce([np.zeros(query.frame.n, dtype=bool), *marks])  # type: ignore[no-any-return]

    def noise(self, query: Query, *, conditional: bool) -> Readings:
        """The noise of a new reading of weight 1."""
        likelihood = self.errors.likelihood
        logs, se = self.relative_noise(query.frame)
        relative = np.exp(logs + (0.0 if conditional else np.minimum(se, 1.5) ** 2 / 2))
        if not likelihood.is_heavy:
            variance = self.solution.posterior(conditional=conditional).noise_variance
            return Readings(variance * relative, skewed=None if conditional else self.skewed)
        if self.sampled and "nu" in self.sampled.extra:
            likelihood = replace(likelihood, nu=float(np.median(self.sampled.extra["nu"])))
        return Readings(self.sigma**2 * relative, likelihood)

    @cached_property
    def skewed(self) -> Floats | None:
        """Quantiles of an automatic fit's standardised residuals, if they are clearly skewed."""
        if not self.errors.choice or self.errors.likelihood.is_heavy or self.family:
            return None
        standard = residual_tests.standard_sample(self.reference().solution, whitened=False)[1]
        if not residual_tests.is_skewed(standard):
            return None
        shares = (np.arange(count := min(len(standard), 400)) + 0.5) / count
        return np.asarray(np.quantile(standard / standard.std(), shares, method="weibull"))

    def relative_noise(self, frame: Frame) -> tuple[Floats, Floats]:
        """The log of the noise's variance over σ², and its standard error."""
        curve = self.errors.curve
        if curve is None:
            return np.zeros(frame.n), np.zeros(frame.n)
        if not self.sampled:
            return curve.at(frame)
        rows, draws = curve.model.rows(curve.clipped(frame)), self.sampled.extra["noise"]
        centre = draws.mean(axis=0)
        return rows @ centre, np.sqrt(rows.squared_norms((draws - centre).T) / len(draws))

    def left_out(self) -> tuple[Floats, Floats] | None:
        """Each row's leave-one-out error and its log density; for a posterior, its REML fit's."""
        if self.sampled:
            return self.reference().left_out()
        if (
            not self.errors.is_plain
            or self.is_shaped
            or any(smooth.profiles for smooth in self.model.smooths)
        ):
            return None
        leverage = leverages(self.model, self.solution.covariance, self.estimate.observations)
        noise = self.sigma**2 / self.estimate.observations.precision
        others = noise * leverage / np.maximum(1 - leverage, 1e-9)
        return leave_one_out(residuals(self.estimate), leverage, noise, others)

    def trouble(self) -> str:
        """What went wrong in the search or the sampling, if anything."""
        if self.sampled:
            return self.sampled.trouble()
        if self.estimate.record.converged and self.errors.converged:
            return ""
        return (
            "The search did not converge: lower k, drop a term or a noise option, or make groups "
            "that dwarf the noise a factor, C(g)."
        )

    def test(self, term: str | None, *, linear: bool) -> tuple[float, float, str]:
        """A statistic, its p-value and the name of the test."""
        return *test_curves(
            self.reference().solution, term, linear=linear
        ), "likelihood ratio, simulated null"

    def reference(self) -> Penalised:
        """This model, by REML."""
        return replace(self, solution=self.sampled.base) if self.sampled else self

    def transform(self) -> dict[str, Floats]:
        """Refuse: there is none."""
        raise InputError("transform is for 'wavelet' and 'react'. Here, see linear.spectrum().")

    def profile(self, term: str | None) -> dict[str, Floats]:
        """The criteria and the degrees of freedom against one curve's λ."""
        table = self.solution.profile(naming.curve_index(self.model, term))
        table["lam"] = table["lam"] * self.lam_scale
        return {n: table[n] for n in ("lam", "edf", criterion_of(self.model) or "reml")} | table

    def retuned(self, value: float, term: str | None) -> Penalised:
        """The same fit with another λ for one curve."""
        return replace(
            self,
            solution=self.solution.retuned(
                value / self.lam_scale, naming.curve_index(self.model, term)
            ),
        )

    def operator(self) -> Operator:
        """The fit as a linear map of y."""
        solution, weights = self.unconstrained("linear"), self.errors.weights
        if self.sampled or self.errors.likelihood.is_heavy:  # a posterior refuses, and says why
            solution = solution.held(replace(self.errors.observations, weights=weights))
        return BasisOperator(solution, self.rows)

    def unconstrained(self, member: str) -> Solution:
        """The solution, for a member that has no meaning under a shape."""
        if self.is_shaped:
            raise InputError(f"A curve with a shape is not linear in y, so it has no {member}.")
        return self.solution

    def penalised(self, member: str) -> Penalised:
        """This model."""
        return self


def _lam_options(penalty: Penalty, lam: float) -> dict[str, Any]:
    smooth = penalty.smooth
    return smooth.chosen(penalty.cell, lam) if isinstance(smooth, Surface) else {"lam": lam}
