"""A slow, plain solver that the fast ones are held against. It shares no code with them."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline


def from_r(name):
    return pd.read_csv(Path(__file__).with_name("data") / f"{name}.csv")


def wave(n=120, seed=0, sigma=0.3):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, np.sin(2 * np.pi * x) + rng.normal(0, sigma, n)


def spline(breaks, order=2):
    """Cubic B-splines, and D with ‖Dθ‖² = ∫ f⁽ᵒʳᵈᵉʳ⁾², by Gauss's rule on each interval."""
    breaks = np.asarray(breaks, dtype=float)
    knots = np.concatenate([[breaks[0]] * 3, breaks, [breaks[-1]] * 3])
    functions = BSpline(knots, np.eye(len(knots) - 4), 3)
    nodes, weights = np.polynomial.legendre.leggauss(4 - order)
    half = np.diff(breaks)[:, None] / 2
    points = (breaks[:-1, None] + half * (1 + nodes)).ravel()
    return functions, np.sqrt(half * weights).reshape(-1, 1) * functions(points, order)


class Ridge:
    """Minimise ‖√w(y − Bθ)‖² + ‖Dθ‖², by QR of the stacked system."""

    def __init__(self, design, root, y, weights=None):
        scale = np.ones(len(y)) if weights is None else np.sqrt(weights)
        stacked = np.vstack([design * scale[:, None], root])
        order = np.argsort(-np.abs(stacked).max(axis=1))  # large rows first keeps QR stable
        q, self.upper = np.linalg.qr(stacked[order])
        top = q[np.argsort(order)][: len(y)]
        self.theta = np.linalg.solve(self.upper, top.T @ (y * scale))
        self.fitted = design @ self.theta
        self.matrix = top @ top.T * scale / scale[:, None]
        self.edf = np.trace(self.matrix)
        self.rss = np.sum((scale * (y - self.fitted)) ** 2)
        self.deviance = self.rss + np.sum((root @ self.theta) ** 2)
        self.logdet = 2 * np.log(np.abs(self.upper.diagonal())).sum()
        self.sigma = np.sqrt(self.rss / (len(y) - self.edf))

    def variance(self, design):
        """At σ = 1."""
        return np.sum(np.linalg.solve(self.upper.T, design.T) ** 2, axis=0)

    def se(self, design):
        return self.sigma * np.sqrt(self.variance(design))


def restricted_deviance(y, fixed, covariance):
    """−2 log restricted likelihood of y ~ N(Xβ, σ²V), with σ profiled out."""
    lower = np.linalg.cholesky(covariance)
    x, z = np.linalg.solve(lower, fixed), np.linalg.solve(lower, y)
    rest = z - x @ np.linalg.lstsq(x, z, rcond=None)[0]
    logdet = 2 * np.log(lower.diagonal()).sum() + np.linalg.slogdet(x.T @ x)[1]
    return (len(y) - fixed.shape[1]) * np.log(rest @ rest) + logdet
