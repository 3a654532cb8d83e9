"""A fit seen as ŷ = Sy (Hastie and Tibshirani 1990, chapter 3)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Unpack

import numpy as np

from bayesmooth.inputs import checks
from bayesmooth.numerics.arrays import Floats, frozen
from bayesmooth.posterior.places import Places
from bayesmooth.posterior.query import Operator, Query
from bayesmooth.results.arguments import Which


class Spectrum(NamedTuple):
    """The smoother's transfer function: it keeps the share ``values[j]`` of ``vectors[:, j]``."""

    values: Floats
    vectors: Floats


@dataclass(frozen=True)
class Linear:
    """The smoother matrix S and what follows from it, with the smoothing held as chosen.

    Rows and columns are the rows that the fit used, in the caller's order.
    """

    _operator: Operator
    _data: Query
    _locate: Callable[..., Places]

    def __repr__(self) -> str:
        return f"<Linear: {self._n:,} × {self._n:,} smoother, trace {self.df_trace:.4g}>"

    def matrix(self) -> Floats:
        """Return S. Refuses past 5,000 rows.

        Returns
        -------
        numpy.ndarray
            Of shape ``(n, n)``.

        Examples
        --------
        >>> fit.linear.matrix().shape
        (272, 272)
        """
        checks.square(self._n, "Use linear.weights(at) for some of its rows, or linear.leverage.")
        return self._operator.weights(self._data)

    def weights(self, at: Any, **which: Unpack[Which]) -> Floats:
        """Return the equivalent kernels.

        Parameters
        ----------
        at
            As for ``Fit.predict``.

        Returns
        -------
        numpy.ndarray
            Of shape ``(len(at), n)``. ``predict(at)`` is these times y.

        Examples
        --------
        >>> fit.linear.weights([3.0]).sum(axis=1).round(6)
        array([1.])
        """
        places = self._locate(at, **which)
        checks.cells("The weights", len(places.complete), self._n, "Ask for fewer points at once.")
        return places.filled(self._operator.weights(places.query).T).T

    @cached_property
    def leverage(self) -> Floats:
        """The diagonal of S.

        Examples
        --------
        >>> round(fit.linear.leverage.sum())
        5
        """
        return frozen(self._operator.leverage())

    def variance_reduction(self, at: Any = None, **which: Unpack[Which]) -> Floats:
        """Return Σᵢ lᵢ(x)², the estimate's variance over one reading's.

        Parameters
        ----------
        at
            None is the rows of the data.

        Returns
        -------
        numpy.ndarray
            One value a point.

        Examples
        --------
        >>> shares = fit.linear.variance_reduction([2, 4])
        """
        if at is None and not which:
            return self._operator.squared_weights(self._data)
        places = self._locate(at, **which)
        return places.filled(self._operator.squared_weights(places.query))

    @property
    def df_trace(self) -> float:
        """tr S.

        Examples
        --------
        >>> round(fit.linear.df_trace)
        5
        """
        return float(self.leverage.sum())

    @cached_property
    def df_variance(self) -> float:
        """tr SS'.

        Examples
        --------
        >>> fit.linear.df_variance < fit.linear.df_trace
        True
        """
        return float(self.variance_reduction().sum())

    @property
    def df_fit(self) -> float:
        """2 tr S − tr SS'.

        Examples
        --------
        >>> fit.linear.df_fit > fit.linear.df_trace
        True
        """
        return 2 * self.df_trace - self.df_variance

    @property
    def df_residual(self) -> float:
        """n − 2 tr S + tr SS'.

        Examples
        --------
        >>> round(fit.linear.df_residual + fit.linear.df_fit)
        272
        """
        return self._n - self.df_fit

    def spectrum(self, vectors: int | None = None) -> Spectrum:
        """Return the eigenvalues and eigenvectors of S; singular ones if it is not symmetric.

        Parameters
        ----------
        vectors
            How many vectors to keep; by default all.

        Returns
        -------
        Spectrum
            ``values``, largest first, and ``vectors``. A basis with fewer functions than rows gives
            only the values that are not zero.

        Examples
        --------
        >>> fit.linear.spectrum(2).values[:2].round(6)
        array([1., 1.])
        """
        most = self._n if vectors is None else checks.whole("vectors", vectors, 0)
        values, shapes = self._operator.singular(most) or _decomposed(self.matrix())
        shapes = shapes[:, :most]
        shapes *= np.where(shapes.max(axis=0) < -shapes.min(axis=0), -1.0, 1.0)
        return Spectrum(values, shapes)

    def implied_penalty(self) -> Floats:
        """Return S⁻ − I, where S⁻ is the pseudo-inverse. Refuses past 5,000 rows.

        Returns
        -------
        numpy.ndarray
            Of shape ``(n, n)``.

        Examples
        --------
        >>> penalty = fit.linear.implied_penalty()
        """
        return np.asarray(np.linalg.pinv(self.matrix(), rcond=1e-11) - np.eye(self._n))

    @property
    def _n(self) -> int:
        return self._data.frame.n


def _decomposed(matrix: Floats) -> tuple[Floats, Floats]:
    if not np.allclose(matrix, matrix.T, atol=1e-10):
        vectors, values, _ = np.linalg.svd(matrix)
        return values, vectors
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]
