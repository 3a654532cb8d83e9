"""The Gaussian that stands for each reading of a family: a working response and its weight."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from bayesmooth.inference.observations import Observations, Rowwise
from bayesmooth.likelihoods.family import Family, Given
from bayesmooth.likelihoods.links import LINKS
from bayesmooth.likelihoods.predictive import Predictive
from bayesmooth.model.frame import Frame
from bayesmooth.model.model import Model
from bayesmooth.model.per_row import CURVES, OFFSET, SIDE, TRIALS
from bayesmooth.numerics.arrays import Floats, Ints, chunks
from bayesmooth.numerics.quadrature import normal_rule, normalised
from bayesmooth.numerics.threads import in_parallel
from bayesmooth.solvers.covariance import Covariance

NODES, WEIGHTS = normal_rule(13)
PIECE = 2**14  # rows at once, so that the arrays in between stay in the cache


def given_of(rows: Observations, part: slice = slice(None)) -> Given:
    """Gather some readings with their weights, trials and censoring."""
    own = {"weights": rows.weights, "trials": rows.frame.values.get(TRIALS)}
    own |= zip(("side", "scale", "skew"), map(rows.frame.values.get, (SIDE, *CURVES)), strict=True)
    return Given(rows.y[part], **{n: v[part] for n, v in own.items() if v is not None})


def offset_of(frame: Frame) -> Floats | float:
    """What is added to each row's η."""
    return frame.values.get(OFFSET, 0.0)  # type: ignore[no-any-return]


def less_offset(rows: Observations) -> Observations:
    """Take any offset from y, for noise that is added to the curve."""
    return replace(rows, y=rows.y - offset_of(rows.frame))


def new_readings(
    family: Family,
    given: Given,
    eta: Floats,
    rng: np.random.Generator,
    rows: Observations | None,
    used: Ints | None,
) -> Floats:
    """Draw a set of readings for each row of η.

    Those at the places ``used`` have any correlation of these ``rows``, through a Gaussian copula.
    """
    if rows is None or rows.series is None:
        return family.draws(given, family.mean(eta), rng)
    scores = rng.standard_normal(eta.shape)
    scores[:, used] = rows.series.coloured(scores[:, used], rows.rho)
    pairs = zip(eta, ndtr(scores.clip(-7, 7)), strict=True)
    return np.array([Predictive(family, given, own, 0 * own).quantile(p) for own, p in pairs])


@dataclass(frozen=True)
class Pilot:
    """The fit about which the likelihood is expanded."""

    model: Model
    coefficients: Floats
    covariance: Covariance | None = None  # if the doubt about η matters
    scale: float = 1.0  # of that covariance

    def beyond(self, other: Pilot, frame: Frame) -> Floats:
        """How far its η is from another's, at some rows."""
        if self.model is other.model:
            return self.model.evaluate(frame, self.coefficients - other.coefficients)
        ours, theirs = (own.model.evaluate(frame, own.coefficients) for own in (self, other))
        return np.asarray(ours - theirs)

    def moments(self, rows: Observations) -> Floats:
        """Stack η, less any offset; its variance; and the variance of its part outside groups."""
        model, covariance = self.model, self.covariance
        if covariance is None:
            return model.evaluate(rows.frame, self.coefficients)[None]
        shared = {term.name for term in (*model.parametric, *model.smooths)}

        def own(part: slice) -> Floats:
            design = model.rows(frame := rows.frame[part])
            common = variance = self.scale * covariance.variance(design)
            if model.random:
                common = self.scale * covariance.variance(model.rows(frame, only=shared))
            return np.array([design @ self.coefficients, variance, common])

        return np.concatenate(list(in_parallel(own, chunks(rows.frame.n))), axis=1)


