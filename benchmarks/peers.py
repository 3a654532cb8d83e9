"""Usage: python peers.py JOB FOLDER. FOLDER holds one file of doubles for each column."""

import sys
import warnings
from pathlib import Path

import numpy as np
from harness import timed

GRID = {"x": np.linspace(0, 1, 200)}


def whittaker(data, family="Gaussian"):
    import whittaker

    model = whittaker.GAM("y ~ s(x, bs='cr', k=40)", getattr(whittaker, family)())
    model.fit(data, method="REML")
    model.predict(GRID, se=True)


def whittaker_monotone(data):
    import whittaker

    model = whittaker.GAM("y ~ s(x, bs='mpi', k=20)")
    model.fit(data, method="REML")
    return model.predict(GRID, se=True)


def gamfit(data):
    import gamfit

    gamfit.fit(data, "y ~ s(x, k=40)").predict(GRID, interval=0.95)


def pygam(data):
    from pygam import LinearGAM, s

    model = LinearGAM(s(0, n_splines=40)).gridsearch(data["x"][:, None], data["y"], progress=False)
    model.confidence_intervals(GRID["x"])


def mssm(data, family="Gaussian"):
    import pandas as pd
    from mssm import models
    from mssm.models import GAMM, Formula, f, fs, i, lhs

    frame = pd.DataFrame(data).assign(g=lambda d: d.g.astype(int).astype(str))
    terms = [i(), f(["x"], nk=19), fs(["x"], rf="g", nk=8)]
    GAMM(Formula(lhs("y"), terms, frame, print_warn=False), getattr(models, family)()).fit(
        progress_bar=False, n_cores=2, method="Chol"
    )


def fastloess(data):
    from fastloess import Loess

    Loess(0.2, iterations=0, degree="quadratic").fit(data["x"], data["y"])


def statsmodels(data):
    from statsmodels.nonparametric.kernel_regression import KernelReg

    KernelReg(data["y"], data["x"], "c", reg_type="lc").fit(GRID["x"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    columns = {file.name: np.fromfile(file) for file in Path(sys.argv[2]).iterdir()}
    job, *family = sys.argv[1].split()
    print(timed(lambda: globals()[job](columns, *family)))
