"""One spline against the dense solver, closed forms and simulation."""

import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import Ridge, spline, wave
from scipy.interpolate import make_smoothing_spline

import bayesmooth as bsm

RNG = np.random.default_rng(7)
AWKWARD = {
    "uniform": RNG.random(100),
    # Twins at an end would cost the oracle its own accuracy; there the solvers check each other.
    "twins": np.concatenate([ten := RNG.random(10), ten + 1e-9, [0, 1]]),
    "ties": np.concatenate([np.full(80, 0.4), RNG.random(20)]),
    "window": np.concatenate([0.3 + 1e-4 * RNG.random(50), RNG.random(50)]),
    "log-normal": RNG.lognormal(0, 2, 100),
}
BREAKS = np.linspace(0, 1, 12)


def noisy(x):
    return np.sin(6 * x / x.max()) + np.random.default_rng(1).normal(0, 0.3, len(x))


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("order", [1, 2])
def test_agrees_with_the_dense_solver(name, order):
    x = AWKWARD[name]
    y, weights = noisy(x), 1 + np.arange(len(x)) % 3
    fit = bsm.smooth(x, y, "spline", weights=weights, order=order)
    breaks = np.quantile(np.unique(x), np.linspace(0, 1, fit.smoothing["k"] - 2))
    functions, root = spline(breaks, order)
    dense = Ridge(functions(x), np.sqrt(fit.smoothing["lam"]) * root, y, weights)
    band = fit.band(conditional=True)
    assert_allclose(fit.fitted, dense.fitted, atol=1e-6)
    assert_allclose(band.se, dense.se(functions(band.x)), rtol=1e-5)
    assert fit.edf == pytest.approx(dense.edf, rel=1e-6)


@pytest.mark.parametrize("name", AWKWARD)
def test_a_knot_at_every_x_agrees_with_the_dense_solver(name):
    x = AWKWARD[name]
    fit = bsm.smooth(x, noisy(x), knots="all")
    functions, root = spline(np.unique(x))
    dense = Ridge(functions(x), np.sqrt(fit.smoothing["lam"]) * root, noisy(x))
    assert_allclose(fit.fitted, dense.fitted, atol=1e-5)
    assert_allclose(fit.band(x, conditional=True).se, dense.se(functions(x)), rtol=1e-4)


@pytest.mark.parametrize("x", [AWKWARD["uniform"], AWKWARD["twins"][:-2]])
def test_the_chain_and_the_dense_form_give_one_band(x):
    data = {"x": x, "y": noisy(x)}
    chain, dense = bsm.smooth(**data, knots="all"), bsm.fit("y ~ 0 + s(x, knots='all')", data)
    assert_allclose(chain.fitted, dense.fitted, atol=1e-6)
    at = np.linspace(-0.2, 1.2, 30)
    for order in (0, 1, 2):
        ours, theirs = (fit.band(at, derivative=order) for fit in (chain, dense))
        assert_allclose(ours.estimate, theirs.estimate, atol=1e-4)
        assert_allclose(ours.se, theirs.se, rtol=0.01)


def test_lam_is_scipys():
    x = np.linspace(10, 70, 40)
    fit = bsm.smooth(x, noisy(x), knots="all", lam=25.0)
    assert_allclose(fit.fitted, make_smoothing_spline(x, noisy(x), lam=25.0)(x), atol=1e-9)


@pytest.mark.parametrize("select", ["reml", "gcv", "cv"])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_each_criterion_is_at_its_global_minimum(select, order):
    x, y = wave(50, 3)
    functions, root = spline(BREAKS, order)

    def criterion(lam):
        dense = Ridge(functions(x), np.sqrt(lam) * root, y)
        if select == "reml":
            return (50 - order) * np.log(dense.deviance) + dense.logdet - (14 - order) * np.log(lam)
        kept = 1 - (dense.edf / 50 if select == "gcv" else dense.matrix.diagonal())
        return np.mean(((y - dense.fitted) / kept) ** 2)

    lam = bsm.smooth(x, y, knots=BREAKS, order=order, select=select).smoothing["lam"]
    alternatives = [lam * 0.999, lam * 1.001, *np.logspace(-12, 4, 60)]
    assert criterion(lam) < min(map(criterion, alternatives))


@pytest.mark.parametrize("select", ["gcv", "cv"])
def test_cross_validation_agrees_between_solvers(select):
    x, y = wave(50, 3)
    chain = bsm.smooth(x, y, knots="all", select=select)
    assert_allclose(
        chain.fitted, bsm.smooth(x, y, knots=np.sort(x), select=select).fitted, atol=1e-5
    )


@pytest.mark.parametrize("knots", ["quantile", "all"])
def test_large_lam_tends_to_the_line(knots):
    x, y = wave()
    fits = [bsm.smooth(x, y, knots=knots, lam=lam) for lam in [*np.logspace(0, 14, 8), np.inf]]
    assert np.all(np.diff([fit.edf for fit in fits]) < 1e-11)
    for fit in fits[-3:]:
        assert_allclose(fit.fitted, np.polyval(np.polyfit(x, y, 1), x), atol=1e-9)
        assert fit.edf == pytest.approx(2, abs=1e-9)


