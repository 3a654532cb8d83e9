"""Curves, designs and kinds of noise on which the default is judged."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

TAU = 2 * np.pi
TIMES = np.array([0, 0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24]) / 24
DOSES = 2.0 ** np.arange(-8, 1)


def uniform(n):
    return lambda rng: np.sort(rng.random(n))


def even(n):
    return lambda _: np.linspace(0, 1, n)


def planned(values, copies):
    return lambda _: np.repeat(values, copies)


def lognormal(n, sd):
    return lambda rng: np.sort(rng.lognormal(0, sd, n))


def clustered(n):
    return lambda rng: np.sort(rng.beta(0.4, 0.4, n))


def normal(sd):
    return lambda rng, x, mean: sd * rng.standard_normal(x.shape)


def growing(sd):
    return lambda rng, x, mean: sd(x, mean) * rng.standard_normal(x.shape)


def serial(sd, rho):
    def draw(rng, x, mean):
        shocks = rng.standard_normal(x.shape)
        shocks[..., 1:] *= np.sqrt(1 - rho**2)
        return sd * lfilter([1], [1, -rho], shocks)

    return draw


def skewed(sd):
    return lambda rng, x, mean: sd * (rng.exponential(size=x.shape) - 1)


def heavy(scale):
    return lambda rng, x, mean: scale * rng.standard_t(3, x.shape)


def plasma(x):
    return 8 * (np.exp(-2.5 * x) - np.exp(-40 * x))


def doppler(x):
    return 2 * np.sqrt(x * (1 - x)) * np.sin(2.3 * np.pi / (x + 0.15))


def peak(x, centre, width):
    return np.exp(-(((x - centre) / width) ** 2))


@dataclass(frozen=True)
class Case:
    truth: object
    design: object
    noise: object

    def draw(self, seed):
        """Give x, y, the places at which the fit is judged, and 20 new readings at each of them."""
        rng = np.random.default_rng(seed)
        x = self.design(rng)
        at = distinct = np.unique(x)
        if len(distinct) < 15:
            at = np.union1d(distinct, (distinct[1:] + distinct[:-1]) / 2)
        at = at[:: len(at) // 200 + 1]
        y, new = (
            self.truth(each) + self.noise(rng, each, self.truth(each))
            for each in (x, np.tile(at, (20, 1)))
        )
        return x, y, at, new


CASES = {
    "sin 2πx (100)": Case(lambda x: np.sin(TAU * x), uniform(100), normal(0.3)),
    "sin 2πx (20)": Case(lambda x: np.sin(TAU * x), uniform(20), normal(0.4)),
    "A line (100)": Case(lambda x: 1 + 2 * x, uniform(100), normal(0.3)),
    "A faint wave (100)": Case(lambda x: x + 0.15 * np.sin(TAU * x), uniform(100), normal(0.3)),
    "sin 50πx (1500)": Case(lambda x: np.sin(25 * TAU * x), uniform(1500), normal(0.4)),
    "sin³ 2πx³ (256)": Case(lambda x: np.sin(TAU * x**3) ** 3, uniform(256), normal(0.3)),
    "A bump (200)": Case(lambda x: x + 2 * peak(x, 0.5, 1 / 16), uniform(200), normal(0.3)),
    "Doppler (512)": Case(doppler, uniform(512), normal(0.2)),
    "A decay (100)": Case(lambda x: np.exp(-15 * x), uniform(100), normal(0.04)),
    "A hinge (200)": Case(lambda x: 4 * np.maximum(x - 0.6, 0), uniform(200), normal(0.1)),
    "Plasma (11 × 4)": Case(plasma, planned(TIMES, 4), normal(0.4)),
    "Doses (9 × 3)": Case(lambda x: x / (x + 0.05), planned(DOSES, 3), normal(0.04)),
    "log x, skewed x (200)": Case(np.log, lognormal(200, 1.5), normal(0.3)),
    "15% error (200)": Case(
        lambda x: np.exp(2.5 * x), uniform(200), growing(lambda x, mean: 0.15 * mean)
    ),
    "sin 4x, ρ = 0.6 (150)": Case(lambda x: np.sin(4 * x), even(150), serial(0.3, 0.6)),
    "A line, ρ = 0.85 (300)": Case(lambda x: x, even(300), serial(0.3, 0.85)),
    "Skewed noise (200)": Case(lambda x: np.sin(6 * x), uniform(200), skewed(0.4)),
    "Heavy tails (150)": Case(lambda x: np.sin(6 * x), uniform(150), heavy(0.2)),
    "Plasma (11)": Case(plasma, planned(TIMES, 1), normal(0.4)),
    "A precise sine (10)": Case(lambda x: np.sin(7 * x), even(10), normal(0.1)),
    "A line (12)": Case(lambda x: 2 * x, uniform(12), normal(0.3)),
    "A logistic (60)": Case(lambda x: np.tanh(12 * (x - 0.35)), uniform(60), normal(0.15)),
    "Two peaks (400)": Case(
        lambda x: peak(x, 0.2, 0.03) + 0.7 * peak(x, 0.7, 0.05), even(400), normal(0.1)
    ),
    "A funnel (150)": Case(
        lambda x: np.cos(5 * x), uniform(150), growing(lambda x, mean: 0.05 + 0.5 * x)
    ),
    "A damped wave (2000)": Case(
        lambda x: np.exp(-3 * x) * np.sin(30 * x), uniform(2000), normal(0.3)
    ),
    "A parabola, clustered x (40)": Case(lambda x: 4 * (x - 0.4) ** 2, clustered(40), normal(0.2)),
    "√x (80)": Case(np.sqrt, uniform(80), normal(0.05)),
    "Three waves (300)": Case(
        lambda x: np.sin(5 * x) + 0.4 * np.sin(17 * x) + 0.2 * np.cos(31 * x),
        uniform(300),
        normal(0.3),
    ),
    "A rise, ρ = 0.4 (500)": Case(lambda x: np.exp(2 * x) / 4, even(500), serial(0.3, 0.4)),
    "No relationship (50)": Case(lambda x: 0 * x, uniform(50), normal(1)),
    "Ten seasons (120)": Case(lambda x: x + np.sin(10 * TAU * x), even(120), normal(0.4)),
    "A narrow peak (50)": Case(lambda x: 2 * peak(x, 0.5, 0.07), even(50), normal(0.3)),
    "sin 5x, ρ = 0.5 (50)": Case(lambda x: np.sin(5 * x), even(50), serial(0.3, 0.5)),
    "A noisy logistic (40)": Case(lambda x: np.tanh(12 * (x - 0.35)), even(40), normal(0.3)),
    # Nothing was tuned to the rest.
    "A chirp (400)": Case(lambda x: np.sin(8 * x + 25 * x**2), even(400), normal(0.4)),
    "A skewed peak (90)": Case(lambda x: 30 * x * np.exp(-9 * x), uniform(90), normal(0.15)),
    "A kink (250)": Case(lambda x: 3 * np.abs(x - 0.3), clustered(250), normal(0.2)),
    "Seasons on a bend, ρ = 0.4 (240)": Case(
        lambda x: 3 * x**2 + np.abs(np.sin(10 * np.pi * x)), even(240), serial(0.15, 0.4)
    ),
}
