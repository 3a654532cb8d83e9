"""The full posterior against quadrature, and the collapsed model against the explicit one."""

import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Ridge, spline, wave
from scipy import stats
from scipy.signal import lfilter

import bayesmooth as bsm
from bayesmooth.sampling.collapsed import Evidence, LogPosterior
from bayesmooth.sampling.posed import Posed
from bayesmooth.sampling.priors import parameters_of
from bayesmooth.sampling.proposal import Proposal, learnt
from bayesmooth.sampling.varying import Varying

pytestmark = pytest.mark.sampling
BREAKS = np.linspace(0, 1, 8)
X, Y = wave(60, 2, 0.5)
QUICK = {"cores": 1}


@pytest.fixture(scope="module")
def fit():
    return bsm.smooth(X, Y, knots=BREAKS)


@pytest.fixture(scope="module")
def posterior(fit):
    return fit.sample(1500, 2, seed=1, **QUICK)


@pytest.fixture(scope="module")
def precise(fit):
    return fit.sample(4500, 2, seed=1, **QUICK)  # a mean's standard error is about 0.004 at most


@pytest.mark.long
def test_matches_quadrature_under_the_documented_prior(fit, precise):
    functions, root = spline(BREAKS)
    log_lam, log_sigma = np.arange(-14, 6, 0.05), np.arange(-1.5, 0.2, 0.01)
    fits = [Ridge(functions(X), np.exp(r / 2) * root, Y) for r in log_lam]
    deviance, logdet = np.array([(each.deviance, each.logdet) for each in fits]).T
    density = -(logdet - 8 * log_lam)[:, None] / 2 - 58 * log_sigma
    density -= deviance[:, None] * np.exp(-2 * log_sigma) / 2
    centre = np.log(np.sum(fit.mixed_model().Z ** 2) / 60)
    density += stats.logistic.logpdf(log_lam, centre, 2)[:, None]
    density += stats.logistic.logpdf(log_sigma, np.log(Y.std(ddof=1)))
    weights = np.exp(density - density.max()).sum(axis=1)
    weights /= weights.sum()
    drawn, shares = np.log(precise.idata.posterior["lam"]).to_numpy(), np.array([0.1, 0.5, 0.9])
    assert_allclose(
        np.interp(np.quantile(drawn, shares), log_lam, weights.cumsum() - weights / 2),
        shares,
        atol=0.03,
    )
    assert_allclose(precise.fitted, weights @ [each.fitted for each in fits], atol=0.015)


@pytest.mark.long
def test_the_explicit_model_agrees(fit, precise):
    with fit.pymc_model():
        trace = pm.sample(8000, tune=300, chains=1, random_seed=1, progressbar=False)
    mu = trace.posterior["mu"].to_numpy()[0]
    assert_allclose(mu.mean(axis=0), precise.fitted, atol=0.03)
    assert_allclose(mu.std(axis=0), precise.band(X).se, rtol=0.15)
    assert np.log(np.median(trace.posterior["lam"]) / precise.smoothing["lam"]) == pytest.approx(
        0, abs=0.2
    )


@pytest.mark.long
def test_the_independence_step_agrees_with_nuts_on_groups():
    fit = bsm.fit("reaction ~ days + re(pair) + re(subject)", SLEEP)
    ours, nuts = (fit.sample(1000, 2, 1, **own).idata for own in ({}, {"target_accept": 0.9}))
    assert "energy" in nuts.sample_stats
    assert "energy" not in ours.sample_stats
    for name in ("sigma", "sd_intercept"):
        a, b = (np.concatenate(own.posterior[name].to_numpy()) for own in (ours, nuts))
        assert np.max(stats.ks_2samp(a, b).statistic) < 0.07


def test_a_poor_proposal_gives_way_to_nuts(fit, monkeypatch):
    poor = Proposal(np.full((1, 2), 2.0), 0.3 * np.eye(2)[None], np.ones(1))
    monkeypatch.setattr("bayesmooth.sampling.independence.learnt", lambda *_: (poor, 1.0))
    assert "energy" in fit.sample(400, 2, 1).idata.sample_stats


