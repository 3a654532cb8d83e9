import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bayesmooth as bsm

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"x": RNG.random(300) + 0.5, "z": RNG.random(300), "i": RNG.choice([7, 3], 300)}
)
DATA["g"], DATA["odd name"] = RNG.choice(list("abc"), 300), RNG.random(300)
DATA["y"] = np.sin(5 * DATA.x) + DATA.z * DATA.x + 2 * (DATA.g == "b") + RNG.normal(0, 0.2, 300)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x",
        "y ~ 1",
        "y ~ 0 + x",
        "y ~ x * g + C(i)",
        "y ~ g:C(i) + x:z",
        "y ~ 0 + g + g:np.log(x)",
        "y ~ C(g, Treatment('b')) + I(x ** 2) + Q('odd name')",
        "y ~ C(g, Sum) * center(x) + I(z > 0.5)",
        "np.exp(y / 4) ~ C(g, levels=['c', 'a', 'b']) + standardize(z)",
    ],
)
def test_parametric_terms_are_least_squares(formula):
    fit, ols = bsm.fit(formula, DATA), smf.ols(formula, DATA).fit()
    table = fit.coefficients
    assert table.term.tolist() == ols.params.index.tolist()
    assert_allclose(table[["lower", "upper"]], ols.conf_int(), atol=1e-9)
    assert_allclose(table.p_value, ols.pvalues, rtol=1e-6)
    assert_allclose(fit.predict(DATA[:7]), ols.fittedvalues[:7], atol=1e-9)
    assert_allclose(fit.residuals, ols.resid, atol=1e-9)


def test_smooth_and_fit_are_one_path():
    assert_array_equal(bsm.fit("y ~ s(x)", DATA).fitted, bsm.smooth(DATA.x, DATA.y).fitted)


@pytest.mark.parametrize(
    "wrap",
    [pl.from_pandas, lambda d: pl.from_pandas(d).lazy(), pa.table, lambda d: d.to_dict("list")],
)
def test_any_table_gives_the_same_fit(wrap):
    data = DATA.assign(g=DATA.g.mask(DATA.index == 4))
    formula = "y ~ s(x, by=g) + C(i)"
    fit, plain = bsm.fit(formula, wrap(data), weights="z"), bsm.fit(formula, data, weights=data.z)
    assert_array_equal(fit.fitted, plain.fitted)
    assert_array_equal(fit.predict(wrap(data[:9])), plain.fitted[:9])
    assert fit.n_dropped == 1


@pytest.mark.parametrize("formula", ["y ~ x + s(x)", "y ~ 0 + s(x)", "y ~ s(x) + x + I(2 * x)"])
def test_spanned_columns_are_dropped(formula):
    assert_allclose(bsm.fit(formula, DATA).fitted, bsm.fit("y ~ s(x)", DATA).fitted, atol=1e-7)


def test_a_common_curve_and_deviations():
    fit = bsm.fit("y ~ s(x) + s(x, by=g) + z", DATA)
    assert fit.sigma == pytest.approx(0.21, abs=0.02)
    assert fit.terms.term.tolist() == ["s(x)", *(f"s(x, by=g)[{level}]" for level in "abc")]


def test_terms_add_up_and_are_centred():
    fit = bsm.fit("y ~ s(x, name='trend') + s(z) + g", DATA)
    parts = [fit.predict(term=name) for name in ("trend", "s(z)", "g")]
    assert_allclose(sum(parts) + fit.coefficients.estimate[0], fit.fitted)
    assert_allclose(np.mean(parts[:2], axis=1), 0, atol=1e-10)
    assert list(fit.band(term="s(z)").columns[:2]) == ["z", "estimate"]
    assert fit.terms.edf.sum() + 3 == pytest.approx(fit.edf)


def test_varying_coefficient():
    fit = bsm.fit("y ~ s(x) + s(x, by=z) + g", DATA)
    band = fit.band({"x": [0.7, 1.0, 1.3], "z": 1.0}, term="s(x, by=z)")
    assert ((band.lower < band.x) & (band.x < band.upper)).all()


@pytest.mark.parametrize("wrt", ["x", "z"])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_derivatives_follow_the_chain_rule(wrt, order):
    formula = "y ~ s(np.log(x), by=I(z ** 2 + x), basis='polynomial', degree=6) + g:np.sqrt(x):z"
    fit, at = bsm.fit(formula, DATA), DATA[:5]
    above, below = (
        fit.predict(at.assign(**{wrt: at[wrt] + step}), derivative=order - 1, wrt=wrt)
        for step in (1e-5, -1e-5)
    )
    exact = fit.predict(at, derivative=order, wrt=wrt)
    assert_allclose(exact, (above - below) / 2e-5, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "labels",
    [
        lambda b: b.astype(int),
        lambda b: np.where(b, 3, 7),
        lambda b: np.where(b, 2**60, 2**60 + 1),
        lambda b: np.where(b, "yes", "no"),
        lambda b: pd.Categorical(np.where(b, "u", "v"), categories=["w", "v", "u"]),
    ],
)
def test_two_curves_two_apart_under_any_labels(labels):
    data = DATA.assign(h=labels(DATA.g == "b"))
    first, second = data.h[DATA.g == "b"].iloc[0], data.h[DATA.g != "b"].iloc[0]
    fit = bsm.fit("y ~ s(x, by=C(h)) + z", data)
    plain = bsm.fit("y ~ s(x, by=h) + z", DATA.assign(h=DATA.g == "b"))
    assert_allclose(fit.fitted, plain.fitted, atol=1e-5)
    contrast = fit.contrast({"h": first}, {"h": second}, kind="simultaneous")
    assert ((contrast.lower < 2) & (contrast.upper > 2) & contrast.differs).all()


