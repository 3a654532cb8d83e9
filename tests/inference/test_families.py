"""Counts, proportions and positive readings: against R, closed forms and simulation."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import from_r
from scipy import integrate, stats
from scipy.special import expit

import bayesmooth as bsm
from bayesmooth.likelihoods import FAMILIES
from bayesmooth.likelihoods.family import Given

R = json.loads((Path(__file__).parents[1] / "reference" / "families.json").read_text())
DRAW = {
    "binomial": lambda rng, eta: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negbin": lambda rng, eta: rng.negative_binomial(2, 2 / (2 + np.exp(eta))),
    "gamma": lambda rng, eta: rng.gamma(4, np.exp(eta) / 4),
    "beta": lambda rng, eta: rng.beta(20 * expit(eta), 20 * expit(-eta)),
    "tweedie": lambda rng, eta: rng.gamma(2 * rng.poisson(np.exp(eta / 2)), np.exp(eta / 2) / 2),
}


def table(family, n=300, seed=0):
    rng = np.random.default_rng(seed)
    x, g = rng.random(n), np.arange(n) % 10
    eta = 0.5 + np.sin(6 * x)
    columns = {"x": x, "g": g, "arm": np.where(g < 5, "a", "b"), "eta": eta}
    return pd.DataFrame(columns | {"y": DRAW[family](rng, eta)})


def holds(band, truth):
    return np.mean((band.lower <= truth) & (truth <= band.upper))


@pytest.mark.parametrize("case", R["curves"], ids=lambda case: case["id"])
def test_curves_agree_with_mgcv(case):
    data, options = from_r(case["data"]).dropna(), dict(case["options"])
    if case["id"] == "censored":
        options["censored"] = -1 * (data.Ozone <= 15)
    fit = bsm.fit(case["formula"], data, **options)
    band = fit.band(case["at"], conditional=True, scale="link")
    # λ has the slope of Laplace's criterion to first order, which is furthest out in a flat one.
    loose = 4 if case["id"] == "log link" else 1
    assert np.abs((band.estimate - case["estimate"]) / case["se"]).max() < 0.02 * loose
    assert_allclose(band.se, case["se"], rtol=0.01 * loose)
    assert fit.edf == pytest.approx(case["edf"], rel=0.006 * loose)
    assert_allclose(fit.variance_components.estimate, case["dispersions"], rtol=0.01)
    if case["edf"] > 2.01:
        scale = fit.sigma**2 if case["id"] == "censored" else 1  # as mgcv's cnorm() reports it
        assert fit.smoothing["lam"] / scale == pytest.approx(case["lam"], rel=0.025 * loose)


@pytest.mark.parametrize("case", R["groups"], ids=lambda case: case["id"])
def test_groups_agree_with_lme4(case):
    fit = bsm.fit(case["formula"], from_r(case["data"]), **case["options"])
    assert np.abs((fit.coefficients.estimate - case["beta"]) / case["se"]).max() < 0.25
    assert_allclose(fit.coefficients.se, case["se"], rtol=0.11)
    # lme4 has no REML for these, and maximum likelihood gives a smaller variance.
    assert 1 < fit.variance_components.estimate[0] / case["sd"] < 1.2


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "quantile"])
def test_each_density_suits_its_distribution_function_and_slopes(name):
    family, mu = FAMILIES[name].of(None), np.array([0.3])

    def density(y, mean=mu):
        return family.log_density(Given(np.array([y]), 1.0, trials), mean)[0]

    trials, y = 6 if name == "binomial" else 1, 2.0 if family.discrete else 0.6
    if family.discrete:
        below = sum(np.exp(density(each)) for each in (0.0, 1.0, 2.0))
    else:
        below = integrate.quad(lambda v: np.exp(density(v)), family.support[0], y)[0]
        below += np.exp(density(0.0)) if name == "tweedie" else 0
    given = Given(np.array([y]), 1.0, trials)
    assert family.cdf(given, mu)[0] == pytest.approx(below, rel=1e-6)
    slope = (density(y, mu + 1e-6) - density(y, mu - 1e-6)) / 2e-6
    assert family.slopes(given, mu)[0][0] == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("family", DRAW)
def test_bands_hold_the_curve_and_new_readings(family, tmp_path):
    data, new = table(family), table(family, 500, 1)
    fit = bsm.smooth(data.x, data.y, family=family)
    assert holds(fit.band(data.x, 0.99, "simultaneous", scale="link"), data.eta) == 1
    band = fit.band(new.x, 0.9, "prediction")
    assert holds(band, new.y) > 0.86
    assert FAMILIES[family].allows(Given(np.append(band.lower, band.upper))).all()
    assert fit.check().ok.all()
    assert "falling" in fit.features().feature.tolist()
    assert_allclose(bsm.smooth(data.x, data.y, **fit.smoothing).fitted, fit.fitted, rtol=0.02)
    fit.save(tmp_path / "fit.bsm")
    pd.testing.assert_frame_equal(bsm.load(tmp_path / "fit.bsm").band(), fit.band(), rtol=1e-5)


@pytest.mark.parametrize("family", ["binomial", "negbin"])
@pytest.mark.parametrize(
    "terms",
    [
        "s(x, knots='all')",
        "s(x, basis='gp', k=15)",
        "s(x, adaptive=True, k=15)",
        "s(x, by=arm, k=10)",
        "s(x, k=10) + s(x, group=g, k=4)",
        "s(x, k=10) + re(g) + re(item)",
    ],
)
def test_each_kind_of_term(family, terms):
    data = table(family).assign(item=np.arange(300) % 7)
    fit = bsm.fit(f"y ~ {terms}", data, family=family)
    assert holds(fit.band(data, 0.99, scale="link"), data.eta) > 0.9
    assert fit.check().set_index("check").ok["convergence"]


def test_every_member_answers_on_the_response_scale(tmp_path):
    data = table("poisson")
    fit, x = bsm.fit("y ~ s(x, by=arm, k=8) + re(g)", data), np.linspace(0.1, 0.9, 5)
    at = {"x": x, "arm": "a"}
    mean, eta = fit.band(at), fit.band(at, scale="link")
    limits = ["estimate", "lower", "upper"]
    assert_allclose(mean[limits], np.exp(eta[limits]))
    assert_allclose(np.log(fit.draws(3, at, seed=0)), fit.draws(3, at, seed=0, scale="link"))
    slope = fit.band(at, derivative=1)
    assert_allclose(
        slope.estimate, mean.estimate * fit.predict(at, derivative=1, scale="link"), 1e-6
    )
    drawn = np.quantile(fit.draws(4000, at, seed=1, derivative=1), [0.025, 0.975], axis=0)
    assert (
        np.abs(drawn - slope[["lower", "upper"]].T.to_numpy()) < 0.4 * slope.se.to_numpy()
    ).all()
    a, b = {"arm": "a"}, {"arm": "b"}
    other, logs = fit.predict(at | b), fit.contrast(a, b, x, scale="link")
    assert_allclose(fit.contrast(a, b, x).estimate, mean.estimate - other)
    assert_allclose(fit.contrast(a, b, x, ratio=True)[limits], np.exp(logs[limits]), rtol=0.04)
    assert_allclose(fit.residuals, data.y - fit.fitted)
    assert fit.area(0, 1, at=a).estimate == pytest.approx(np.exp(data.eta).mean(), rel=0.2)
    assert fit.invert(1.6, at=a).p_none == 0
    assert (fit.prior_draws(5, at, seed=0) >= 0).all()
    with pytest.raises(bsm.InputError, match="follows from its mean"):
        fit.noise()
    fit.report(tmp_path / "page.html")
    assert "Poisson counts" in (tmp_path / "page.html").read_text()


def test_a_marginal_curve_averages_over_the_groups():
    fit = bsm.fit("y ~ lbase + re(subject)", from_r("epil"), family="poisson")
    sd, at = fit.variance_components.estimate[0], {"lbase": [0.0, 1.0]}
    assert_allclose(fit.predict(at, marginal=True), fit.predict(at) * np.exp(sd**2 / 2))
    assert_allclose(
        fit.predict(at | {"subject": 1}, marginal=True), fit.predict(at | {"subject": 1})
    )


@pytest.mark.parametrize(
    ("left", "undo"), [("np.log(y)", np.exp), ("np.sqrt(y + 1)", lambda v: v**2 - 1)]
)
def test_the_original_scale_undoes_a_transformation(left, undo):
    fit, limits = bsm.fit(f"{left} ~ s(x)", table("gamma")), ["estimate", "lower", "upper"]
    for kind in ("pointwise", "prediction"):
        assert_allclose(
            fit.band(kind=kind, scale="original")[limits], undo(fit.band(kind=kind)[limits])
        )


def test_exposure_is_an_offset_and_is_one_where_it_is_left_out():
    data = from_r("Seatbelts")
    named = bsm.fit("VanKilled ~ s(month)", data, exposure="kms", family="poisson")
    for other in (
        bsm.fit("VanKilled ~ s(month) + offset(np.log(kms))", data, family="poisson"),
        bsm.smooth(data.month, data.VanKilled, offset=np.log(data.kms), family="poisson"),
    ):
        assert_allclose(other.fitted, named.fitted)
    assert_allclose(named.predict(data.month) * data.kms, named.fitted)
    assert_allclose(named.predict(data), named.fitted)
    assert_allclose(named.predict({"month": 5, "exposure": 10}), 10 * named.predict([5]))


def test_an_offset_of_normal_noise_is_taken_from_y():
    data = table("gamma").assign(known=np.linspace(0, 9, 300))
    fit = bsm.fit("y ~ s(x) + offset(known)", data.assign(y=data.y + data.known))
    assert_allclose(fit.fitted - data.known, bsm.fit("y ~ s(x)", data).fitted, atol=1e-6)


def test_trials_are_so_many_rows_of_zeros_and_ones():
    data = from_r("menarche")
    x = np.repeat(data.Age, data.Total).to_numpy()
    y = np.concatenate([np.arange(n) < k for n, k in zip(data.Total, data.Menarche, strict=True)])
    pooled = bsm.fit("Menarche ~ s(Age, lam=4)", data, trials="Total")
    assert_allclose(
        bsm.smooth(x, y, family="binomial", lam=4).predict(data.Age), pooled.fitted, atol=1e-4
    )
    band = pooled.band(data, kind="prediction")
    assert holds(band, data.Menarche) > 0.9
    assert (band.upper <= data.Total).all()


@pytest.mark.parametrize("family", ["gaussian", "t"])
def test_censored_readings_leave_the_peak_whole(family):
    x = np.linspace(0, 1, 200)
    y = np.sin(2 * np.pi * x) + np.random.default_rng(1).normal(0, 0.3, 200)
    fit = bsm.smooth(x, y.clip(-0.9, 0.7), censored=1 * (y > 0.7) - (y < -0.9), family=family)
    assert holds(fit.band(x, 0.99), np.sin(2 * np.pi * x)) == 1
    assert fit.sigma == pytest.approx(0.3, rel=0.2)


def test_separation_gives_finite_honest_bands():
    x = np.linspace(0, 1, 60)
    band = bsm.smooth(x, x > 0.5).band([0.1, 0.5, 0.9])
    assert_array_equal(band.upper < 0.5, [True, False, False])
    assert_array_equal(band.lower > 0.5, [False, False, True])
    assert bsm.smooth(x, x > 0.5).test().p_value < 0.001
    data = table("poisson").assign(arm=np.where(np.arange(300) < 30, "none", "some"))
    data.loc[:29, "y"] = 0
    none = bsm.fit("y ~ arm", data, family="poisson").band({"arm": ["none"]})
    assert stats.chi2.ppf(0.95, 2) / 2 / 30 < none.upper[0] < 0.5  # the exact limit is 0.1
    data.loc[:149, ["arm", "y"]] = "none", 0
    band = bsm.fit("y ~ s(x, by=arm)", data).band().query("arm == 'none'")
    assert 0 < band.lower.min() < band.upper.max() < 1
    days = np.arange(200)
    cases = np.random.default_rng(0).poisson(20 * np.exp(-(((days - 170) / 12) ** 2)))
    assert bsm.smooth(days, cases).band(days[:120]).upper.max() < 1


def test_a_steep_curve_is_not_let_swing_back_through_its_zeros():
    x = np.linspace(0, 1, 200)
    for y in np.random.default_rng(0).binomial(1, expit(25 * (x - 0.5)), (4, 200)):
        assert bsm.smooth(x, y).band(x[:50]).upper.max() < 0.4


def test_small_groups_of_zeros_and_ones_keep_their_variance():
    rng, g = np.random.default_rng(0), np.arange(6000) // 3
    y = rng.binomial(1, expit(rng.normal(-0.5, 2, 2000)[g]))
    fit = bsm.fit("y ~ re(g)", {"g": g, "y": y}, family="binomial")
    # Its standard error is 0.09, and Laplace's approximation gives about 1.6.
    assert fit.variance_components.estimate[0] == pytest.approx(2, abs=0.22)
    interval = fit.variance_components.iloc[0]
    assert (interval.upper - interval.lower) / 3.92 == pytest.approx(0.09, rel=0.25)


def test_the_default_chooses_the_family():
    pima, counts = from_r("Pima"), from_r("discoveries")
    fit = bsm.fit("type ~ s(glu) + s(bmi) + s(age)", pima)
    assert "probability of type = Yes" in fit.summary()
    assert fit.band(pima)[["lower", "upper"]].stack().between(0, 1).all()
    assert bsm.smooth(counts.year, counts["count"]).band(kind="prediction").lower.min() == 0
    for family in ("binomial", "poisson", "negbin"):
        assert bsm.smooth((data := table(family)).x, data.y).smoothing["family"] == family
        assert "family" not in bsm.smooth(data.x, data.y, "spline").smoothing
    faithful, x = bsm.datasets.load("faithful"), np.linspace(0, 1, 200)
    assert "family" not in bsm.smooth(faithful.eruptions, faithful.waiting).smoothing
    rounded = np.random.default_rng(0).normal(3 + 30 * x, 0.8).round()
    assert "family" not in bsm.smooth(x, rounded).smoothing


def test_each_row_of_trials_may_have_an_effect_of_its_own():
    rng = np.random.default_rng(0)
    data = {"row": np.arange(400), "y": rng.binomial(20, expit(rng.normal(0, 0.8, 400)))}
    fit = bsm.fit("y ~ re(row)", data, trials=20)
    assert fit.variance_components.estimate[0] == pytest.approx(0.8, abs=0.1)


def test_checks_name_overdispersion_and_extra_zeros():
    data = table("negbin")
    failed = bsm.smooth(data.x, data.y, family="poisson").check().set_index("check")
    assert "family='negbin'" in failed.message["dispersion"]
    y = np.random.default_rng(0).poisson(8, 300) * (data.g > 1)
    assert not bsm.smooth(data.x, y, family="poisson").check().set_index("check").ok["zeros"]


@pytest.mark.parametrize("family", ["binomial", "negbin"])
def test_dask_gives_the_fit_in_memory(family):
    data = table(family).assign(lift=np.linspace(0, 0.3, 300))
    data["y"] = data.y if family == "negbin" else np.where(data.y, "yes", "no")
    formula = "y ~ s(x, k=8) + offset(lift)" + " + re(g)" * (family == "binomial")
    lazy, fit = (bsm.fit(formula, each) for each in (dd.from_pandas(data, 2), data))
    assert lazy.smoothing["family"] == family
    assert_allclose(lazy.fitted.compute(), fit.fitted, rtol=0.005)
    assert_allclose(lazy.residuals.compute(), fit.residuals, atol=0.02)


def test_many_series_each_take_their_own_family():
    data = table("poisson", 100)
    series = np.column_stack(
        [data.y, data.y > 1, *(data.eta + np.sin(k * data.g) for k in (1, 2, 3))]
    )
    curves = bsm.smooth_many(data.x, series)
    assert_allclose(curves.fitted.T, [bsm.smooth(data.x, y).fitted for y in series.T], atol=1e-6)
    assert [curves[i].smoothing.get("family") for i in range(3)] == ["poisson", "binomial", None]


def test_compare_prefers_the_right_family():
    data = table("negbin")
    fits = {f: bsm.smooth(data.x, data.y, "spline", k=8, family=f) for f in ("poisson", "negbin")}
    assert bsm.compare(fits).loo_log_score.idxmax() == "negbin"


@pytest.mark.sampling
@pytest.mark.long
def test_the_sampled_band_is_the_default_one():
    data = table("negbin")
    fit = bsm.smooth(data.x, data.y, "spline", k=8, family="negbin")
    posterior, band = fit.sample(500, 2, 0, tune=400, cores=1), fit.band()
    for limit in ("lower", "upper"):
        assert (np.abs(posterior.band()[limit] - band[limit]) < 0.8 * band.se).all()
    assert_allclose(posterior.variance_components.lower, fit.variance_components.lower, rtol=0.1)
    assert -2.2 < posterior.idata.log_likelihood["y"].mean() < -1.4


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 1, 2.5, 3], {"family": "poisson"}, "2.5 at position 2.*family='tweedie'"),
        ([0, 1, 2, 1], {"family": "binomial"}, "2 at position 2.*'poisson'.*trials="),
        ([1, 2, 3, -1], {"family": "gamma"}, "-1 at position 3.*'gaussian'"),
        ([0.2, 1, 0.5, 0.1], {"family": "beta"}, "1 at position 1"),
        ([0, 1, 2, 3], {"trials": [3, 3, 0, 3]}, "trials is 0 at position 2"),
        ([0, 1, 2, 3], {"exposure": [1, -1, 1, 1]}, "exposure is -1 at position 1"),
        ([0, 1, 2, 3], {"family": "poisson", "trials": 3}, "trials is for family='binomial'"),
        ([0, 1, 2, 3], {"family": "poisson", "link": "logit"}, "link for 'poisson'"),
        ([0, 1, 2, 3], {"family": "poisson", "noise": "varying"}, "cannot go with"),
        ([0, 1, 2, 3], {"family": "poisson", "censored": 0}, "censored is for normal"),
    ],
)
def test_what_a_family_cannot_take_is_named(y, options, message):
    with pytest.raises(bsm.InputError, match=message):
        bsm.smooth(range(4), y, **options)


def test_rounded_terms_that_add_on_the_scale_of_y_stay_normal():
    rng = np.random.default_rng(0)
    x, z = rng.random((2, 150))
    mean = 10 + 500 * x**2 + 400 * z**2
    for y in (rng.normal(mean, 5).round(), rng.poisson(mean)):
        fit = bsm.fit("y ~ s(x) + s(z)", {"x": x, "z": z, "y": y})
        assert "family" not in fit.smoothing
        assert np.sqrt(np.mean((fit.fitted - mean) ** 2)) < 6


def test_a_convex_curve_of_whole_numbers_is_convex_on_their_own_scale():
    x = np.linspace(0, 1, 100)
    fit = bsm.smooth(x, np.random.default_rng(0).poisson(5 + 200 * x**2), shape="convex")
    assert np.abs(fit.fitted - 5 - 200 * x**2).max() < 15
    assert fit.check().set_index("check").ok["shape"]


def test_a_band_opens_on_the_side_where_readings_set_no_limit(tmp_path):
    x, held = np.linspace(0, 1, 120), []
    for seed in range(12):
        y = np.random.default_rng(seed).normal(np.sin(6 * x), 0.3)
        fit = bsm.smooth(x, np.maximum(y, 0.5), censored=-1 * (y < 0.5))
        band = fit.band(x)
        held.append(np.mean((band.lower < np.sin(6 * x)) & (np.sin(6 * x) < band.upper)))
    assert np.mean(held) > 0.8
    fit.save(tmp_path / "fit")
    assert_allclose(bsm.load(tmp_path / "fit").band(x).lower, band.lower, atol=1e-6)


@pytest.mark.parametrize(("family", "seed"), [("binomial", 2), ("binomial", 6), ("poisson", 5)])
def test_a_level_with_no_events_has_an_honest_limit_beside_groups(family, seed):
    """With no event in 90 readings, the rule of three puts the limit near 0.03."""
    rng, g = np.random.default_rng(seed), np.arange(240) // 6
    x, a = rng.random(240), np.where(g < 15, "a", "b")
    mean = np.exp(2 * x - 1 + rng.normal(0, 1, 40)[g])
    y = rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean / (1 + mean))
    data = {"x": x, "a": a, "g": g, "y": y * (a == "b")}
    band = bsm.fit("y ~ s(x) + a + re(g)", data, family=family).band({"x": [0.5], "a": ["a"]})
    assert 0.01 < band.upper[0] < 0.06


def test_vast_counts_far_from_their_model_still_solve_the_score_equations():
    x = (rng := np.random.default_rng(0)).random(300)
    y = rng.poisson(1e12 * np.exp(np.sin(5 * x)))
    fit = bsm.fit("y ~ x", {"x": x, "y": y}, family="poisson")
    assert fit.fitted.sum() == pytest.approx(y.sum(), rel=1e-6)
    assert fit.fitted @ x == pytest.approx(y @ x, rel=1e-6)


def test_a_probability_has_a_standard_error_of_at_most_a_half():
    x = np.linspace(0, 1, 60)
    assert bsm.smooth(x, x > 0.5).band().se.max() <= 0.5