@pytest.mark.parametrize("seed", range(3))
def test_a_proposal_follows_a_curved_ridge(seed):
    def banana(v):
        return -(v[:, 0] ** 2) / 2 - 2 * (v[:, 1] - v[:, 0] ** 2 / 2) ** 2

    rng = np.random.default_rng(seed)
    proposal, share = learnt(banana, 2, rng)
    v = proposal.draws(20_000, rng)
    weights = np.exp(banana(v) - proposal.log_density(v))
    assert share == pytest.approx(weights.mean() ** 2 / np.mean(weights**2), abs=0.1)
    assert weights.max() < 20 * weights.mean()
    assert np.average(np.abs(v[:, 0]) > 2.5, weights=weights) == pytest.approx(0.0124, rel=0.2)


def test_members_work_from_the_draws(posterior):
    at = np.linspace(0.05, 0.95, 7)
    draws, band = posterior.draws(3000, at, seed=0), posterior.band(at, 0.8)
    assert_allclose(band.estimate, draws.mean(axis=0))
    assert_allclose(band[["lower", "upper"]].T, np.quantile(draws, [0.1, 0.9], axis=0))
    joint = posterior.band(at, 0.8, "simultaneous")
    inside = (draws >= joint.lower.to_numpy()) & (draws <= joint.upper.to_numpy())
    assert inside.all(axis=1).mean() == pytest.approx(0.8, abs=0.002)
    assert (posterior.band(at, 0.8, "prediction").upper > joint.upper).all()
    assert posterior.band([3.0], derivative=1).se[0] > posterior.band([1.0], derivative=1).se[0]
    assert posterior.variance_components.estimate[0] == pytest.approx(posterior.sigma)
    assert "0 divergences" in posterior.summary()
    assert_array_equal(pickle.loads(pickle.dumps(posterior)).band(), posterior.band())
    assert_allclose(posterior.plot().lines[0].get_ydata(), posterior.predict(posterior.band().x))
    with pytest.raises(bsm.InputError, match="not linear"):
        _ = posterior.linear


def test_arviz_reads_it(posterior):
    idata = posterior.idata
    assert {"lam", "sigma", "edf"} <= set(az.summary(idata).index)
    assert az.plot_trace(idata, var_names=["sigma"]) is not None
    sigma, theta = (idata.posterior[name].to_numpy()[1, 5] for name in ("sigma", "theta"))
    density = stats.norm.logpdf(Y, theta[0] + posterior.basis(X) @ theta[1:], sigma)
    assert_allclose(idata.log_likelihood["y"][1, 5], density)
    assert az.loo(idata, pointwise=True).pareto_k.shape == (60,)


def test_a_seed_repeats_and_too_few_draws_warn(fit):
    with pytest.warns(UserWarning, match="effective sample size"):
        first, second = (fit.sample(20, 2, seed=3, tune=30, cores=cores) for cores in (1, 2))
    assert_array_equal(first.fitted, second.fitted)


def test_the_cores_do_not_change_many_draws(fit):
    first, second = (fit.sample(600, 2, seed=3, cores=cores) for cores in (1, 2))
    assert_array_equal(first.idata.posterior["theta"], second.idata.posterior["theta"])


def test_priors_by_name(fit):
    priors = {"lam": pm.LogNormal.dist(3, 0.01)}
    assert fit.sample(200, 1, 0, priors, **QUICK).smoothing["lam"] == pytest.approx(
        np.exp(3), rel=0.01
    )
    stiff, loose = (fit.prior_draws(200, X, seed=0, priors=p) for p in (priors, None))
    assert np.median(np.abs(stiff - np.polyval(np.polyfit(X, Y, 1), X))) < 0.01
    assert np.median(np.abs(loose - np.polyval(np.polyfit(X, Y, 1), X))) > 0.1
    assert len(fit.plot("prior", n=5).lines) == 5
    with pytest.raises(bsm.InputError, match="Did you mean 'lam'"):
        fit.sample(priors={"lamb": priors["lam"]})


def test_default_priors_are_free_of_units(fit):
    moved = bsm.smooth(1e3 * X + 7, 1e-3 * Y, knots=1e3 * BREAKS + 7)
    assert_allclose(
        1e3 * moved.sample(30, 1, 0, tune=30).sigma, fit.sample(30, 1, 0, tune=30).sigma, rtol=1e-3
    )


SLEEP = bsm.datasets.load("sleepstudy").assign(
    z=lambda d: d.index % 7, pair=lambda d: d.subject % 3
)


