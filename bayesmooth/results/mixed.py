"""A penalised fit seen as a linear mixed model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
lazy from scipy.sparse.linalg import splu
lazy from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec

from bayesmooth.inference.observations import Observations
from bayesmooth.inference.solution import Solution
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats

LARGE = 2_000  # a matrix with more columns than this is sparse


@dataclass(frozen=True, repr=False)
class MixedModel:
    """y = Xβ + Zu + ε over the rows used, with var u = σ²G and var ε = σ²R.

    ``beta`` is the generalised least-squares estimate and ``u`` the best linear unbiased
    predictor. A curve's block of G is I/λ. With groups, Z, G and R are sparse; so is any
    matrix of more than 2,000 columns.
    """

    y: Floats
    X: Any
    Z: Any
    G: Any
    R: Any
    beta: Floats
    u: Floats
    sigma: float
    fixed_names: tuple[str, ...]
    blocks: dict[str, slice]  # each term's columns of Z
    _root: Any  # G = root·root'
    _whiten: Any  # R⁻¹ = whiten'·whiten

    def __repr__(self) -> str:
        return f"<MixedModel: {len(self.y):,} rows, {len(self.beta)} fixed, {len(self.u):,} random>"

    def to_statsmodels(self) -> Any:
        """Return the model as a ``MixedLM``, not yet fitted, with one variance component a term.

        ``MixedLM`` has no weights, and reports convergence at a wrong answer unless it starts near
        the right one. So the rows are whitened and each term is given as Z·G^½: every component's
        estimate is then σ², and ``vcomp / scale`` is the ratio of our λ to theirs. Terms whose
        variance is zero are left out.

        Returns
        -------
        statsmodels.regression.mixed_linear_model.MixedLM
            The model, not yet fitted.

        Examples
        --------
        >>> model = fit.mixed_model().to_statsmodels()
        """
        n, remedy = len(self.y), "MixedLM takes dense matrices: use X, Z, G and R themselves."
        checks.cells("The random effects' design", n, len(self.u), remedy)
        scaled = _dense(self._whiten @ self.Z @ self._root)
        parts = {name: scaled[:, b] for name, b in self.blocks.items() if scaled[:, b].any()}
        if not parts:
            raise InputError(
                "No term has a variance above zero, so this is an ordinary regression: give "
                "y and X to statsmodels' OLS or WLS."
            )
        labels = [[[f"{name}.{i + 1}" for i in range(z.shape[1])]] for name, z in parts.items()]
        components = VCSpec(list(parts), labels, [[z] for z in parts.values()])
        model = MixedLM(
            self._whiten @ self.y, self._whiten @ self.X, np.zeros(n), exog_vc=components
        )
        model.data.xnames = list(self.fixed_names)
        return model


def mixed_model(solution: Solution) -> MixedModel:
    """Write a solution in mixed-model form."""
    noise = _noise_covariance(solution.estimate.observations)
    dense = solution.dense()
    model, observations = dense.marginal.model, dense.marginal.observations
    coordinates, mean = dense.marginal.coordinates, dense.gaussian.solved.mean
    checks.cells("X and Z", observations.n, len(mean), "Fit a subset of the rows to see them.")
    times = partial(replace(model, random=()).evaluate, observations.frame)
    nullity = coordinates.nullity
    beta = coordinates.to_fixed[:, :nullity] @ mean[:nullity]
    beta[:1] += observations.offset(model)
    lam = dense.estimate.lam[coordinates.owner]
    pairs = zip(model.penalties, coordinates.blocks, strict=True)
    blocks = {p.name: slice(b.start - nullity, b.stop - nullity) for p, b in pairs}
    designs = [times(coordinates.transform[:, nullity:])]
    roots = [sparse.diags_array(lam**-0.5)]
    effects = [np.where(lam < np.inf, mean[nullity:], 0.0)]
    estimate, starts = solution.estimate, model.starts[-1 - len(model.random) :]
    for term, factor, start in zip(model.random, estimate.factors, starts, strict=False):
        each, first = sparse.eye_array(term.groups), sum(map(len, effects))
        blocks[term.name] = slice(first, first + term.size)
        designs.append(
            term.rows(observations.frame).sparse() @ sparse.kron(each, np.linalg.inv(term.reported))
        )
        roots.append(sparse.kron(each, term.reported @ factor))
        own = estimate.coefficients[start : start + term.size].reshape(term.groups, -1)
        effects.append((own @ term.reported.T).ravel())
    root = sparse.csr_array(sparse.block_diag(roots))

    def fitting(matrix: Any) -> Any:
        return (
            sparse.csr_array(matrix) if model.random or matrix.shape[1] > LARGE else _dense(matrix)
        )

    return MixedModel(
        y=observations.y.copy(),
        X=times(dense.marginal.layout.fixed),
        Z=fitting(sparse.hstack([sparse.csr_array(d) for d in designs]))
        if model.random
        else designs[0],
        G=fitting(root @ root.T),
        R=fitting(noise),
        beta=beta,
        u=np.concatenate(effects),
        sigma=estimate.sigma,
        fixed_names=dense.marginal.layout.labels,
        blocks=blocks,
        _root=root,
        _whiten=observations.whitening.sparse(),
    )


def _noise_covariance(observations: Observations) -> Any:
    if observations.series is None:
        return sparse.diags_array(1 / observations.precision)
    checks.square(observations.n, "Fit a subset of the rows to see R.")
    solver = splu(observations.whitening.sparse().tocsc())
    return solver.solve(solver.solve(np.eye(observations.n), "T"))


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
