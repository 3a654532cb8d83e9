"""The bidiagonal form against the singular value decomposition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmooth.solvers.bidiagonal import Bidiagonal


@pytest.mark.parametrize("shape", [(30, 8), (12, 12), (5, 9), (1, 1), (40, 1)], ids=str)
@pytest.mark.parametrize("decades", [0, 9])
def test_it_solves_each_ridge_problem(shape, decades):
    rng = np.random.default_rng(0)
    designs = rng.normal(size=(2, *shape)) * np.logspace(0, -decades, shape[1])
    designs[1, :, 0] = 0.0
    z, rss, lam = rng.normal(size=(2, 3, shape[0])), rng.random((2, 3)), np.logspace(3, -16, 20)
    weights = rng.dirichlet(np.ones(len(lam)), (2, 3))
    ridges = Bidiagonal.of(designs.mT.copy(), lam)
    left, values, _ = np.linalg.svd(designs, full_matrices=False)
    ratios, rotated = values[:, None] ** 2 / lam[:, None], z @ left
    rest = rss + np.sum((z - rotated @ left.mT) ** 2, axis=2)
    assert_allclose(ridges.logdet[:, 0], np.log1p(ratios).sum(axis=2), atol=1e-6)
    assert_allclose(ridges.deviances(z, rss), rest[..., None] + rotated**2 @ (1 / (1 + ratios)).mT)
    kept = weights @ (ratios / (1 + ratios))
    assert_allclose(ridges.fitted(z, weights), (kept * rotated) @ left.mT, atol=1e-7)