def test_a_contrast_cancels_what_is_shared():
    fit = bsm.fit("y ~ s(x) + g", DATA)
    contrast = fit.contrast({"g": "b"}, {"g": "a"}, [0.6, 1.0, 9.0], kind="simultaneous")
    assert_allclose(contrast.se, fit.coefficients.se[1])
    assert_allclose(contrast.estimate, fit.coefficients.estimate[1])


def test_default_grid_and_at():
    fit = bsm.fit("y ~ s(x, by=g) + z + C(i)", DATA)
    grid = fit.band()
    assert grid.g.value_counts().tolist() == [200] * 3
    assert set(grid.z) == {DATA.z.median()}
    assert set(grid.i) == {DATA.i.mode()[0]}
    with pytest.raises(bsm.InputError, match="Unknown level of g 'd'"):
        fit.predict({"x": 1, "z": 0, "i": 3, "g": "d"})
    with pytest.raises(bsm.InputError, match="Is 'G' meant"):
        fit.predict({"x": 1, "z": 0, "i": 3, "G": "a"})


def test_a_date_is_a_number_in_a_parametric_term():
    data = DATA.assign(
        t=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.index, "D"), d=DATA.index
    )
    assert_allclose(bsm.fit("y ~ t + s(x)", data).fitted, bsm.fit("y ~ d + s(x)", data).fitted)


def test_options_may_name_the_callers_variables_and_the_fit_pickles():
    breaks, size = [0, 0.5, 1], 6
    fit = bsm.fit("y ~ s(z, knots=breaks) + s(center(x), k=size + 1) + C(g)", DATA)
    assert fit.smoothing["k"] == [len(breaks) + 2, size + 1]
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(DATA[:4]), fit.predict(DATA[:4]))


@pytest.mark.parametrize(
    ("formula", "message", "culprit"),
    [
        ("y ~ z + s(xx)", "Did you mean 'x'", "s(xx)"),
        ("y ~ s(x, knot=3)", "Did you mean 'knots'", "s(x, knot=3)"),
        ("y ~ s(x, basis='pspline', knots=3)", "does not apply", "s(x, basis='pspline', knots=3)"),
        ("y ~ s(x):g", r"s\(x, by=g\)", "s(x)"),
        ("y ~ s(x, 9)", "as in k=9", "s(x, 9)"),
        ("y ~ te(x)", "two or three", "te(x)"),
        ("y ~ te(x, z, k=(4, 5, 6))", "one for each", "te(x, z, k=(4, 5, 6))"),
        ("y ~ s(x):s(z)", r"te\(x, z\)", "s(x)"),
        ("y ~ x + open('f')", "Unknown function", "open('f')"),
        ("y ~ x.mean()", "Unknown function", "x.mean()"),
        ("y ~ x +", "Expected a noun", "+"),
        ("y ~ s(x, by=i)", r"by=C\(i\)", None),
        ("y ~ s(g)", "must hold numbers", None),
        ("y ~ np.log(z - 0.5)", "is nan where z = ", None),
        ("s(x)", "one response", None),
    ],
)
def test_errors_point_at_their_cause(formula, message, culprit):
    with pytest.raises(bsm.InputError, match=message) as caught:
        bsm.fit(formula, DATA)
    if culprit:
        text, carets = str(caught.value).splitlines()[-2:]
        assert text[carets.index("^") : len(carets)] == culprit


PIECES = [*"xzgi()+-*:/,=~01 '[]", "s(", "C(", "I(", "re(", "np.log(", "by=", "group=", "k=", "**"]
TERMS = st.sampled_from(["x", "g", "s(x)", "s(z, by=g)", "C(i)", "re(g)", "1", "I(g == 'a')"])


@settings(max_examples=400)
@given(st.text(max_size=12) | st.lists(st.sampled_from(PIECES) | TERMS, max_size=8).map("".join))
def test_any_text_gives_a_model_or_an_input_error(text):
    try:
        fit = bsm.fit(f"y ~ {text}", DATA[:60])
    except bsm.InputError:
        return
    assert np.isfinite(fit.fitted).all()
