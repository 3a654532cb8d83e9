"""Values from R. The folder reference/ has the script that made them, and their credits."""

import json
from pathlib import Path

import numpy as np
import pytest

import bayesmooth as bsm

EXPECTED = json.loads((Path(__file__).parent / "reference" / "expected.json").read_text())


def measured(fit, field, at):
    if field in ("estimate", "se"):
        return fit.band(at, conditional=True)[field]
    if field in ("edf", "sigma", "fitted"):
        return getattr(fit, field)
    if field.startswith("df_"):
        return getattr(fit.linear, field)
    if field.startswith("sd_") or field in ("corr", "rho"):
        name = "sd_intercept" if field in ("sd_outer", "sd_inner") else field
        rows = fit.variance_components[fit.variance_components.parameter == name]
        return rows.estimate.iloc[int(field == "sd_inner")]
    return fit.smoothing[field]


@pytest.mark.parametrize("case", EXPECTED, ids=lambda case: case["id"])
def test_agrees_with_r(case):
    data = bsm.datasets.load(case["data"].removesuffix(".csv"))
    weights = data[case["weights"]] if "weights" in case else None
    options = {"weights": weights, **(case["options"] or {})}
    if "formula" in case:
        fit = bsm.fit(case["formula"], data, **options)
    else:
        fit = bsm.smooth(data[case["x"]], data[case["y"]], case["method"], **options)
    for field, expected in case["expect"].items():
        error = np.abs(np.asarray(measured(fit, field, case.get("at"))) - expected).max()
        assert error <= case["rtol"] * np.abs(expected).max(), field