@pytest.mark.parametrize(
    "terms",
    [
        "s(days)",
        "s(days) + s(z)",
        "te(days, z, k=4) + s(days, basis='gp', k=6)",
        "s(days, adaptive=True) + re(subject)",
        "s(days) + s(days, group=subject, k=5, correlated=1) + re(z)",
    ],
)
def test_the_ops_gradient_is_exact(terms):
    fit = bsm.fit(f"reaction ~ {terms}", SLEEP).core.smoother
    priors = parameters_of(fit.solution, fit.errors, {})
    op = LogPosterior(Evidence(Posed(fit.solution.marginal, list(priors.others)), priors))

    def evaluate(z):
        op.perform(None, [z], found := [[None], [None]])
        return found[0][0], found[1][0]

    z = np.random.default_rng(0).normal(0, 0.3, len(priors.start))
    slopes = [(evaluate(z + h)[0] - evaluate(z - h)[0]) / 2e-5 for h in 1e-5 * np.eye(len(z))]
    assert_allclose(evaluate(z)[1], slopes, atol=1e-4)


@pytest.mark.parametrize("more", [{}, {"correlation": "ar1"}], ids=str)
@pytest.mark.parametrize("span", [12.0, 0.01], ids=["above the floor", "below it"])
def test_the_gradient_is_exact_under_varying_noise(more, span, monkeypatch):
    formula = "reaction ~ s(days) + re(subject)"
    fit = bsm.fit(formula, SLEEP, method="spline", noise="varying", **more).core.smoother
    monkeypatch.setattr("bayesmooth.inference.noise.curve.SPAN", span)
    priors, marginal = parameters_of(fit.solution, fit.errors, {}), fit.solution.marginal
    varying = Varying(marginal, fit.errors)
    evidence = Evidence(Posed(marginal, list(priors.others)), priors, varying)
    z = np.append(priors.start, varying.start)
    z += np.random.default_rng(0).normal(0, 0.3, len(z))
    slopes = [(evidence(z + h)[0] - evidence(z - h)[0]) / 2e-5 for h in 1e-5 * np.eye(len(z))]
    assert_allclose(evidence(z)[1], slopes, atol=1e-4)


@pytest.mark.long
def test_the_axes_start_at_a_mode_that_is_far_from_the_fitted_noise():
    formula = "weight ~ s(time, by=diet) + s(time, group=chick, k=5)"
    fit = bsm.fit(formula, bsm.datasets.load("chickweight")).core.smoother
    priors, marginal = parameters_of(fit.solution, fit.errors, {}), fit.solution.marginal
    posed, varying = Posed(marginal, list(priors.others)), Varying(marginal.unfolded(), fit.errors)
    op = LogPosterior(Evidence(posed, priors, varying))
    op.perform(None, [np.zeros(len(op.default))], found := [[None], [None]])
    assert np.abs(found[1][0]).max() < 0.5


@pytest.mark.long
def test_varying_noise_has_the_posterior_of_the_explicit_model():
    y = np.sin(6 * X) + np.random.default_rng(1).normal(0, 0.1 * np.exp(2 * X))
    fit = bsm.smooth(X, y, knots=BREAKS, noise="varying")
    ours = fit.sample(1000, 2, seed=1)
    with fit.pymc_model():
        trace = pm.sample(3000, tune=500, chains=1, random_seed=1, progressbar=False)
    mu, noise = (trace.posterior[name].to_numpy()[0] for name in ("mu", "noise"))
    assert np.abs((mu.mean(axis=0) - ours.fitted) / mu.std(axis=0)).max() < 0.15
    assert_allclose(mu.std(axis=0), ours.band(X).se, rtol=0.12)
    drawn = ours.core.smoother.sampled.extra["noise"]
    assert np.abs((drawn.mean(axis=0) - noise.mean(axis=0)) / noise.std(axis=0)).max() < 0.2


def test_groups_stay_near_reml():
    fit = bsm.fit("reaction ~ s(days, by=C(pair)) + re(subject)", SLEEP, method="spline")
    posterior = fit.sample(300, 1, seed=0, **QUICK)
    table = posterior.variance_components
    assert fit.variance_components.estimate.between(table.lower, table.upper).all()
    for at in ({"days": 3, "pair": 2}, SLEEP[:1]):
        assert posterior.band(at).se[0] == pytest.approx(fit.band(at).se[0], rel=0.2)
    ours, theirs = (each.contrast({"pair": 1}, {"pair": 0}, [4]) for each in (posterior, fit))
    assert ours.estimate[0] == pytest.approx(theirs.estimate[0], abs=theirs.se[0] / 4)
    assert posterior.idata.posterior["lam"].curve.to_numpy().tolist() == fit.terms.term.tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"knots": "all"},
        {"method": "gp"},
        {"method": "truncated"},
        {"method": "pspline"},
        {"method": "polynomial"},
        {"method": "cyclic", "period": 1},
        {"method": "fourier", "period": 1},
    ],
    ids=str,
)
def test_every_basis_samples(options):
    fit = bsm.smooth(X, Y, **options)
    assert_allclose(fit.sample(150, 1, 0, tune=100).fitted, fit.fitted, atol=0.12)


