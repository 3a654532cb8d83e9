"""The default limits against brute-force quadrature under the documented priors, and sample()."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import spline
from scipy import stats
from scipy.signal import lfilter
from scipy.special import ndtr

import bayesmooth as bsm
from bayesmooth.numerics.quadrature import gauss_rule, latin_hypercube, mixture_limits

BREAKS = np.linspace(0, 1, 7)
FUNCTIONS, PENALTY = spline(BREAKS)
AT = np.array([0.0, 0.3, 0.8])


def table(n, height, seed):
    rng = np.random.default_rng(seed)
    x, z, g = np.linspace(0, 1, n), rng.permutation(np.linspace(0, 1, n)), np.arange(n) % 4
    curve, noise = x + height * np.sin(6 * x), rng.normal(0, 0.3, n)
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": curve + noise}).assign(
        two=lambda d: d.y + np.cos(4 * z),
        grouped=lambda d: d.y + rng.normal(0, 0.4, 4)[g],
        serial=curve + lfilter([1], [1, -0.5], noise),
    )


def wiggles(x, at, derivative=0, whiten=None):
    """A curve's penalised columns at the data and at new points, and the centre of its log λ."""
    inverse, line = np.linalg.pinv(PENALTY, 1e-10), np.vander(x, 2)
    own = FUNCTIONS(x) @ inverse
    white, line = (own, line) if whiten is None else (whiten @ own, whiten @ line)
    rest = white - line @ np.linalg.lstsq(line, white, rcond=None)[0]
    return own, FUNCTIONS(at, derivative) @ inverse, np.log(np.sum(rest**2) / len(x))


def posterior(y, fixed, fixed_at, nodes):
    """Give the distribution function at ``AT``, by summing over σ and some nodes.

    Each node gives covariances over σ², and its log prior as a function of log σ.
    """
    log_sigma = np.log(y.std(ddof=1)) + np.arange(-5, 1.5, 0.06)
    logs, means, sds = [], [], []
    for covariance, across, own, log_prior in nodes:
        inverse = np.linalg.inv(covariance)
        information = fixed.T @ inverse @ fixed
        beta = np.linalg.solve(information, fixed.T @ inverse @ y)
        rest, left = y - fixed @ beta, fixed_at - across @ inverse @ fixed
        variance = own - np.sum(across @ inverse * across, axis=1)
        variance += np.sum(left @ np.linalg.inv(information) * left, axis=1)
        logdet = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
        misfit = rest @ inverse @ rest * np.exp(-2 * log_sigma)
        logs.append(log_prior(log_sigma) - (len(y) - len(beta)) * log_sigma - (misfit + logdet) / 2)
        means.append(fixed_at @ beta + across @ inverse @ rest)
        sds.append(np.outer(np.exp(log_sigma), np.sqrt(variance)))
    logs = np.array(logs) + logistic(log_sigma, np.log(y.std(ddof=1)), 1)
    node, level = np.nonzero(logs > logs.max() - 18)
    weights = np.exp(logs[node, level]) / np.exp(logs[node, level]).sum()
    means, sds = np.array(means)[node], np.array(sds)[node, level]
    return lambda values: weights @ ndtr((values - means) / sds)


def logistic(value, centre, width):
    return -2 * np.logaddexp(*np.multiply.outer([0.5, -0.5], (value - centre) / width))


def line_at(derivative):
    return np.column_stack([np.ones(3), 0 * AT]) if derivative else np.vander(AT, 2)


def agree(band, expected, tolerance):
    for side, share in (("lower", 0.025), ("upper", 0.975)):
        assert_allclose(expected(band[side].to_numpy()), share, atol=tolerance)


CASES = pytest.mark.parametrize(("n", "height"), [(12, 1), (40, 0), (40, 0.3), (40, 2)])
SLOPES = pytest.mark.parametrize("derivative", [0, 1])
# The tail beyond a limit from 1,000 effective draws would have a standard error of 0.005.
GRID, SAMPLING = 0.002, 0.0075


@CASES
@SLOPES
def test_two_parameters(n, height, derivative):
    data = table(n, height, 0)
    x, y = data.x.to_numpy(), data.y.to_numpy()
    own, at, centre = wiggles(x, AT, derivative)

    def node(log_lam):
        z, new = own * np.exp(-log_lam / 2), at * np.exp(-log_lam / 2)
        prior = logistic(log_lam, centre, 2)
        return np.eye(n) + z @ z.T, new @ z.T, np.sum(new**2, axis=1), lambda _: prior

    expected = posterior(
        y, np.vander(x, 2), line_at(derivative), map(node, np.arange(-20, 16, 0.3))
    )
    agree(bsm.smooth(x, y, knots=BREAKS).band(AT, derivative=derivative), expected, GRID)


@CASES
@SLOPES
def test_three_parameters_with_two_curves(n, height, derivative):
    data = table(n, height, 1)
    x, z, y = data[["x", "z", "two"]].to_numpy().T
    (first, at, centre), (second, at_z, other) = wiggles(x, AT, derivative), wiggles(z, AT)
    both, new = np.hstack([first, second]), np.hstack([at, at_z * (not derivative)])

    def node(logs):
        sds = np.repeat(np.exp(-np.array(logs) / 2), first.shape[1])

        def prior(log_sigma):
            lean = log_sigma - np.log(y.std(ddof=1))
            return logistic(logs[0], centre + lean, 2) + logistic(logs[1], other + lean, 2)

        covariance = np.eye(n) + both * sds**2 @ both.T
        return covariance, new * sds**2 @ both.T, new**2 @ sds**2, prior

    fixed_at = np.column_stack([line_at(derivative), AT * (not derivative)])
    nodes = map(node, product(np.arange(-18, 12, 0.8), repeat=2))
    expected = posterior(y, np.column_stack([np.vander(x, 2), z]), fixed_at, nodes)
    fit = bsm.fit("two ~ s(x) + s(z)", data, knots=BREAKS)
    agree(fit.band({"x": AT, "z": AT}, derivative=derivative, wrt="x"), expected, SAMPLING)


