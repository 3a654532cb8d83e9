"""Surfaces: against dense solvers, under changes of unit and direction, and in each interface."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracle import Ridge, restricted_deviance, spline
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import xlogy

import bayesmooth as bsm


def truth(x, z):
    return np.sin(5 * x) * np.cos(3 * z) + z


def field(n=300, seed=0, surface=truth, sigma=0.2):
    rng = np.random.default_rng(seed)
    x, z = rng.random((2, n))
    labels = {"g": rng.choice(["a", "b"], n), "site": rng.integers(0, 12, n)}
    data = pd.DataFrame({"x": x, "z": z, "mean": surface(x, z)} | labels)
    return data.assign(y=data["mean"] + rng.normal(0, sigma, n))


DATA, AT = field(), field(20, 1)


def margin(values, k, beyond):
    """Give B-splines, a root of their mean squares over the quantiles, and their penalty's root."""
    functions, root = spline(np.quantile(values, np.linspace(0, 1, k - 2)))
    rows = functions(np.quantile(values, np.linspace(0, 1, 400)))
    rows = np.r_[2 * rows[0] - rows[1 : beyond + 1], rows, 2 * rows[-1] - rows[-1 - beyond : -1]]
    mass = np.linalg.qr(rows / np.sqrt(len(rows)), mode="r")
    sizes = np.linalg.svd(root @ np.linalg.inv(mass), compute_uv=False)
    return functions, mass, root / sizes[k - 3]  # so that the gentlest wiggle has a penalty of 1


def tensor(k, lam, interaction=False):
    """Give the design at any rows, and the root of the penalty."""
    parts = [
        margin(DATA[x], size, 0 if interaction else 67) for x, size in zip("xz", k, strict=True)
    ]
    if interaction:  # keep the functions that average zero
        for j, (functions, mass, root) in enumerate(parts):
            kept = np.linalg.svd((mass.T @ mass).sum(axis=0)[None])[2][1:].T
            parts[j] = lambda v, f=functions, c=kept: f(v) @ c, mass @ kept, root @ kept
    (f, mass_x, root_x), (g, mass_z, root_z) = parts
    roots = lam[0] ** 0.5 * np.kron(root_x, mass_z), lam[1] ** 0.5 * np.kron(mass_x, root_z)
    return lambda d: np.einsum("ia,ib->iab", f(d.x), g(d.z)).reshape(len(d), -1), np.vstack(roots)


@pytest.mark.parametrize("term", ["te", "ti"])
def test_a_tensor_product_matches_the_dense_solver(term):
    fit = bsm.fit(f"y ~ {term}(x, z, k=(7, 6), lam=(0.5, 3))", DATA)
    design, root = tensor((7, 6), (0.5, 3), term == "ti")
    if term == "ti":
        design, root = (
            lambda d, own=design: np.c_[np.ones(len(d)), own(d)],
            np.pad(root, ((0, 0), (1, 0))),
        )
    dense, band = Ridge(design(DATA), root, DATA.y.to_numpy()), fit.band(DATA[:20])
    assert_allclose(fit.fitted, dense.fitted, atol=1e-8)
    assert_allclose(band.se, dense.se(design(DATA[:20])), rtol=1e-6)
    assert fit.edf == pytest.approx(dense.edf)


def test_both_margins_have_their_reml_estimates():
    def criterion(lam):
        design, root = tensor((7, 6), lam)
        values, vectors = np.linalg.eigh(root.T @ root)
        wiggles = design(DATA) @ vectors[:, 4:] / np.sqrt(values[4:])
        fixed = np.c_[np.ones(300), DATA.x, DATA.z, DATA.x * DATA.z]
        return restricted_deviance(DATA.y, fixed, np.eye(300) + wiggles @ wiggles.T)

    lam = np.array(bsm.fit("y ~ te(x, z, k=(7, 6))", DATA, method="spline").smoothing["lam"])
    best = minimize(lambda logs: criterion(np.exp(logs)), np.zeros(2), bounds=[(-9, 14)] * 2)
    assert criterion(lam) == pytest.approx(best.fun, abs=0.01)
    assert lam[0] == pytest.approx(np.exp(best.x[0]), rel=0.02)


def test_a_thin_plate_spline_is_near_the_exact_one():
    fit, points = bsm.fit("y ~ s(x, z, k=150)", DATA, method="spline"), DATA[["x", "z"]].to_numpy()
    squares, plane = cdist(points, points, "sqeuclidean"), np.c_[np.ones(300), points]
    free = np.linalg.svd(plane)[0][:, 3:]
    values, vectors = np.linalg.eigh(free.T @ xlogy(squares, squares) @ free)
    lams = np.geomspace(1e-4, 10, 2000)[:, None]
    kept = values / (values + lams)
    kept = kept[np.argmin(np.abs(3 + kept.sum(axis=1) - fit.edf))]
    exact = DATA.y - free @ vectors @ ((1 - kept) * (vectors.T @ free.T @ DATA.y))
    assert np.sqrt(np.mean(((fit.fitted - exact) / fit.band(DATA).se) ** 2)) < 0.15