@pytest.mark.long
def test_the_posterior_of_rho_is_that_of_quadrature():
    data = bsm.datasets.load("lakehuron")
    drawn = bsm.fit("level ~ year", data, correlation="ar1").sample(1000, 2, 0, cores=1)
    rhos, log_sigma = np.linspace(0.4, 0.9995, 400), np.arange(-1, 3, 0.02)
    line, logs = np.c_[np.ones(98), data.year - 1920], []
    for rho in rhos:
        lower = np.linalg.cholesky(
            rho ** np.abs(np.subtract.outer(data.year.array, data.year.array))
        )
        x, y = np.linalg.solve(lower, line), np.linalg.solve(lower, data.level)
        own = -96 * log_sigma - np.linalg.lstsq(x, y)[1] * np.exp(-2 * log_sigma) / 2
        own += stats.logistic.logpdf(log_sigma, np.log(data.level.std()))
        logs.append(own - np.log(lower.diagonal()).sum() - np.linalg.slogdet(x.T @ x)[1] / 2)
    weights, shares = np.exp(logs - np.max(logs)).sum(axis=1), [0.1, 0.5, 0.9]
    found = np.quantile(drawn.idata.posterior["rho"], shares)
    assert_allclose(np.interp(found, rhos, weights.cumsum() / weights.sum()), shares, atol=0.04)


def test_a_length_scale_is_sampled():
    fit = bsm.smooth(X, Y, "gp", k=15)
    drawn = fit.sample(300, 1, 0)
    low, high = np.quantile(drawn.idata.posterior["lengthscale"], [0.05, 0.95])
    assert 1.5 * low < high
    assert low < fit.smoothing["lengthscale"] < high
    assert_allclose(drawn.band(X).se, fit.band(X).se, rtol=0.2)


def test_draws_keep_their_shape():
    drawn = bsm.smooth(X, X + Y / 4, k=10, shape="increasing").sample(100, 1, 0)
    assert np.diff(drawn.draws(100, np.linspace(-1, 2, 50))).min() > -1e-9


def test_idata_serves_the_whole_workflow(posterior, tmp_path):
    idata = posterior.idata
    new, theta = idata.posterior_predictive["y"], idata.posterior["theta"].to_numpy()
    errors = new.to_numpy() - theta[..., :1] - theta[..., 1:] @ posterior.basis(X).T
    assert np.std(errors / idata.posterior["sigma"].to_numpy()[..., None]) == pytest.approx(
        1, abs=0.01
    )
    assert_array_equal(idata.posterior_predictive["y"][1, 7, :3], new.to_numpy()[1, 7, :3])
    assert np.median(idata.prior["sigma"]) == pytest.approx(Y.std(), rel=0.2)
    assert idata.prior_predictive["y"].shape == (1, 1000, 60)
    assert_array_equal(idata.constant_data["x"], X)
    assert stats.kstest(az.loo_pit(idata)["y"], "uniform").pvalue > 0.05
    line = bsm.smooth(X, Y, lam=np.inf).sample(300, 2, 0, cores=1).idata
    assert az.compare({"line": line, "curve": idata}).index[0] == "curve"
    assert az.plot_ppc_dist(idata, num_samples=5) is not None
    posterior.save(tmp_path / "fit")
    assert_array_equal(bsm.load(tmp_path / "fit").idata.prior["lam"], idata.prior["lam"])


@pytest.mark.long
@pytest.mark.parametrize("seed", [2, 4, 8])
def test_the_chains_reach_the_ridge_where_rho_nears_one(seed):
    x, shocks = np.linspace(0, 1, 48), np.random.default_rng(3).normal(size=48)
    y = np.sin(5 * x) + lfilter([0.3], [1, -0.7], shocks)
    drawn = bsm.smooth(x, y, "spline", correlation="ar1").sample(seed=seed).idata.posterior
    assert 0.009 < (drawn["sigma"] > 1.5).mean() < 0.03  # long runs of NUTS give about 0.018
