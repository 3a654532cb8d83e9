"""Quantile curves, reference charts, z-scores and new readings."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from typer.testing import CliRunner

import bayesmooth as bsm
from bayesmooth.cli.commands import app
from bayesmooth.likelihoods.family import Given
from bayesmooth.likelihoods.shash import Shash

LAW = stats.lognorm(0.5)
SHARES = np.array([0.03, 0.5, 0.97])


def truth(x, share):
    return 3 * np.log(x + 0.02) + (0.5 + 2 * x) * LAW.ppf(share)


def growth(n=600, seed=0):
    """Fast at first and then slow, with skewed noise that grows."""
    rng = np.random.default_rng(seed)
    x, g = rng.random(n), np.arange(n) % 30
    return pd.DataFrame(
        {"x": x, "y": truth(x, rng.random(n)), "g": g, "sex": np.resize(["f", "m"], n)}
    )


DATA, AT = growth(), np.linspace(0.02, 0.98, 25)


@pytest.mark.parametrize(("skew", "tail"), [(0.0, 0.0), (0.8, -0.4), (-1.2, 0.3)])
def test_the_shash_density_its_distribution_and_its_scores_agree(skew, tail):
    family, y, mu = Shash("identity", (tail,)), np.array([-1.5, 0.4, 2.5]), np.full(3, 0.4)
    given = Given(y, scale=0.3, skew=skew)

    def density(value):
        return np.exp(family.log_density(given._replace(y=value), 0.4))

    assert_allclose(
        family.cdf(given, mu), [integrate.quad(density, -np.inf, v)[0] for v in y], atol=1e-6
    )
    assert family.cdf(given, mu)[1] == pytest.approx(0.5)
    moved = [
        family.log_density(given, mu + 1e-6 * np.exp(0.3)),
        family.log_density(given._replace(scale=0.3 + 1e-6), mu),
        family.log_density(given._replace(skew=skew + 1e-6), mu),
        Shash("identity", (tail + 1e-6,)).log_density(given, mu),
    ]
    slopes = (np.array(moved) - family.log_density(given, mu)) / 1e-6
    assert_allclose(family._scores(given, mu), slopes, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_a_quantile_band_holds(share):
    found = []
    for data in (growth(400, seed) for seed in range(15)):
        fit = bsm.smooth(data.x, data.y, quantile=share)
        band, true = fit.band(AT), truth(AT, share)
        found.append(
            [np.mean((band.lower < true) & (true < band.upper)), np.mean(fit.residuals < 0)]
        )
    held, below = np.mean(found, axis=0)
    assert held > 0.9
    assert below == pytest.approx(share, abs=0.012)


def test_a_quantile_follows_a_law_whose_shape_changes():
    rng = np.random.default_rng(0)
    x = rng.random(5000)
    law = stats.skewnorm(12 * x - 6)
    fit = bsm.smooth(x, law.rvs(random_state=rng), quantile=0.9)
    assert np.sqrt(np.mean((fit.fitted - law.ppf(0.9)) ** 2)) < 0.07


def test_a_chart_holds_its_centiles():
    held = []
    for data in (growth(500, seed) for seed in range(8)):
        table = bsm.smooth(data.x, data.y, family="shash").centiles(100 * SHARES, AT)
        true = truth(table.x, table.centile / 100)
        held.append(((table.lower < true) & (true < table.upper)).groupby(table.centile).mean())
    assert list(table.columns) == ["x", "centile", "estimate", "lower", "upper"]
    assert np.mean(held, axis=0).min() > 0.9


def test_new_readings_have_normal_zscores():
    fit, new = bsm.fit("y ~ s(x)", growth(3000), family="shash"), growth(6000, 1)
    scores = fit.zscores(new)
    for third in np.array_split(np.argsort(new.x.to_numpy()), 3):
        assert_allclose(np.quantile(scores[third], SHARES), stats.norm.ppf(SHARES), atol=0.17)
    table = fit.centiles([10, 90], [0.3])
    assert_allclose(
        fit.zscores({"x": 0.3, "y": table.estimate}), stats.norm.ppf([0.1, 0.9]), atol=1e-6
    )
    assert_allclose(fit.centiles(50, AT).estimate, fit.predict(AT), atol=1e-6)


def test_normal_centiles_have_their_closed_form():
    fit = bsm.fit("y ~ x", DATA)
    table, z = fit.centiles([2.5], [0.5]), stats.norm.ppf(0.025)
    assert table.estimate[0] == pytest.approx(fit.predict([0.5])[0] + z * fit.sigma)
    se = np.hypot(fit.band([0.5]).se[0], z * fit.sigma / np.sqrt(2 * 598))
    assert table.upper[0] - table.lower[0] == pytest.approx(2 * 1.96 * se, rel=0.01)
    assert_allclose(fit.zscores(), fit.residuals / fit.sigma, atol=1e-6)


DRAWS = {
    "gaussian": lambda rng, mu: rng.normal(mu),
    "t": lambda rng, mu: mu + rng.standard_t(4, len(mu)),
    "laplace": lambda rng, mu: rng.laplace(mu),
    "poisson": lambda rng, mu: rng.poisson(20 * mu),
    "negbin": lambda rng, mu: rng.negative_binomial(3, 3 / (3 + 20 * mu)),
    "binomial": lambda rng, mu: rng.binomial(200, mu),
    "gamma": lambda rng, mu: rng.gamma(3, mu / 3),
    "beta": lambda rng, mu: rng.beta(9 * mu, 9 - 9 * mu),
    "tweedie": lambda rng, mu: rng.gamma(2 * rng.poisson(8 * mu**0.67), mu**0.33 / 16),
    "shash": lambda rng, mu: mu + rng.gamma(4, size=len(mu)),
}


@pytest.mark.parametrize("family", DRAWS)
def test_every_family_has_centiles_that_its_new_readings_keep_to(family):
    rng, trials = np.random.default_rng(1), {"trials": 200} if family == "binomial" else {}
    fit = bsm.smooth(
        DATA.x, DRAWS[family](rng, 0.3 + 0.4 * DATA.x), "spline", family=family, **trials
    )
    at = {"x": [0.2, 0.8]} | trials
    table = fit.centiles([10, 50, 90], at)
    assert ((table.lower <= table.estimate) & (table.estimate <= table.upper)).all()
    heights, new = table.estimate.to_numpy().reshape(3, 1, 2), fit.simulate(4000, at, seed=0)
    assert (np.diff(heights, axis=0) > 0).all()
    assert (np.array([0.1, 0.5, 0.9]) + 0.025 > (new < heights).mean(axis=1).T).all()
    assert (np.array([0.1, 0.5, 0.9]) - 0.025 < (new <= heights).mean(axis=1).T).all()
    assert np.std(fit.zscores()) == pytest.approx(1, abs=0.07)


def test_centiles_span_the_groups_that_are_not_named():
    fit = bsm.fit("reaction ~ days + re(subject)", data := bsm.datasets.load("sleepstudy"))
    reach = [
        np.ptp(fit.centiles([15.87, 84.13], at).estimate) / 2 for at in ({"days": 3}, data[:1])
    ]
    sds = fit.variance_components.estimate
    assert_allclose(reach, [np.hypot(*sds), sds[1]], rtol=1e-3)


def test_new_readings_at_the_own_rows_keep_their_correlation():
    data = bsm.datasets.load("lakehuron")
    fit = bsm.fit("level ~ year", data, correlation="ar1")
    errors, rho = fit.simulate(500, seed=0) - fit.fitted, fit.variance_components.estimate.iloc[-1]
    assert np.mean(np.diff(errors) ** 2) == pytest.approx(2 * (1 - rho) * fit.sigma**2, rel=0.3)


@pytest.mark.parametrize("options", [{"family": "shash"}, {"quantile": 0.8}])
@pytest.mark.parametrize("formula", ["y ~ s(x, by=sex)", "y ~ s(x, shape='increasing') + re(g)"])
def test_with_levels_groups_shapes_and_saved_fits(formula, options, tmp_path):
    fit, at = bsm.fit(formula, DATA, **options), {"x": AT, "sex": "m"}
    assert np.mean((fit.predict(at) - truth(AT, options.get("quantile", 0.5))) ** 2) < 0.1
    assert fit.check().set_index("check").ok["convergence"]
    fit.save(tmp_path / "fit")
    numbers, again = ["estimate", "lower", "upper"], bsm.load(tmp_path / "fit")
    assert_allclose(again.band(at)[numbers], fit.band(at)[numbers], atol=0.02)
    if "family" in options:
        assert_allclose(again.zscores(), fit.zscores(), atol=1e-6)


@pytest.mark.parametrize("options", [{"family": "shash"}, {"quantile": 0.8}])
def test_units_and_partitions_do_not_matter(options):
    fit = bsm.fit("y ~ s(x, k=12)", DATA, method="spline", **options)
    moved = bsm.fit("y ~ s(x, k=12)", DATA.assign(y=1e5 * DATA.y + 1e7), method="spline", **options)
    assert_allclose((moved.predict(AT) - 1e7) / 1e5, fit.predict(AT), atol=1e-3)
    summed = bsm.fit("y ~ s(x, k=12)", dd.from_pandas(DATA, 1), method="spline", **options)
    assert_allclose(summed.predict(AT), fit.predict(AT), atol=0.01)


def test_what_cannot_be_asked_is_refused():
    fit = bsm.smooth(DATA.x, DATA.y, quantile=0.9)
    for call, message in [
        (fit.centiles, "shash"),
        (lambda: fit.band(kind="prediction"), "two quantiles"),
        (lambda: bsm.smooth(DATA.x, DATA.y, quantile=90), "between 0 and 1"),
        (lambda: bsm.smooth(DATA.x, DATA.y, quantile=0.9, family="t"), "no distribution"),
        (lambda: bsm.smooth(DATA.x, 2 * DATA.x, family="shash"), "no noise"),
        (lambda: bsm.fit("y ~ x", DATA).centiles([0.03, 0.97]), "percentages"),
        (lambda: bsm.fit("y ~ x", DATA).zscores({"x": [1]}), "'y'"),
    ]:
        with pytest.raises(bsm.InputError, match=message):
            call()


def test_the_command_line_writes_centiles_and_zscores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)
    words = "fit data.csv --x x --y y --set family=shash --centiles 3,50,97 --band c.csv --save m"
    done = CliRunner().invoke(app, f"{words} --plot c.png --report c.html".split())
    assert "below each centile" in done.stdout
    assert "below each centile" in (tmp_path / "c.html").read_text("utf-8")
    assert pd.read_csv("c.csv").centile.unique().tolist() == [3, 50, 97]
    CliRunner().invoke(app, ["predict", "m", "data.csv", "--band", "z.csv"])
    assert_allclose(pd.read_csv("z.csv").zscore, bsm.load("m").zscores(), atol=1e-6)


@pytest.mark.parametrize("seed", [2, 15, 17])
def test_a_chart_settles_under_a_strong_skew(seed):
    rng, law = np.random.default_rng(seed), stats.lognorm(1)
    x = np.sort(rng.random(400))
    fit = bsm.smooth(x, np.sin(6 * x) + 0.3 * law.rvs(400, random_state=rng), family="shash")
    assert fit.check().set_index("check").ok["convergence"]
    found = fit.centiles([97], [0.25, 0.75])
    assert np.abs(found.estimate - np.sin(6 * found.x) - 0.3 * law.ppf(0.97)).max() < 1


def proportional(n=500, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return pd.DataFrame({"x": x, "y": np.exp(3 - 2 * np.sqrt(x) + rng.normal(0, 0.4, n))})


def test_a_chart_under_the_log_link_is_that_of_the_logarithms():
    data = proportional()
    fit = bsm.fit("y ~ s(x)", data, family="shash", link="log")
    logs = bsm.fit("np.log(y) ~ s(x)", data, family="shash", link="identity")
    ours, theirs = (own.centiles([3, 50, 97], AT).estimate for own in (fit, logs))
    assert_allclose(np.log(ours), theirs, atol=2e-3)
    assert_allclose(fit.zscores(), logs.zscores(), atol=0.01)
    assert fit.aic == pytest.approx(logs.aic + 2 * np.log(data.y).sum(), abs=0.1)
    assert fit.simulate(20, seed=0).min() > 0
    assert fit.centiles([3, 97], [1.5, 3]).lower.min() > 0
    assert 0.2 < fit.r2 < 0.6
    with pytest.raises(bsm.InputError, match=r"position 0.*positive numbers"):
        bsm.smooth(data.x, data.y * (data.index > 0), family="shash", link="log")


def test_a_chart_finds_whether_its_errors_multiply():
    fit = bsm.fit("y ~ s(x)", proportional(), family="shash")
    assert fit.smoothing["link"] == "log"
    assert "multiply the median" in str(fit.summary())
    table = fit.centiles([3, 97], AT)
    true = np.exp(3 - 2 * np.sqrt(table.x) + 0.4 * stats.norm.ppf(table.centile / 100))
    assert true.between(table.lower, table.upper).mean() > 0.9
    added = bsm.smooth(DATA.x, DATA.y + 15, family="shash")
    assert added.smoothing["link"] == "identity"