@dataclass(frozen=True)
class Sites:
    """Turns readings into working rows. Each method suits any rows.

    Their σ is known to be 1, unless they are correlated. Then it is estimated, or ρ would make up
    for any error in the dispersion.
    """

    family: Family
    moments: Rowwise  # of a ``Pilot``
    unit: float  # of η
    # Under separation, each row gains its leverage's worth of a made-up reading, half a success and
    # half a failure (Firth 1993), and this much more.
    made_up: float = 0.0
    strength: float = 1.0  # the share of all that which is added

    def newton(self, rows: Observations) -> Observations:
        """Take a step of Newton's method towards the mode."""
        return self._rows(rows, lambda given, eta, _: self.family.working(given, eta)[:2])

    def fisher(self, rows: Observations) -> Observations:
        """Take a step of Fisher scoring, whose weights do not depend on y."""
        return self._rows(rows, lambda given, eta, _: self.family.working(given, eta)[::2])

    def laplace(self, rows: Observations) -> Observations:
        """Give rows whose REML criterion has the slope of Laplace's approximation.

        That approximation's log-determinant depends on λ through the weights too. To first order,
        the effect is that of a score lower by the variance of η times half the weight's slope.
        Made-up readings add only their weight: they level a curve off, which is no sign of a bend.
        """

        def site(given: Given, eta: Floats, variance: Floats) -> tuple[Floats, Floats]:
            score, weights, _ = self.family.working(given, eta)
            variance = np.minimum(variance, self.unit**2)  # past which no first order holds
            return score - variance * self._slope(given, eta, 1) / 2, weights

        return self._rows(rows, site, pulled=False)

    def matched(self, rows: Observations) -> Observations:
        """Give the sites of expectation propagation (Minka 2001), found by quadrature.

        With its own reading in place of its site, each η keeps its posterior mean and variance. In
        a small group that posterior is far from normal, and Laplace's approximation is then poor.
        """

        def site(given: Given, eta: Floats, variance: Floats) -> tuple[Floats, Floats]:
            score, weights, expected = self.family.working(given, eta)
            sd = np.sqrt(variance) + 1e-6 / np.sqrt(expected + self.unit**-2)
            means = self.family.mean(eta + sd * NODES[:, None])
            logs = self.family.log_density(given, means).T + np.log(WEIGHTS)
            pull, precision = score * sd, weights * sd**2  # of the site, in units of sd
            for _ in range(3):
                shares = normalised(
                    logs - np.outer(pull, NODES) + np.outer(precision, NODES**2 / 2)
                )
                mean = shares @ NODES
                spread = np.maximum(shares @ NODES**2 - mean**2, 0.25)
                pull, precision = pull + mean / spread, precision + 1 / spread - 1
            return pull / sd, np.maximum(precision / sd**2, expected / 100)

        if not self.made_up:
            return self._rows(rows, site)
        # Under separation the other terms are held at their mode, since their doubt is one-sided.
        eta, variance, common = self.moments(rows)
        own = np.array([eta, np.maximum(variance - common, 0.0), common])
        return replace(self, moments=lambda _: own)._rows(rows, site)  # noqa: SLF001

    def misfits(self, trials: list[Family], rows: Observations) -> list[Floats]:
        """Give the part of Laplace's criterion that depends on the dispersions, at several."""

        def own(given: Given, eta: Floats, moments: Floats) -> Floats:
            found = []
            for family in trials:
                found.append(-2 * family.log_density(given, family.mean(eta)).sum())
                found[-1] += moments[1] @ family.working(given, eta)[1] if len(moments) > 1 else 0.0
            return np.array(found)

        return [np.sum(self._each(rows, own), axis=0)]

    def pearson(self, rows: Observations) -> list[Floats]:
        """Give the two sums behind Fletcher's (2012) estimate of the dispersion."""

        def own(given: Given, eta: Floats, _: Floats) -> Floats:
            variance, growth = self.family.variance(mu := self.family.mean(eta))
            errors = given.y - mu
            return np.array([np.sum(given.weights * errors**2 / variance), errors @ growth])

        return [np.sum(self._each(rows, own), axis=0)]

    def _slope(self, given: Given, eta: Floats, which: int) -> Floats:
        """The slope in η of the observed or the expected information."""
        step = 1e-4 * self.unit
        above, below = self.family.working(given, eta + np.array([[step], [-step]]))[which]
        return np.asarray((above - below) / (2 * step))

    def _rows(
        self,
        rows: Observations,
        site: Callable[[Given, Floats, Floats], tuple[Floats, ...]],
        *,
        pulled: bool = True,
    ) -> Observations:
        def own(given: Given, eta: Floats, moments: Floats) -> Floats:
            score, weights = site(given, eta, moments[min(1, len(moments) - 1)])
            if self.made_up:
                expected = self.family.working(given, eta)[2]
                added = self.strength * (np.minimum(moments[2] * expected, 1.0) + self.made_up)
                pull = added * self._slope(given, eta, 2) / expected / 2
                score, weights = score + pull * pulled, weights * (1 + added) + np.abs(pull) / 10
            return np.array([moments[0] + score / weights, weights])

        response, weights = np.concatenate(self._each(rows, own), axis=1)
        return Observations(rows.frame, response, weights, not rows.series, rows.series, rows.rho)

    def _each(
        self, rows: Observations, work: Callable[[Given, Floats, Floats], Floats]
    ) -> list[Floats]:
        moments, offset = self.moments(rows), rows.frame.values.get(OFFSET)

        def own(part: slice) -> Floats:
            eta = moments[0, part] if offset is None else moments[0, part] + offset[part]
            return work(given_of(rows, part), eta, moments[:, part])

        return list(in_parallel(own, chunks(rows.frame.n, PIECE)))


def first_sites(family: Family, rows: Observations, unit: float) -> Observations:
    """Expand each reading about a mean that lies between it and the mean of all."""
    total, count = rows.total(_totals)[0]
    link = LINKS[family.link]
    ends = link.inverse(np.clip(link.limits, -1e300, 1e300))
    low, high = max(family.support[0], ends[0]), min(family.support[1], ends[1])
    middle = total / count
    if not low < middle < high:  # there are no events at all
        middle = float(np.clip(middle, low + 0.5 / count, high - 0.5 / count))
    start = partial(_start, family, middle, (low + middle) / 2 if low > -1e299 else low, high)
    sites = Sites(family, start, unit)
    return rows.mapped(lambda own: replace(sites.fisher(own), known=not family.dispersions))


def _totals(rows: Observations) -> list[Floats]:
    trials = np.broadcast_to(given_of(rows).trials, rows.frame.n)
    return [np.array([rows.y.sum(), trials.sum()])]


def _start(family: Family, middle: float, low: float, high: float, rows: Observations) -> Floats:
    given = given_of(rows)
    mu = np.clip((given.y + middle) / (given.trials + 1), low / 100 if low > 0 else low, high)
    mu = np.minimum(mu, high - (high - middle) / 1e3) if high < 1e50 else mu
    return np.asarray(LINKS[family.link].forward(mu) - offset_of(rows.frame))[None]