def test_replicates_equal_their_weighted_means():
    x = np.repeat(np.linspace(0, 1, 20), 3)
    y, options = noisy(x), {"lam": 1e-3, "knots": BREAKS}
    means = bsm.smooth(x[::3], y.reshape(-1, 3).mean(axis=1), weights=[3] * 20, **options)
    assert_allclose(bsm.smooth(x, y, **options).fitted[::3], means.fitted, atol=1e-11)


@pytest.mark.parametrize("df", [2, 2.5, 9, 60])
def test_df_is_met(df):
    assert bsm.smooth(*wave(), df=df).edf == pytest.approx(df, abs=1e-7)


def test_beyond_the_data_a_line_continues_and_the_prior_widens_the_band():
    x, y = wave()
    fit, end = bsm.smooth(x, y, knots=BREAKS, lam=1e-3), np.array([1.0])
    functions, root = spline(BREAKS)
    dense, distance = Ridge(functions(x), 1e-3**0.5 * root, y), np.array([0.1, 1, 30])
    design = functions(end) + distance[:, None] * functions(end, 1)
    band = fit.band(1 + distance)
    assert_allclose(band.estimate, design @ dense.theta)
    variance = dense.variance(design) + distance**3 / 3 / 1e-3
    assert_allclose(band.se, dense.sigma * np.sqrt(variance), rtol=2e-3)


@pytest.mark.parametrize(("cycles", "n"), [(25, 1500), (60, 3000), (150, 20000)])
@pytest.mark.long
def test_the_basis_grows_to_a_wave_that_looks_like_noise(cycles, n):
    rng = np.random.default_rng(cycles)
    x = rng.random(n)
    truth = np.sin(2 * np.pi * cycles * x)
    fit = bsm.smooth(x, truth + rng.normal(0, 0.4, n), "auto" if cycles < 100 else "spline")
    assert np.mean((fit.fitted - truth) ** 2) < 0.017


def test_tiny_noise_on_a_steep_line_is_measured():
    x, y = wave(2000, sigma=0.3)
    fit = bsm.smooth(x, 1e9 * x + y)
    assert fit.sigma == pytest.approx(0.3, rel=0.05)
    assert_allclose(fit.fitted - 1e9 * x, bsm.smooth(x, y).fitted, atol=0.01)


@pytest.mark.parametrize("n", [3, 4, 5])
@pytest.mark.parametrize("knots", ["quantile", "all"])
def test_the_smallest_samples_give_a_finite_band(n, knots):
    for seed in range(10):
        band = bsm.smooth(*wave(n, seed), knots=knots).band(kind="simultaneous")
        assert ((band.upper - band.lower).between(1e-3, 1e3)).all()


@pytest.mark.long
def test_a_faint_curve_is_covered():
    rng, pointwise, joint = np.random.default_rng(8), [], []
    for _ in range(200):
        x = np.sort(rng.random(100))
        truth = x + 0.15 * np.sin(2 * np.pi * x)
        fit = bsm.smooth(x, truth + rng.normal(0, 0.3, 100))
        inner, outer = fit.band(x[::5]), fit.band(x[::5], kind="simultaneous")
        pointwise.append(np.mean((inner.lower < truth[::5]) & (truth[::5] < inner.upper)))
        joint.append(np.all((outer.lower < truth[::5]) & (truth[::5] < outer.upper)))
    assert np.mean(pointwise) > 0.92
    assert np.mean(joint) > 0.92


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "splin"}, "Did you mean 'spline'"),
        ({"knot": 3}, "Did you mean 'knots'"),
        ({"period": 1}, "does not apply"),
        ({"lam": -1}, "at least 0"),
        ({"lam": 1, "df": 4}, "only one"),
        ({"df": 1}, "runs from 2"),
        ({"k": 3}, "from 4 to 2,000"),
        ({"k": 10**9}, "from 4 to 2,000"),
        ({"order": 4}, "from 1 to 3"),
        ({"knots": [0.2, 0.5, 1]}, "both ends"),
        ({"knots": [0, 0.5, 0.5, 1]}, "repeated"),
        ({"knots": [0, 0.5, 1], "k": 9}, "disagrees"),
        ({"lam": 0, "k": 200}, "do not determine"),
        ({"select": "aic"}, "Choose from"),
        ({"method": "cyclic"}, "period is required"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(bsm.InputError, match=message):
        bsm.smooth(*wave(), **options)


def test_a_plain_fit_imports_nothing_heavy():
    code = (
        "import sys, bayesmooth as b; f = b.smooth(range(9), [1, 3, 2] * 3); f.band();"
        "print({'pymc', 'statsmodels', 'matplotlib', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_wrong_weights_do_not_pass_for_a_wave():
    x, y = wave(6000)
    fit = bsm.smooth(x, y, weights=np.random.default_rng(1).random(6000))
    assert fit.smoothing["k"] == bsm.smooth(x, y).smoothing["k"]
    assert fit.check().ok[0]


def test_renaming_one_bands_columns_leaves_the_next_alone():
    fit = bsm.smooth(*wave())
    first = fit.band()
    first.columns.name = "mine"
    with suppress(ValueError):  # newer pandas refuses
        first.columns.values[1] = "mean"
    assert (fit.band().columns[1], fit.band().columns.name) == ("estimate", None)
