"""Settle a model's family: as it was stated, or from the readings."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesmooth.baselines import BASELINES
from bayesmooth.inference.noise.irls import misfit
from bayesmooth.inference.noise.sites import given_of
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.pipeline import Fitted, evidence
from bayesmooth.inference.residual_tests import even_share
from bayesmooth.inference.solve import solve
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.likelihoods import ERRORS, FAMILIES
from bayesmooth.likelihoods.family import Family, Given, whole
from bayesmooth.likelihoods.quantile import Quantile
from bayesmooth.model.dataset import Dataset
from bayesmooth.model.spec import Spec
from bayesmooth.numerics.arrays import Bools, Floats

# Whole numbers are taken for measurements unless they come down to this number, or to this share of
# the largest of them.
NEAR_ZERO, NEAR_SHARE = 10, 0.05
OVERDISPERSED = 2.0  # the fall in −2 log likelihood for which counts are negative binomial
NORMAL = 6.0  # and the fall in −2 log evidence for which they are normal after all
HOPELESS = 15.0  # or the rise, in a rough normal fit, for which no better one is sought
SMALL = 3.0  # a mean, below which counts are far from normal


def family_of(spec: Spec) -> Family | None:
    """Give the stated family at its starting values; None, if it is a curve plus errors."""
    noise, roles = spec.noise, dict(spec.per_row)
    name, link = noise.family, noise.link
    if "trials" in roles and name != "binomial":
        raise InputError(f"trials is for family='binomial', and not for {name!r}.")
    if "censored" in roles and name not in ("gaussian", "t"):
        raise InputError(f"censored is for normal and t noise, and not for family={name!r}.")
    family: Family | None = None
    if noise.quantile is not None:
        if "censored" in roles:
            raise InputError("censored needs a distribution, and a quantile has none: drop one.")
        family, name = Quantile("identity", share=float(noise.quantile)), "quantile"
    elif name not in ERRORS or "censored" in roles or link not in (None, "identity"):
        kind = FAMILIES[checks.choice("family with a link", name, FAMILIES)]
        family = kind.of(link and checks.choice(f"link for {name!r}", link, kind.links))
    if "exposure" in roles and (family is None or family.link != "log"):
        raise InputError("exposure multiplies the mean, so it needs link='log'; or give offset.")
    if noise.correlation and (other := spec.uncorrelated):
        raise InputError(f"correlation cannot go with {other}: leave one of them out.")
    stated = {"noise": noise.noise == "varying", "sigma": noise.known}
    if family and (clash := [option for option, value in stated.items() if value]):
        other = "quantile" if noise.quantile else f"family={name!r}, a link or censoring"
        raise InputError(
            f"{clash[0]} describes noise that is added to a curve. It cannot go with "
            f"{other}: leave one of them out."
        )
    return family


def require_range(family: Family, data: Dataset, rows: Observations) -> None:
    """Refuse readings that a family cannot give, and name one that can."""
    given = given_of(rows)
    if (allowed := family.allows(given)).all():
        if rows.is_whole or not rows.total(partial(_refused, [family]))[0][0]:
            return
        raise InputError(f"family={family.name!r} takes {family.holds}, and some rows are not.")
    row = int(allowed.argmin())
    where = f" at position {np.flatnonzero(data.used)[row]}" * rows.is_whole
    suited = next(name for name, kind in FAMILIES.items() if kind.allows(Given(rows.y)).all())
    advice = f"For these readings, family={suited!r} would suit"
    if family.name == "shash":
        advice = "Leave out link, or give link='identity'"
    if family.name == "binomial" and np.ndim(given.trials) == 0:
        advice += "; or count the successes, and give trials="
    raise InputError(
        f"{data.response_name} is {rows.y[row]:g}{where}, and family={family.name!r} takes "
        f"{family.holds}. {advice}."
    )


def may_be_binomial(spec: Spec) -> bool:
    """Whether a model could take a response of two labels."""
    stated = "family" in spec.noise.pinned and spec.noise.family != "binomial"
    stated |= spec.noise.quantile is not None
    return not stated and all(smooth.method not in BASELINES for smooth in spec.smooths)


def may_be_counts(y: Floats) -> Bools:
    """Mark the series of whole numbers that vary and come near zero. NaN is passed over."""
    low, high = np.fmin.reduce(y, axis=-1), np.fmax.reduce(y, axis=-1)
    near = low <= np.maximum(NEAR_ZERO, NEAR_SHARE * high)
    return np.asarray(near & (low < high) & (whole(y) | np.isnan(y)).all(axis=-1))


def with_chosen_family(spec: Spec, rows: Observations, fit: Callable[[Spec], Fitted]) -> Fitted:
    """Fit under the stated family or, if there is none, under the one that suits the readings."""
    noise, roles = spec.noise, dict(spec.per_row)

    def under(name: str, words: str = "") -> Fitted:
        solution, found = fit(replace(spec, noise=replace(noise, family=name)))
        return solution, found.asking(words) if words else found

    if "family" in noise.pinned or "censored" in roles or noise.quantile:
        return fit(spec)
    if "trials" in roles or noise.success is not None:
        return under("binomial")
    plain = not (noise.known or noise.noise == "varying")
    is_open = "exposure" in roles or (spec.is_automatic and plain and noise.link != "identity")
    if not is_open or not (
        "exposure" in roles or (whole(rows.y[:100]).all() and may_be_counts(rows.y))
    ):
        return fit(spec)
    kinds = [FAMILIES[name].of(None) for name in ("binomial", "poisson")]
    not_binary, not_counts = rows.total(partial(_refused, kinds))[0]
    if not not_binary and "exposure" not in roles and noise.link != "log":
        return under("binomial", "a probability, since every reading is 0 or 1")
    # A logarithm keeps a curve's direction, but not its bend.
    if "exposure" not in roles and not noise.link and spec.is_bent:
        return fit(spec)
    if not_counts or noise.link not in (None, "log"):
        return under("tweedie") if "exposure" in roles and not noise.link else fit(spec)
    counts = under("negbin", "counts that scatter more than Poisson's")
    if misfit(counts[0], replace(counts[1], family=kinds[1])) < misfit(*counts) + OVERDISPERSED:
        counts = under("poisson", "Poisson counts")
    if "exposure" in roles or "offset" in roles or noise.link:
        return counts
    if _is_hopeless(counts, rows):
        return counts
    # Counts near zero are skewed, which normal noise of changing size would only mimic.
    estimate, pinned = counts[0].estimate, noise.pinned
    sample = rows.frame[even_share(rows)]
    if estimate.model.evaluate(sample, estimate.coefficients).min() < np.log(SMALL):
        pinned += ("noise", "correlation")
    try:
        normal = fit(replace(spec, noise=replace(noise, pinned=pinned)))
    except InputError:  # past a limit of size
        return counts
    return normal if _is_better(normal, counts, rows) else counts


def _is_better(normal: Fitted, counts: Fitted, rows: Observations) -> bool:
    """Whether whole numbers are measurements after all. Each fit is on its own scale.

    A normal fit with varying noise must stay above zero, and with AR(1) noise so must its band.
    """
    solution, estimate = normal[0].dense(), normal[0].estimate
    some = estimate.observations.take(even_share(rows))
    variances, design = estimate.sigma**2 / some.precision, estimate.model.rows(some.frame)
    lowest = design @ estimate.coefficients
    if correlated := estimate.observations.series is not None:
        lowest -= 2 * estimate.sigma * np.sqrt(solution.covariance.variance(design))
    if (correlated or normal[1].varies) and lowest.min() < 0:
        return False
    # A density stands for the probability of a whole number, which cannot pass 1.
    excess = rows.n * np.mean(np.maximum(-np.log(2 * np.pi * variances), 0.0))
    return bool(_on_log_scale(normal, rows) + excess + NORMAL < evidence(*counts))


def _is_hopeless(counts: Fitted, rows: Observations) -> bool:
    """Whether normal noise is far behind even when it is lent the counts' bases and correlation.

    It is tried with their variances too. That spares the whole search for a normal model.
    """
    estimate, family = counts[0].estimate, counts[1].family
    assert family is not None

    def lent(own: Observations) -> Observations:
        mean = family.mean(estimate.model.evaluate(own.frame, estimate.coefficients))
        return replace(own, weights=own.precision / (family.variance(mean)[0] + 1 / 12))

    given, needed = counts[1].observations, evidence(*counts) + HOPELESS
    trials = (solve(estimate.model, own) for own in (given.mapped(lent), given))
    return all(_on_log_scale((own, Noise(given)), rows) > needed for own in trials)


def _on_log_scale(normal: Fitted, rows: Observations) -> float:
    """Give the evidence under flat priors that match those of counts.

    They do where a step of 1 in the logarithm is a step of the mean's own size.
    """
    mean = max(rows.y[even_share(rows)].mean(), 1e-3)
    return float(evidence(*normal) + 2 * normal[0].dense().marginal.scale.nullity * np.log(mean))


def _refused(families: list[Family], rows: Observations) -> list[Floats]:
    return [np.array([np.count_nonzero(~each.allows(given_of(rows))) for each in families])]
