"""The default fit of series whose errors run together, beneath a scatter that is independent.

    python benchmarks/serial.py [REPLICATES [WORD ...]]

Each series is fitted by default, and again with ``correlation="none"``. Words pick the cases.
"""

import sys

import numpy as np
from joblib import Parallel, delayed
from scipy import stats
from scipy.signal import lfilter
from scipy.special import expit, ndtr

import bayesmooth as bsm


def runs(rng, n, rho):
    """A stationary AR(1) series of variance 1."""
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 200))[200:]


def latent(sd, rho):
    """Poisson counts whose rate has lognormal AR(1) noise."""
    return lambda rng, mu: rng.poisson(mu * np.exp(sd * runs(rng, len(mu), rho) - sd**2 / 2))


def copula(law, rho):
    """Readings of a given law, whose normal scores are AR(1)."""
    return lambda rng, mu: law(mu).ppf(ndtr(runs(rng, len(mu), rho)))


def measured(rho, share):
    """Normal noise of size 0.4, of whose variance this share is AR(1)."""

    def draw(rng, mu):
        errors = runs(rng, len(mu), rho), rng.normal(size=len(mu))
        return mu + 0.4 * np.sqrt([share, 1 - share]) @ errors

    return draw


def sine(x):
    return np.sin(4 * x)


def blocks(x):
    return np.array([1, -1.5, 2, -1]) @ (x > np.array([[0.2], [0.45], [0.6], [0.85]]))


def swing(level, size=0.8, pace=4):
    return lambda x: level * np.exp(size * np.sin(pace * x))


def chance(size, pace):
    return lambda x: expit(size * np.sin(pace * x))


def gamma(mu):
    return stats.gamma(3, scale=mu / 3)


# A name: n, the mean along x, the readings about it, and any family that must be stated.
CASES = {
    "Normal, 60% has ρ = 0.8": (200, sine, measured(0.8, 0.6), None),
    "Normal, 50% has ρ = 0.95": (1000, sine, measured(0.95, 0.5), None),
    "Normal, 30% has ρ = 0.9": (2000, sine, measured(0.9, 0.3), None),
    "Normal, 60% has ρ = 0.85": (100, sine, measured(0.85, 0.6), None),
    "Counts near 8, rate ρ = 0.8": (200, swing(5), latent(0.5, 0.8), None),
    "Counts near 3, rate ρ = 0.7": (300, swing(2), latent(0.5, 0.7), None),
    "Counts up to 100, rate ρ = 0.7": (150, swing(7, 2), latent(0.4, 0.7), None),
    "Counts near 1, rate ρ = 0.8": (365, swing(0.5), latent(0.8, 0.8), None),
    "Counts near 5, faint rate ρ = 0.9": (365, swing(3), latent(0.3, 0.9), None),
    "Poisson, scores ρ = 0.6": (200, swing(3), copula(stats.poisson, 0.6), None),
    "Binary, scores ρ = 0.8": (300, chance(1, 4), copula(stats.bernoulli, 0.8), None),
    "Gamma, scores ρ = 0.7": (150, swing(1, 1), copula(gamma, 0.7), "gamma"),
    "Independent, normal, four steps": (300, blocks, measured(0, 0), None),
    "Independent counts": (100, swing(3), latent(0, 0), None),
    "Independent, overdispersed": (60, swing(4, 1, 9), latent(0.5, 0), None),
    "Independent, an outbreak": (
        120,
        lambda x: np.exp(3 * np.exp(-(((x - 0.4) / 0.04) ** 2))),
        latent(0, 0),
        None,
    ),
    "Independent, four seasons": (100, swing(3, pace=25), latent(0, 0), None),
    "Independent, binary": (100, chance(1.5, 6), copula(stats.bernoulli, 0), None),
}


def one(name, seed, **options):
    n, mean, draw, family = CASES[name]
    mu = mean(x := np.linspace(0, 1, n))
    options |= {"family": family} if family else {}
    fit = bsm.smooth(x, draw(np.random.default_rng(seed), mu), **options)
    band = fit.band(x)
    held = (band.lower <= mu) & (mu <= band.upper)
    return np.mean((band.estimate - mu) ** 2), held.mean(), "correlation" in fit.smoothing


def study(name, replicates, **options):
    return np.mean(Parallel(-1)(delayed(one)(name, s, **options) for s in range(replicates)), 0)


if __name__ == "__main__":
    replicates, words = int(sys.argv[1]) if sys.argv[1:] else 100, sys.argv[2:] or [""]
    print("| Readings (n) | AR(1) taken | Pointwise | Without it | Error ÷ that without it |")
    print("|---" * 5 + "|")
    for name in (name for name in CASES if any(word in name for word in words)):
        (error, held, taken), plain = (
            study(name, replicates, **options) for options in ({}, {"correlation": "none"})
        )
        cells = f"{taken:.2f} | {held:.3f} | {plain[1]:.3f} | {error / plain[0]:.2f}"
        print(f"| {name} ({CASES[name][0]}) | {cells} |", flush=True)