@CASES
@SLOPES
def test_three_parameters_with_groups(n, height, derivative):
    data = table(n, height, 2)
    x, y, same = (
        data.x.to_numpy(),
        data.grouped.to_numpy(),
        np.equal.outer(*[data.g.to_numpy()] * 2),
    )
    own, at, centre = wiggles(x, AT, derivative)

    def node(logs):
        def prior(log_sigma):
            groups = logistic(logs[1] + log_sigma, np.log(y.std(ddof=1)), 1)
            return logistic(logs[0], centre, 2) + groups

        z, new = own * np.exp(-logs[0] / 2), at * np.exp(-logs[0] / 2)
        covariance = np.eye(n) + z @ z.T + np.exp(2 * logs[1]) * same
        return covariance, new @ z.T, np.sum(new**2, axis=1), prior

    nodes = map(node, product(np.arange(-18, 12, 0.8), np.arange(-8, 6, 0.4)))
    expected = posterior(y, np.vander(x, 2), line_at(derivative), nodes)
    fit = bsm.fit("grouped ~ s(x) + re(g)", data, knots=BREAKS)
    agree(fit.band({"x": AT}, derivative=derivative), expected, SAMPLING)


@CASES
@SLOPES
def test_three_parameters_with_correlation(n, height, derivative):
    data = table(n, height, 3)
    x, y, lags = data.x.to_numpy(), data.serial.to_numpy(), abs(np.subtract.outer(*[range(n)] * 2))
    fit = bsm.smooth(x, y, knots=BREAKS, correlation="ar1")
    fitted = fit.variance_components.estimate.iloc[-1] ** lags
    own, at, centre = wiggles(x, AT, derivative, np.linalg.inv(np.linalg.cholesky(fitted)))

    def node(logs):
        z, new = own * np.exp(-logs[0] / 2), at * np.exp(-logs[0] / 2)
        prior = logistic(logs[0], centre, 2) + logistic(logs[1], 0, 0.5)
        return np.tanh(logs[1]) ** lags + z @ z.T, new @ z.T, np.sum(new**2, 1), lambda _: prior

    nodes = map(node, product(np.arange(-18, 12, 0.8), np.arange(-1.95, 3.2, 0.1)))
    expected = posterior(y, np.vander(x, 2), line_at(derivative), nodes)
    agree(fit.band(AT, derivative=derivative), expected, SAMPLING)


def test_an_ordinary_regression_keeps_its_t_intervals():
    data = table(8, 0, 0)
    line, found = stats.linregress(data.x, data.y), bsm.fit("y ~ x", data).coefficients.iloc[1]
    assert found.upper - found.estimate == pytest.approx(stats.t.ppf(0.975, 6) * line.stderr)
    assert found.p_value == pytest.approx(line.pvalue)


@pytest.mark.parametrize("dof", [1.0, 4.5, 60.0, np.inf])
@pytest.mark.parametrize("tail", [0.4, 0.025, 1e-5])
def test_limits_leave_their_tails(dof, tail):
    rng = np.random.default_rng(0)
    weights, (centres, logs) = rng.dirichlet(np.ones(5), 3), rng.normal(0, 2, (2, 3, 5, 40))
    lower, upper = mixture_limits(weights, centres, np.exp(2 * logs), np.full(3, dof), tail)
    for side, ends in ((1, lower), (-1, upper)):
        each = stats.t.cdf(side * (ends[:, None] - centres) / np.exp(logs), dof)
        assert_allclose(np.einsum("sk,skp->sp", weights, each), tail, rtol=0.01)


def test_the_rules_keep_their_moments():
    places, weights = np.linspace(0, 3, 50), np.random.default_rng(0).dirichlet(np.ones(50))
    nodes, shares = gauss_rule(places, weights, 4)
    assert_allclose(shares @ np.vander(nodes, 8), weights @ np.vander(places, 8))
    cube = latin_hypercube(64, 10)
    assert_allclose(np.sort(cube, axis=0).T, np.tile((np.arange(64) + 0.5) / 64, (10, 1)))
    assert np.abs(np.corrcoef(cube.T) - np.eye(10)).max() < 0.1


@pytest.mark.sampling
@pytest.mark.parametrize(
    ("formula", "name", "rows", "method"),
    [
        ("waiting ~ s(eruptions)", "faithful", slice(40), "auto"),
        ("reaction ~ s(days) + re(subject, slope=days)", "sleepstudy", slice(60), "spline"),
    ],
)
@pytest.mark.long
def test_the_default_limits_are_the_sampled_ones(formula, name, rows, method):
    fit = bsm.fit(formula, bsm.datasets.load(name)[rows], method=method)
    posterior, at = fit.sample(1500, 2, seed=0, cores=1), fit.band().iloc[::40, :1]
    for derivative in (0, 1):
        band = fit.band(at, derivative=derivative)
        draws = posterior.draws(3000, at, seed=0, derivative=derivative)
        beyond = np.mean([draws < band.lower.to_numpy(), draws > band.upper.to_numpy()], axis=1)
        assert_allclose(beyond, 0.025, atol=0.012)  # three standard errors, at half the draws
    ours, theirs = (each.variance_components.iloc[-1] for each in (fit, posterior))
    assert_allclose([ours.lower, ours.upper], [theirs.lower, theirs.upper], rtol=0.05)
