"""Several curves that share one σ, with few rows for each."""

import numpy as np
import pytest

import bayesmooth as bsm


def levels(count, rows, frequency, noise, seed=0):
    rng = np.random.default_rng(seed)
    x, g = np.tile(np.linspace(0, 10, rows), count), np.repeat(np.arange(count), rows)
    truth = np.sin(frequency * x)
    return {"x": x, "g": g, "site": np.arange(len(x)) % 7, "y": rng.normal(truth, noise)}, truth


@pytest.mark.parametrize("groups", ["", " + re(site)"])
@pytest.mark.parametrize("design", [(20, 20, 2), (20, 15, 1.5)])
def test_levels_that_gain_only_by_bending_together_do_so(design, groups):
    data, truth = levels(*design, noise=0.3)
    chosen, common = (
        bsm.fit(f"y ~ s(x, by=C(g)){groups}", data, method="spline", lam=lam)
        for lam in (None, 0.01)
    )
    assert chosen.core.smoother.estimate.evidence < common.core.smoother.estimate.evidence
    assert np.std(chosen.fitted - truth) < 0.3


def test_additive_curves_are_found_where_each_hides_the_others():
    errors = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        a, b, c = rng.uniform(0, 10, (3, 50))
        truth = np.sin(2 * a) + np.sin(2 * b) + np.cos(c)
        data = {"a": a, "b": b, "c": c, "y": rng.normal(truth, 0.1)}
        errors.append(
            np.std(bsm.fit("y ~ s(a) + s(b) + s(c)", data, method="spline", k=20).fitted - truth)
        )
    assert max(errors) < 0.2


@pytest.mark.parametrize("groups", ["", " + re(site)"])
@pytest.mark.long
def test_bands_hold_where_reml_would_interpolate(groups):
    def coverage(seed):
        data, truth = levels(3, 10, 1, 0.1, seed)
        band = bsm.fit(f"y ~ s(x, by=C(g)){groups}", data).band(data)
        return np.mean((band.lower < truth) & (truth < band.upper))

    assert np.mean([coverage(seed) for seed in range(8 if groups else 20)]) > 0.9


@pytest.mark.parametrize("groups", ["", " + re(site)"])
def test_a_stated_df_holds_when_the_noise_is_brought_back(groups):
    data = levels(3, 10, 1, 0.1)[0] | {"z": np.random.default_rng(0).random(30)}
    fit = bsm.fit(f"y ~ s(x, by=C(g)) + s(z, df=4){groups}", data, method="spline")
    assert fit.terms.edf.iloc[3] == pytest.approx(3)
    assert 0.02 < fit.sigma < 0.2


def test_levels_without_noise_are_still_followed_closely():
    data, truth = levels(3, 30, 1, 0)
    assert np.abs(bsm.fit("y ~ s(x, by=C(g))", data).fitted - truth).max() < 0.002


@pytest.mark.parametrize("seed", [5, 6, 9])
@pytest.mark.long
def test_the_bias_that_levels_share_is_not_taken_for_correlation(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 900)
    data = {"x": x, "g": np.arange(900) // 15, "y": rng.normal(np.sin(x), 0.3)}
    assert bsm.fit("y ~ s(x, by=C(g))", data).check().set_index("check").ok["autocorrelation"]


@pytest.mark.parametrize(
    ("count", "rows", "frequency"), [(12, 15, 1.5), (30, 15, 1.5), (30, 30, 2)]
)
def test_a_quick_wave_in_each_group_is_not_taken_for_noise(count, rows, frequency):
    x, g = np.linspace(0, 10, count * rows), np.arange(count * rows) % count
    truth = np.sin(frequency * x + g)
    data = {"x": x, "g": g, "y": np.random.default_rng(0).normal(truth, 0.2)}
    assert np.std(bsm.fit("y ~ s(x) + s(x, group=g)", data, method="spline").fitted - truth) < 0.25