def test_te_does_not_depend_on_units():
    fit, moved = (bsm.fit("y ~ te(x, z)", d) for d in (DATA, DATA.assign(x=DATA.x * 1e6 + 5e7)))
    at = AT.assign(x=AT.x * 1e6 + 5e7)
    assert_allclose(moved.band(at)[["estimate", "se"]], fit.band(AT)[["estimate", "se"]], atol=1e-5)


@pytest.mark.parametrize("angle", [0.3, np.pi / 4, 2.0])
def test_a_thin_plate_spline_does_not_depend_on_direction(angle):
    c, s = 1000 * np.cos(angle), 1000 * np.sin(angle)
    turned = DATA.assign(x=c * DATA.x - s * DATA.z, z=s * DATA.x + c * DATA.z)
    fit, other = (bsm.fit("y ~ s(x, z)", data) for data in (DATA, turned))
    assert np.abs((fit.fitted - other.fitted) / fit.band(DATA).se).max() < 0.01


@pytest.mark.parametrize("term", ["te(x, z)", "s(x, z)", "te(np.sqrt(x + 1), z, by=mean)"])
@pytest.mark.parametrize("wrt", ["x", "z"])
def test_partial_derivatives(term, wrt):
    fit = bsm.fit(f"y ~ {term}", DATA)
    for order in (1, 2):
        above, below = (
            fit.predict(AT.assign(**{wrt: AT[wrt] + step}), derivative=order - 1, wrt=wrt)
            for step in (1e-6, -1e-6)
        )
        assert_allclose(
            fit.predict(AT, derivative=order, wrt=wrt), (above - below) / 2e-6, atol=1e-3
        )


def test_a_matrix_gives_te_and_its_smoothing_gives_it_again():
    points = DATA[["x", "z"]].to_numpy()
    fit = bsm.smooth(points, DATA.y)
    assert_allclose(fit.fitted, bsm.fit("y ~ te(x, z)", DATA).fitted)
    assert_allclose(
        bsm.smooth(DATA[["x", "z"]], DATA.y, **fit.smoothing).fitted, fit.fitted, atol=1e-8
    )
    assert_allclose(fit.predict(points[:5]), fit.fitted[:5])


def test_only_the_rough_margin_grows():
    data = field(1500, surface=lambda x, z: np.sin(50 * x) * (1 + z))
    fit = bsm.fit("y ~ te(x, z)", data)
    along, across = fit.smoothing["k"]
    assert along > 30 > 12 > across
    assert np.mean((fit.fitted - data["mean"]) ** 2) < 0.004
    assert not bsm.fit("y ~ te(x, z, k=8)", data).check().set_index("check").ok["basis"]


def test_a_fine_chequerboard_is_found():
    data = field(3000, surface=lambda x, z: np.sin(35 * x) * np.sin(35 * z), sigma=0.5)
    assert np.mean((bsm.fit("y ~ te(x, z)", data).fitted - data["mean"]) ** 2) < 0.05


def test_bands_hold():
    held = []
    for data in (field(200, seed) for seed in range(12)):
        fit = bsm.fit("y ~ te(x, z)", data)
        inner, joint = (fit.band(data[:40], kind=kind) for kind in ("pointwise", "simultaneous"))
        held.append([band["mean"].between(band.lower, band.upper) for band in (inner, joint)])
    assert np.mean(held, axis=(0, 2))[0] > 0.92
    assert np.all(held, axis=2)[:, 1].sum() >= 10


def test_the_interaction_is_tested():
    formula = "y ~ s(x) + s(z) + ti(x, z)"
    assert bsm.fit(formula, DATA).test(term="ti(x, z)").p_value < 1e-6
    additive = (field(120, seed, lambda x, z: np.sin(5 * x) + z**2) for seed in range(30))
    p = [bsm.fit(formula, d, method="spline", k=6).test(term="ti(x, z)").p_value for d in additive]
    assert np.sum(np.less(p, 0.05)) <= 4 < np.sum(np.less(p, 0.4))


def test_dates_and_cycles_are_margins():
    data = bsm.datasets.load("co2")
    data["date"] = pd.to_datetime(data[["year", "month"]].assign(day=15))
    fit = bsm.fit("co2 ~ te(date, month, basis=('spline', 'cyclic'), period=(None, 12), k=8)", data)
    band = fit.band({"date": "1980-01-01", "month": [0.5, 12.5, 5, 10]})
    assert band.estimate[0] == pytest.approx(band.estimate[1])
    assert 5 < band.estimate[2] - band.estimate[3] < 7
    assert not band.extrapolated.any()


def test_the_grid_is_marked_far_from_the_readings():
    ring = field(900).query("0.3 < ((x - 0.5) ** 2 + (z - 0.5) ** 2) ** 0.5 < 0.5")
    band = bsm.fit("y ~ s(x, z)", ring).band()
    radius = np.hypot(band.x - 0.5, band.z - 0.5)
    assert band.x.nunique() == band.z.nunique() == 40
    assert band.extrapolated[(radius < 0.17) | (radius > 0.63)].all()
    assert not band.extrapolated[radius.between(0.33, 0.45)].any()


