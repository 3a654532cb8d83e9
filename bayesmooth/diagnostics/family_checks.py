"""Check the readings against their family, through randomised quantile residuals."""

import numpy as np
from scipy.special import ndtr

from bayesmooth.inference import residual_tests
from bayesmooth.inference.noise.sites import given_of, offset_of
from bayesmooth.inference.series import Series
from bayesmooth.inputs.wording import brief, p_value
from bayesmooth.likelihoods.predictive import quantile_residuals
from bayesmooth.numerics.arrays import Floats
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.posterior.penalised import Penalised

type Finding = tuple[bool, str]


def standardised(model: Penalised) -> Floats:
    """Give residuals that are about standard normal if the family is right."""
    assert model.family is not None
    return quantile_residuals(model.family, given_of(model.errors.observations), _means(model))


def findings(fit: Fitted, model: Penalised, standard: Floats, alarm: float) -> dict[str, Finding]:
    """Run each check that the family calls for. ``alarm`` is the size of each test."""
    family = model.family
    assert family is not None
    found = {"autocorrelation": _autocorrelation(fit, model, standard, alarm)}
    if not family.has_law:  # so it assumes nothing more
        return found
    binary = family.name == "binomial" and np.all(given_of(model.errors.observations).trials == 1)
    if not binary:  # the mean of a 0 or 1 settles all the rest
        found["dispersion"] = _dispersion(model, standard, alarm)
        if family.discrete or family.name == "tweedie":
            found["zeros"] = _zeros(model, alarm)
    row = int(np.abs(standard).argmax())
    found["outliers"] = True, "No reading stands out."
    if (p := 2 * len(standard) * ndtr(-abs(standard[row]))) < alarm:
        data = fit.core.data
        found["outliers"] = (
            False,
            (
                f"The reading at position {np.flatnonzero(data.used)[row]} ({data.response_name} = "
                f"{brief(data.y[row])}) is an outlier ({p_value(p)}). If it is a slip, correct it."
            ),
        )
    return found


def _means(model: Penalised) -> Floats:
    frame = model.errors.observations.frame
    assert model.family is not None
    eta = model.model.evaluate(frame, model.estimate.coefficients) + offset_of(frame)
    return model.family.mean(eta)


def _autocorrelation(fit: Fitted, model: Penalised, standard: Floats, alarm: float) -> Finding:
    xs, working = model.needs(None).xs, model.estimate.observations
    if (series := working.series) is not None:
        standard, advice = series.whitening(working.rho) @ standard, "Add"
    elif xs and (series := Series.of(working.frame.values[xs[0]], model.model, working.frame)):
        advice = (
            "Add" if fit.core.data.spec.uncorrelated else "Give correlation='ar1+nugget', or add"
        )
    else:
        return True, "Not tested: x has ties, so the rows have no order."
    taken = residual_tests.shared_leverage(model.solution, series, working)
    # The random part of a count's residual is not fitted, so the fit takes less than it might.
    if (p := float(residual_tests.serial(standard, series, taken / 2)[1])) >= alarm:
        return True, "Neighbouring errors look independent" + _beyond(model) + "."
    return False, (
        f"Neighbouring errors are correlated{_beyond(model)} ({p_value(p)}), and may pass for "
        f"signal. {advice} a term for what they share, such as a cycle or the day of the week."
    )


def _beyond(model: Penalised) -> str:
    return "" if model.errors.observations.series is None else ", beyond their AR(1) part"


def _redundancy(model: Penalised) -> float:
    """The factor by which any modelled correlation raises the variance of a test's sum."""
    rows = model.errors.observations
    return 1.0 if rows.series is None else rows.series.redundancy(rows.rho)


def _dispersion(model: Penalised, standard: Floats, alarm: float) -> Finding:
    family, rows = model.family, model.errors.observations
    assert family is not None
    given, mu = given_of(rows), _means(model)
    if family.dispersions:  # its size is estimated, so only its law can be wrong
        places = [mu, *(rows.frame.values[x] for x in model.needs(None).xs[:3])]
        standard = standard if rows.series is None else rows.series.whitening(rows.rho) @ standard
        if (p := float(residual_tests.spread(standard, places))) >= alarm:
            return True, "The readings scatter as the family says."
        return False, (
            f"The scatter does not follow the mean as family={family.name!r} says ({p_value(p)}). "
            "Try another family, and compare() them."
        )
    # Dean's (1992) score test, in which each row counts by how much it could show.
    variance, growth = family.variance(mu)
    errors, variance = given.y - given.trials * mu, given.trials * variance
    skew = 1.0 if family.name == "poisson" else growth * mu * (1 - mu)
    excess = np.sum(errors**2 - skew * errors - variance * (1 - model.edf / rows.n))
    share = 1.0 if family.name == "poisson" else 1 - 1 / given.trials
    error = np.sqrt(2 * _redundancy(model) * np.sum(share * variance**2))
    if (p := float(ndtr(-excess / error))) >= alarm:
        return True, "The readings scatter as the family says."
    advice = (
        "family='negbin'" if family.name == "poisson" else "each row an effect of its own, re(row)"
    )
    bands = "bands" if rows.series is None else "prediction bands"
    return False, (
        f"The readings are overdispersed ({p_value(p)}), with {1 + excess / variance.sum():.2g} "
        f"times the family's variance, so the {bands} are too narrow. Give {advice}."
    )


def _zeros(model: Penalised, alarm: float) -> Finding:
    given, family = given_of(model.errors.observations), model.family
    assert family is not None
    chances = family.cdf(given._replace(y=0 * given.y), _means(model))
    seen, expected = np.count_nonzero(given.y == 0), chances.sum()
    error = np.sqrt(_redundancy(model) * chances @ (1 - chances) + 0.1)
    if ndtr((expected + 0.5 - seen) / error) >= alarm:
        return True, "There are about as many zeros as the family allows."
    return False, (
        f"{seen:,} readings are zero, where the fit expects {expected:,.0f}. Try family='negbin' "
        "or 'tweedie', or fit whether a reading is above zero apart from its size."
    )
