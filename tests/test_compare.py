import numpy as np
import pytest
from oracle import wave

import bayesmooth as bsm

X, Y = wave(60)


@pytest.mark.parametrize(
    "options",
    [{"lam": 1e-3, "knots": np.linspace(0, 1, 9)}, {"method": "kernel", "bandwidth": 0.15}],
)
def test_the_shortcut_equals_refitting(options):
    errors = [
        Y[i] - bsm.smooth(np.delete(X, i), np.delete(Y, i), **options).predict(X[i])[0]
        for i in range(60)
    ]
    table = bsm.compare({"one": bsm.smooth(X, Y, **options)})
    assert table.loo_rmse["one"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_thresholding_and_robust_fits_are_not_flattered():
    fits = {
        "spline": bsm.smooth(X, Y),
        "line": bsm.smooth(X, Y, df=2),
        "rough": bsm.smooth(X, Y, "wavelet", threshold=0.01),
        "robust": bsm.smooth(X, Y, "loess", robust=True, span=0.5),
    }
    table = bsm.compare(fits)
    assert table.validation.tolist() == ["leave-one-out"] * 2 + ["20 folds"] * 2
    assert table.loo_rmse["rough"] > table.loo_rmse["spline"]
    assert table.rmse_diff["line"] > 2 * table.rmse_diff_se["line"] > 0
    assert table.log_score_diff.max() == 0
    assert [ax.get_title().split()[0] for ax in bsm.plot(fits)] == list(fits)


def test_whole_groups_can_be_left_out():
    data = bsm.datasets.load("sleepstudy")
    fits = {f: bsm.fit(f"reaction ~ {f}", data) for f in ("days", "days + re(subject)")}
    rows, subjects = bsm.compare(fits).loo_rmse, bsm.compare(fits, holdout="subject").loo_rmse
    assert rows.iloc[1] < 0.7 * rows.iloc[0]
    assert subjects.iloc[1] == pytest.approx(subjects.iloc[0])
    assert bsm.compare({"days": fits["days"]}, "subject").loo_rmse.iloc[0] == subjects.iloc[0]
    assert bsm.compare(fits, holdout=data.subject).loo_rmse.equals(subjects)


def test_fits_of_other_rows_are_refused():
    with pytest.raises(bsm.InputError, match="same rows"):
        bsm.compare({"all": bsm.smooth(X, Y), "some": bsm.smooth(X[1:], Y[1:])})