@pytest.mark.parametrize("term", ["te(x, z)", "s(x, z)", "ti(x, z)"])
def test_awkward_layouts_give_a_fit_or_a_reason(term):
    for changed, reason in [
        ({"z": 2 * DATA.x}, "lie on one line"),
        ({"z": 1.0}, "2 distinct values of z"),
        ({"z": DATA.z.mask(DATA.index == 3, -999)}, "z = -999"),
    ]:
        with pytest.raises(bsm.InputError, match=reason):
            bsm.fit(f"y ~ {term}", DATA.assign(**changed))
    coarse = DATA.assign(x=(2 * DATA.x).round() / 2, z=DATA.z.round())
    clusters = DATA.assign(x=DATA.x.round() + DATA.x / 50, z=DATA.z.round() + DATA.z / 50)
    for data in (coarse, clusters):
        mean = truth(data.x, data.z)
        formula = f"y ~ {'s(x) + s(z) + ' * term.startswith('ti')}{term}"
        fit = bsm.fit(formula, data.assign(y=mean + DATA.y - DATA["mean"]))
        assert np.abs(fit.fitted - mean).max() < 0.15
        assert np.isfinite(fit.band().se).all()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ te(x, z, by=g)", {"k": 6}),
        ("y ~ s(x, z) + re(site)", {"k": 30}),
        ("y ~ te(x, z)", {"k": 6, "family": "t", "noise": "varying"}),
        ("count ~ te(x, z)", {}),
        ("y ~ te(x, z, basis=('gp', 'polynomial'))", {}),
    ],
)
def test_saved_fits_and_partitions_agree(formula, options, tmp_path):
    data = DATA.assign(count=np.random.default_rng(0).poisson(3 * np.exp(DATA["mean"])))
    fit, numbers = bsm.fit(formula, data, **options), ["estimate", "lower", "upper"]
    heights = np.log(fit.fitted / 3) if formula.startswith("count") else fit.fitted
    assert np.mean((heights - data["mean"]) ** 2) < 0.03
    fit.save(tmp_path / "fit")
    assert_allclose(bsm.load(tmp_path / "fit").band(AT)[numbers], fit.band(AT)[numbers], atol=1e-4)
    if "family" not in options:
        summed = bsm.fit(formula, dd.from_pandas(data, 2), **options)
        assert_allclose(summed.predict(AT), fit.predict(AT), atol=1e-3)


def test_correlated_noise_and_three_margins():
    data = field(400).assign(t=np.arange(400))
    errors = pd.Series(data.y - data["mean"]).ewm(alpha=0.3, adjust=False).mean() / 0.3
    fit = bsm.fit("y ~ te(x, z)", data.assign(y=data["mean"] + errors), correlation="ar1", time="t")
    assert fit.variance_components.estimate.iloc[-1] == pytest.approx(0.7, abs=0.1)
    fit = bsm.fit("y ~ te(x, z, t)", data.assign(y=data.y + data.x * data.t / 200))
    slopes = fit.predict({"x": [0.2, 0.8], "z": 0.5, "t": 200}, derivative=1, wrt="t")
    assert_allclose(200 * slopes, [0.2, 0.8], atol=0.15)


def test_surfaces_are_compared_and_drawn(tmp_path):
    data = DATA.assign(y=DATA.y + (DATA.g == "b") * (DATA.x > 0.5) * (2 * DATA.x - 1))
    fit = bsm.fit("y ~ te(x, z, by=g, k=6)", data)
    band = fit.contrast({"g": "b"}, {"g": "a"}, kind="simultaneous")
    assert band.differs[band.x.between(0.8, 0.9) & band.z.between(0.2, 0.8)].all()
    assert not band.differs[band.x < 0.4].any()
    for kind, panels in [("fit", 2), ("se", 2), ("slices", 2), ("contrast", 1), ("terms", 3)]:
        assert [ax.has_data() for ax in np.ravel(fit.plot(kind, Figure()))] == [True] * panels


def test_the_default_shrinks_the_product_of_the_coordinates():
    rng = np.random.default_rng(0)
    x, z = rng.random((2, 150))
    plane = {"x": x, "z": z, "y": x - 2 * z + rng.normal(0, 0.3, 150)}
    assert bsm.fit("y ~ te(x, z)", plane, lam=(np.inf, np.inf)).edf == pytest.approx(4)
    assert bsm.fit("y ~ te(x, z)", plane).mixed_model().X.shape[1] == 3
    twisted = plane | {"y": plane["y"] + 5 * x * z}
    assert bsm.fit("y ~ te(x, z)", twisted).test("linear").p_value < 1e-3


def test_a_large_surface_reaches_the_same_balance_from_its_gentlest_wiggles(monkeypatch):
    fit = bsm.fit("y ~ te(x, z, k=12)", DATA)
    monkeypatch.setattr("bayesmooth.inference.balancing.MANY", 100)
    assert_allclose(bsm.fit("y ~ te(x, z, k=12)", DATA).fitted, fit.fitted, atol=2e-3)
