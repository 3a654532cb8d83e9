"""The one result class."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd

from bayesmooth.diagnostics import charts, goodness, questions
from bayesmooth.diagnostics.assumptions import check
from bayesmooth.diagnostics.features import features
from bayesmooth.diagnostics.questions import Test
from bayesmooth.inference.solution import SAMPLED
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError, unknown
from bayesmooth.inputs.paths import destination
from bayesmooth.model.per_row import TRIALS
from bayesmooth.numerics.arrays import Floats, frozen
from bayesmooth.numerics.search import Record
from bayesmooth.numerics.threads import one_thread
from bayesmooth.posterior import bands, tables
from bayesmooth.posterior.bands import Kind
from bayesmooth.posterior.components import components_table
from bayesmooth.posterior.curve_tests import test_levels
from bayesmooth.posterior.fitted import Core
from bayesmooth.posterior.places import Places, new_weights
from bayesmooth.posterior.query import Query
from bayesmooth.reporting.summary import Summary
from bayesmooth.results.arguments import Which
from bayesmooth.results.linear import Linear
lazy from bayesmooth.reporting import sections
lazy from bayesmooth.reporting.names import Names
lazy from bayesmooth.reporting.summarise import summarise
lazy from bayesmooth.reporting.views import plot
lazy from bayesmooth.results.idata import inference_data
lazy from bayesmooth.results.mixed import MixedModel, mixed_model
lazy from bayesmooth.sampling.explicit import explicit_model
lazy from bayesmooth.sampling.prior_draws import prior_parameters, prior_solution
lazy from bayesmooth.sampling.run import sample
lazy from bayesmooth.storage.saving import save

NULLS = {
    "none": "no relationship",
    "linear": "a straight line",
    "same": "the same curve in every level",
    "parallel": "the same curve in every level, up to a shift",
}


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """A fitted curve or model, from any method. It never changes.

    ``at`` is x values, or a frame or dict of columns, in which scalars repeat. Whatever takes
    ``at`` also takes ``derivative``, ``wrt``, ``term``, ``new_groups``, ``scale`` and
    ``marginal``.

    Examples
    --------
    >>> fit.band([2, 4])["estimate"].round().tolist()
    [54.0, 79.0]
    """

    core: Core  # for this package's own modules, and no part of its public interface

    def __repr__(self) -> str:
        return (
            f"<Fit {self.formula}: {self.method}, n={self.n:,}, edf={self.edf:.3g}, "
            f"sigma={self.sigma:.3g}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.core,)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def formula(self) -> str:
        """The model, as a formula.

        Examples
        --------
        >>> fit.formula
        'waiting ~ s(eruptions)'
        """
        return self.core.data.spec.text

    @property
    def method(self) -> str:
        """The name of the method.

        Examples
        --------
        >>> fit.method
        'spline'
        """
        return self.core.smoother.method

    @property
    def n(self) -> int:
        """The number of rows used.

        Examples
        --------
        >>> fit.n
        272
        """
        return self.core.data.n

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for a missing value.

        Examples
        --------
        >>> fit.n_dropped
        0
        """
        return self.core.data.n_dropped

    @property
    def edf(self) -> float:
        """The effective degrees of freedom: the trace of the smoother matrix.

        Examples
        --------
        >>> round(fit.edf)
        5
        """
        return self.core.smoother.edf

    @property
    def sigma(self) -> float:
        """The standard deviation of the noise in a row of weight 1.

        Examples
        --------
        >>> round(fit.sigma, 1)
        5.6
        """
        return self.core.smoother.sigma

    @cached_property
    @one_thread()
    def r2(self) -> float:
        """The share of the deviance that the fit explains; for normal noise, the usual R².

        Examples
        --------
        >>> round(fit.r2, 2)
        0.83
        """
        return goodness.r2(self)

    @cached_property
    @one_thread()
    def aic(self) -> float:
        """Akaike's criterion, with the edf corrected for the choice of λ. Lower is better.

        Examples
        --------
        >>> fit.aic < bsm.fit("waiting ~ eruptions", data).aic
        True
        """
        return goodness.aic(self)

    @property
    def smoothing(self) -> dict[str, Any]:
        """What was chosen. ``smooth(x, y, method, **smoothing)`` gives the same curve.

        Examples
        --------
        >>> sorted(fit.smoothing)
        ['k', 'lam']
        """
        return self.core.smoother.smoothing

    @cached_property
    def fitted(self) -> Floats:
        """The curve at every row, in the caller's order. Where only y is missing, it is imputed.

        Examples
        --------
        >>> fit.fitted[:3].round()
        array([75., 53., 72.])
        """
        return frozen(self.predict())

    @cached_property
    def residuals(self) -> Floats:
        """The response less ``fitted``. With ``trials``, the response is the share of successes.

        Examples
        --------
        >>> fit.residuals.shape
        (272,)
        """
        frame, known = self.core.data.all_rows
        response = self.core.data.response.copy()
        response[known] /= frame.values.get(TRIALS, 1.0)
        return frozen(response - self.fitted)

    @property
    def terms(self) -> pd.DataFrame:
        """One row a curve: ``term``, ``edf``, ``lam``, and the ``p_value`` of its being zero.

        Examples
        --------
        >>> fit.terms["term"].tolist()
        ['s(eruptions)']
        """
        return self._terms.copy()

    @property
    def coefficients(self) -> pd.DataFrame:
        """The parametric coefficients, with 95% intervals.

        Examples
        --------
        >>> bsm.fit("waiting ~ eruptions", data).coefficients["estimate"].round(1).tolist()
        [33.5, 10.7]
        """
        return tables.coefficients_table(self.core.smoother.penalised("coefficients"))

    @property
    def variance_components(self) -> pd.DataFrame:
        """The groups' standard deviations and correlations, and the noise's, with 95% intervals.

        Examples
        --------
        >>> fit.variance_components["parameter"].tolist()
        ['sigma']
        """
        return self._variances.copy()

    @property
    def optimizer(self) -> Record:
        """The record of the search for the smoothing parameters.

        Examples
        --------
        >>> fit.optimizer.converged
        True
        """
        return self.core.smoother.penalised("optimizer").estimate.record

    @cached_property
    def linear(self) -> Linear:
        """The fit as ŷ = Sy.

        Examples
        --------
        >>> round(fit.linear.df_trace)
        5
        """
        self.core.require_rows("linear")
        return Linear(
            self.core.smoother.operator(),
            Query(self.core.data.frame),
            self.core.locate,
        )

    def predict(self, at: Any = None, **which: Unpack[Which]) -> Floats:
        """Return the curve.

        Parameters
        ----------
        at
            None is the rows of the data.

        Returns
        -------
        numpy.ndarray
            One value a row. An incomplete row gives NaN.

        Examples
        --------
        >>> fit.predict([2, 4]).round()
        array([54., 79.])
        """
        return self.core.predict(at, **which)

    def band(
        self,
        at: Any = None,
        level: float = 0.95,
        kind: Kind = "pointwise",
        *,
        conditional: bool = False,
        weights: Any = None,
        sigma: Any = None,
        seed: Any = 0,
        **which: Unpack[Which],
    ) -> pd.DataFrame:
        """Return the curve with a band.

        Parameters
        ----------
        at
            None is 200 points along the first smooth's x for each ``by`` level, with other
            columns at their median or mode. The grid follows the data: see the page on bands.
        level
            The probability that the band holds what it should.
        kind
            ``"pointwise"`` holds the curve at each point, ``"simultaneous"`` at all the points
            at once, and ``"prediction"`` holds a new reading.
        conditional
            Hold λ and σ at their estimates. By default their uncertainty is included.
        weights, sigma
            The new readings' weights or error bars, for a prediction band. If the fit took its
            own from a named column, the default is that column of ``at``. Otherwise it is the
            mean weight.
        seed
            For the simulation behind a simultaneous band.

        Returns
        -------
        pandas.DataFrame
            The columns of ``at``, then ``estimate``, ``se``, ``lower``, ``upper`` and
            ``extrapolated``. Its ``attrs`` give ``kind``, ``level`` and ``interval``.

        Examples
        --------
        >>> slope = fit.band([2, 3, 4], kind="simultaneous", derivative=1)
        """
        places = self.core.locate(at, **which)
        if kind != "prediction" and not (weights is None and sigma is None):
            raise InputError(
                "weights and sigma describe new readings: they need kind='prediction'."
            )
        precision = (
            new_weights(self.core.data, places, weights, sigma) if kind == "prediction" else 1.0
        )
        return self._band(places, level, kind, conditional, seed, precision)

    def contrast(
        self,
        a: Mapping[str, Any],
        b: Mapping[str, Any],
        at: Any = None,
        level: float = 0.95,
        kind: Kind = "pointwise",
        *,
        ratio: bool = False,
        conditional: bool = False,
        seed: Any = 0,
        **which: Unpack[Which],
    ) -> pd.DataFrame:
        """Return the band of curve ``a`` minus curve ``b``, any difference in level included.

        Parameters
        ----------
        a, b
            Values of the same columns, as in ``{"diet": "d2"}``.
        at, level, kind, conditional, seed
            As for ``band``, which alone has a prediction band.
        ratio
            Give ``a`` over ``b``, in place of their difference.

        Returns
        -------
        pandas.DataFrame
            As for ``band``, with ``differs``, which marks where the band excludes zero, or 1 for a
            ratio.

        Examples
        --------
        >>> chicks = bsm.datasets.load("chickweight")
        >>> diets = bsm.fit("weight ~ s(time, by=diet) + re(chick, slope=time)", chicks, k=5)
        >>> gap = diets.contrast({"diet": "d3"}, {"diet": "d1"})
        """
        checks.choice("kind of contrast", kind, bands.KINDS[:2])
        for side in (a, b):
            if not isinstance(side, Mapping) or not side:
                raise InputError("Name each curve of a contrast by a dict, such as {'g': 'a'}.")
            for name in side:
                if name not in self.core.data.columns:
                    raise unknown("column", name, self.core.data.columns)
        if set(a) != set(b):
            raise InputError(
                f"a sets {list(a)} and b sets {list(b)}: set the same columns in both."
            )
        first, second = (self.core.locate(at, side, (a, b), **which) for side in (a, b))
        if not np.array_equal(first.complete, second.complete):
            raise InputError("A curve of the contrast is named by a missing value.")
        places = replace(first, query=replace(first.query, minus=second.query.frame, ratio=ratio))
        table = self._band(places, level, kind, conditional, seed, 1.0)
        table["differs"] = (table["lower"] > int(ratio)) | (table["upper"] < int(ratio))
        return table

    @one_thread()
    def draws(
        self,
        n: int,
        at: Any = None,
        *,
        seed: Any = None,
        conditional: bool = False,
        **which: Unpack[Which],
    ) -> Floats:
        """Return joint draws of the curve.

        Parameters
        ----------
        n
            The number of draws.
        at
            None is the band's grid.
        seed
            The same seed gives the same draws.
        conditional
            Hold λ and σ at their estimates.

        Returns
        -------
        numpy.ndarray
            Of shape ``(n, len(at))``.

        Examples
        --------
        >>> fit.draws(100, [2, 3, 4], seed=0).shape
        (100, 3)
        """
        n, rng, places = (
            checks.whole("n", n, 0),
            checks.generator(seed),
            self.core.locate(at, **which),
        )
        checks.cells("The draws", n, len(places.complete), "Ask for fewer draws or points.")
        return places.filled(self.core.scaled(places.query).draws(n, rng, conditional=conditional))

    @one_thread()
    def centiles(
        self,
        centiles: Any = charts.USUAL,
        at: Any = None,
        level: float = 0.95,
        **which: Unpack[Which],
    ) -> pd.DataFrame:
        """Return centiles of the readings, each with a pointwise band. They never cross.

        Parameters
        ----------
        centiles
            Percentages, such as ``[3, 50, 97]``.
        at
            None is the band's grid. Where it names no group, the centiles are of all the groups.
        level
            The probability that a band holds its centile.

        Returns
        -------
        pandas.DataFrame
            One centile after another: the columns of ``at``, then ``centile``, ``estimate``,
            ``lower`` and ``upper``.

        Examples
        --------
        >>> data = bsm.datasets.load("gagurine")
        >>> chart = bsm.fit("gag ~ s(age)", data, family="shash")
        >>> table = chart.centiles([3, 50, 97], at=[1, 5, 10])
        """
        return charts.centiles(self.core, centiles, at, level, which)

    @one_thread()
    def zscores(self, data: Any = None, *, new_groups: bool = False) -> Floats:
        """Return each reading's place in its predicted distribution, on the normal scale.

        Parameters
        ----------
        data
            A frame or dict with the model's columns and its response. None is the fit's own.
        new_groups
            Place a reading from an unseen group among those of all the groups.

        Returns
        -------
        numpy.ndarray
            One score a row, or NaN where a row is incomplete. A count takes the middle of the range
            of places that it covers.

        Examples
        --------
        >>> scores = fit.zscores({"eruptions": [2.0, 4.5], "waiting": [70, 80]})
        """
        return charts.zscores(self.core, data, {"new_groups": new_groups})

    @one_thread()
    def simulate(self, n: int, at: Any = None, seed: Any = None, **which: Unpack[Which]) -> Floats:
        """Return ``n`` sets of new readings, each about its own draw of the curve.

        Parameters
        ----------
        n
            The number of sets.
        at
            None is the fit's own rows, with their groups, weights, trials and exposure. Where
            ``at`` names no group, each set comes from one new group.
        seed
            The same seed gives the same readings.

        Returns
        -------
        numpy.ndarray
            Of shape ``(n, len(at))``. At the fit's own rows, the noise has any fitted correlation.

        Examples
        --------
        >>> fit.simulate(100, at=[2, 3, 4], seed=0).shape
        (100, 3)
        """
        return charts.simulate(
            self.core, checks.whole("n", n, 0), at, checks.generator(seed), which
        )

    def noise(self, at: Any = None, level: float = 0.95) -> pd.DataFrame:
        """Return σ along x with a pointwise band.

        Parameters
        ----------
        at, level
            As for ``band``.

        Returns
        -------
        pandas.DataFrame
            The columns of ``at``, then the estimate of σ and its limits.

        Examples
        --------
        >>> size = fit.noise([2, 4])
        """
        penalised, places = self.core.smoother.penalised("noise"), self.core.locate(at)
        return tables.noise_table(
            penalised, places, checks.probability("level", level), self._variances
        )

    def check(self) -> pd.DataFrame:
        """Check the assumptions.

        Returns
        -------
        pandas.DataFrame
            One row a ``check``, with ``ok`` and a ``message`` that names the remedy.

        Examples
        --------
        >>> failed = fit.check().query("not ok")
        """
        return self._checks.copy()

    @one_thread()
    def test(
        self,
        null: Literal["none", "linear", "same", "parallel"] = "none",
        *,
        term: str | None = None,
    ) -> Test:
        """Test a hypothesis about the curves.

        Parameters
        ----------
        null
            ``"none"`` is no relationship, and ``"linear"`` a straight line. For the curves of a
            ``by`` factor, ``"same"`` is that they are equal, and ``"parallel"`` that they are equal
            up to a shift.
        term
            One term. By default the null is that it holds for all of them.

        Returns
        -------
        Test
            With ``null``, ``statistic``, ``p_value`` and ``method``.

        Examples
        --------
        >>> fit.test("linear").p_value < 0.05
        True
        """
        null = "none" if null in (None, "constant") else null
        checks.choice("null", null, NULLS)
        if null in ("none", "linear"):
            return Test(NULLS[null], *self.core.smoother.test(term, linear=null == "linear"))
        solution = self.core.smoother.penalised(f"test({null!r})").reference().solution
        found = test_levels(solution, term, shifted=null == "parallel")
        return Test(NULLS[null], *found, "likelihood ratio, simulated null")

    @one_thread()
    def concurvity(self) -> pd.DataFrame:
        """Say how much of each smooth the other terms could reproduce.

        Returns
        -------
        pandas.DataFrame
            One row a smooth. ``estimate`` is that share of its fitted curve, and ``worst`` is the
            largest share of any curve that it could take. Above about 0.8, the data say little of
            how the effect divides between the terms.

        Examples
        --------
        >>> both = bsm.fit("temp ~ s(year) + s(month)", bsm.datasets.load("nottem"))
        >>> both.concurvity().shape
        (2, 3)
        """
        return goodness.concurvity(self.core.smoother.penalised("concurvity"))

    def peak(
        self, at: Any = None, level: float = 0.95, *, seed: Any = 0, **which: Unpack[Which]
    ) -> pd.DataFrame:
        """Find where the curve is highest, and how high it is there.

        Parameters
        ----------
        at
            A dict that sets other columns, such as a level of ``by``. Two values of x itself keep
            the search between them; by default it covers the data.
        level
            The probability that each interval holds.
        seed
            For the draws behind the intervals.

        Returns
        -------
        pandas.DataFrame
            The rows ``x`` and ``height``, with ``estimate``, ``lower`` and ``upper``.

        Examples
        --------
        >>> fit.peak().index.tolist()
        ['x', 'height']
        """
        return questions.extreme(self, 1, at, level, seed, which)

    def trough(
        self, at: Any = None, level: float = 0.95, *, seed: Any = 0, **which: Unpack[Which]
    ) -> pd.DataFrame:
        """Find where the curve is lowest. The parameters and the result are as for ``peak``.

        Examples
        --------
        >>> lowest = fit.trough([1.6, 3.0]).loc["x", "estimate"]
        """
        return questions.extreme(self, -1, at, level, seed, which)

    def features(
        self, level: float = 0.95, *, term: str | None = None, wrt: str | None = None
    ) -> pd.DataFrame:
        """List where the curve is ``rising`` or ``falling``, and each ``peak`` and ``trough``.

        They come from the changes over spans of every length.

        Parameters
        ----------
        level
            The probability that all the features hold together.
        term
            One smooth. By default, the whole curve.
        wrt
            The column to run along, if there are several.

        Returns
        -------
        pandas.DataFrame
            One row a ``feature``. A stretch runs from ``lower`` to ``upper`` and is steepest at
            ``x``; a turn is at ``x``, between the two.

        Examples
        --------
        >>> fit.features()["feature"].tolist()
        ['rising']
        """
        return features(self, level, term, wrt)

    def derive(
        self,
        func: Callable[[Floats], Any],
        at: Any = None,
        level: float = 0.95,
        *,
        seed: Any = 0,
        **which: Unpack[Which],
    ) -> pd.Series | pd.DataFrame:
        """Estimate any function of the curve's values.

        Parameters
        ----------
        func
            Takes one curve's values at ``at``, and returns a number or several.
        at
            None is the band's grid.
        level
            The probability that the interval holds.
        seed
            For the draws behind the interval.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            ``estimate``, ``lower`` and ``upper``; one row for each number, if there are several.

        Examples
        --------
        >>> ratio = fit.derive(lambda curve: curve[1] / curve[0], at=[2, 4])
        """
        return questions.derive(self, func, at, level, seed, which)

    def area(
        self,
        a: Any,
        b: Any,
        level: float = 0.95,
        *,
        at: Any = None,
        seed: Any = 0,
        **which: Unpack[Which],
    ) -> pd.Series:
        """Integrate the curve.

        Parameters
        ----------
        a, b
            The ends, as values of x.
        level
            The probability that the interval holds.
        at
            A dict that sets the other columns.
        seed
            For the draws behind the interval.

        Returns
        -------
        pandas.Series
            ``estimate``, ``lower`` and ``upper``.

        Examples
        --------
        >>> mean_wait = fit.area(2, 5) / 3
        """
        return questions.area(self, a, b, at, level, seed, which)

    def invert(
        self,
        y: float,
        level: float = 0.95,
        *,
        at: Any = None,
        weights: Any = None,
        sigma: Any = None,
        seed: Any = 0,
        **which: Unpack[Which],
    ) -> pd.Series:
        """Find the x that gave a new reading, with an interval that includes its noise.

        Parameters
        ----------
        y
            The reading. For a family with a link it is a value of the curve itself, such as a
            probability of 0.5.
        level
            The probability that the interval holds.
        at
            A dict that sets the other columns.
        weights, sigma
            The reading's weight or error bar.
        seed
            For the draws behind the interval.

        Returns
        -------
        pandas.Series
            ``estimate``, ``lower`` and ``upper``. ``p_none`` and ``p_several`` are the
            probabilities that no x within the data, or more than one, would give the reading.

        Examples
        --------
        >>> length = fit.invert(70)
        """
        weight = partial(new_weights, self.core.data, weights=weights, sigma=sigma)
        return questions.invert(self, y, at, level, weight, seed, which)

    @one_thread()
    def profile(self, term: str | None = None) -> pd.DataFrame:
        """Return the criteria and ``edf`` against one smoothing parameter, with any others held.

        Parameters
        ----------
        term
            The smooth whose parameter varies, if there are several.

        Returns
        -------
        pandas.DataFrame
            One row for each value of the parameter.

        Examples
        --------
        >>> criteria = fit.profile()
        """
        return pd.DataFrame(self.core.smoother.profile(term))

    def basis(self, at: Any = None, **which: Unpack[Which]) -> Floats:
        """Return the basis functions.

        Parameters
        ----------
        at
            None is the band's grid.

        Returns
        -------
        numpy.ndarray
            Of shape ``(len(at), k)``.

        Examples
        --------
        >>> bsm.smooth(data["eruptions"], data["waiting"], "spline", k=8).basis([2, 3]).shape
        (2, 8)
        """
        penalised, places = self.core.smoother.penalised("basis"), self.core.locate(at, **which)
        return places.filled(tables.basis_matrix(penalised, places.query).T).T

    def transform(self) -> pd.DataFrame:
        """Return the coefficients of a wavelet or REACT fit.

        Returns
        -------
        pandas.DataFrame
            The ``raw`` and ``shrunk`` coefficients, by level and place or by frequency.

        Examples
        --------
        >>> table = bsm.smooth(data["eruptions"], data["waiting"], "wavelet").transform()
        """
        table = pd.DataFrame(self.core.smoother.transform())
        if "x" in table and (axis := next(iter(self.core.data.schema.axes.values()))) is not None:
            table["x"] = axis.decode(table["x"].to_numpy())
        return table

    def mixed_model(self) -> MixedModel:
        """Return the fit as y = Xβ + Zu + ε.

        Returns
        -------
        MixedModel
            The matrices, the variances and the estimates.

        Examples
        --------
        >>> fit.mixed_model().X.shape
        (272, 2)
        """
        self.core.require_rows("mixed_model")
        penalised = self.core.smoother.penalised("mixed_model")
        if penalised.sampled:
            raise InputError("A posterior has no one G: use the fit that you called sample() on.")
        return mixed_model(penalised.unconstrained("mixed_model"))

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        seed: Any = None,
        priors: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Fit:
        """Return the same model's full posterior, from PyMC.

        Parameters
        ----------
        draws, chains
            The number of draws in each chain, and of chains.
        seed
            The same seed gives the same draws.
        priors
            PyMC distributions by parameter name, as in ``{"sigma": pm.HalfNormal.dist(2)}``.
        **options
            Passed to ``pymc.sample``: ``tune``, ``target_accept``, ``cores``, ``progressbar``.

        Returns
        -------
        Fit
            Its bands, draws and tables come from the sampler, and it has ``idata``.

        Examples
        --------
        >>> posterior = fit.sample(seed=1)  # doctest: +SKIP
        """
        self.core.require_rows("sample")
        penalised = self.core.smoother.penalised("sample")
        sizes = checks.whole("draws", draws, 4), checks.whole("chains", chains, 1, 64)
        with one_thread():
            drawn = sample(
                penalised.solution,
                penalised.errors,
                *sizes,
                checks.generator(seed),
                priors or {},
                options,
            )
        if (kept := len(drawn.sigma)) < draws * chains:
            warnings.warn(
                f"Sampling was interrupted, so the posterior has {kept:,} draws in {drawn.chains} "
                f"chain(s), and not {draws * chains:,} in {chains}.",
                UserWarning,
                stacklevel=2,
            )
        if trouble := drawn.trouble():
            warnings.warn(trouble, UserWarning, stacklevel=2)
        return Fit(Core(self.core.data, replace(penalised, solution=drawn)))

    @cached_property
    def idata(self) -> Any:
        """The draws as ArviZ data. Groups with a value for each row are worked out when read.

        Examples
        --------
        >>> arviz.summary(fit.sample().idata)  # doctest: +SKIP
        """
        if (penalised := self.core.smoother.penalised("idata")).sampled is None:
            raise InputError(
                "This fit has no draws: idata belongs to the fit that sample() returns."
            )
        return inference_data(penalised, self.core.data)

    def pymc_model(self, priors: Mapping[str, Any] | None = None, *, observed: bool = True) -> Any:
        """Return the model with θ explicit, to extend by hand.

        Parameters
        ----------
        priors
            As for ``sample``.
        observed
            If false, the likelihood is left for you to add.

        Returns
        -------
        pymc.Model
            It holds ``theta``, the curve ``mu`` at the rows used, ``sigma``, ``lam`` and the
            likelihood ``y``.

        Examples
        --------
        >>> "mu" in fit.pymc_model().named_vars
        True
        """
        self.core.require_rows("pymc_model")
        penalised = self.core.smoother.penalised("pymc_model")
        solution = penalised.solution.dense(SAMPLED)
        return explicit_model(solution, penalised.errors, priors or {}, observed=observed)

    def prior_draws(
        self,
        n: int,
        at: Any = None,
        *,
        seed: Any = None,
        priors: Mapping[str, Any] | None = None,
        **which: Unpack[Which],
    ) -> Floats:
        """Return ``n`` curves from the prior of ``sample``, about the fitted straight line.

        Parameters
        ----------
        n, at, seed
            As for ``draws``.
        priors
            As for ``sample``.

        Returns
        -------
        numpy.ndarray
            Of shape ``(n, len(at))``.

        Examples
        --------
        >>> fit.prior_draws(5, [2, 3, 4], seed=0).shape
        (5, 3)
        """
        penalised = self.core.smoother.penalised("prior_draws")
        solution = penalised.solution.dense(SAMPLED)
        n, rng, places = (
            checks.whole("n", n, 1),
            checks.generator(seed),
            self.core.locate(at, **which),
        )
        size = len(places.complete) + len(solution.estimate.coefficients)
        checks.cells("The draws", n, size, "Ask for fewer draws or points.")
        u = prior_parameters(solution, penalised.errors, n, rng, priors or {})
        coefficients = prior_solution(solution, penalised.errors, u, rng, priors or {}).coefficients
        rows = replace(penalised, solution=solution).rows
        return places.filled(
            self.core.scaled(places.query).carried(lambda q: (rows(q) @ coefficients.T).T)
        )

    def summary(self) -> Summary:
        """Return a description that prints as text, and shows as tables in a notebook.

        Returns
        -------
        Summary
            The model, its terms and variances, and any check that failed.

        Examples
        --------
        >>> text = str(fit.summary())
        """
        return summarise(self)

    def plot(self, kind: str = "fit", ax: Any = None, **options: Any) -> Any:
        """Draw the fit with Matplotlib.

        Parameters
        ----------
        kind
            ``"fit"``, ``"terms"``, ``"groups"``, ``"centiles"``, ``"contrast"`` (with ``a`` and
            ``b``), ``"basis"``, ``"kernels"``, ``"spectrum"``, ``"prior"``, ``"transform"``,
            ``"profile"``, ``"residuals"`` or ``"noise"``. A surface's ``"fit"`` is a map, and it
            also has ``"se"`` and ``"slices"``.
        ax
            The axes to draw on, one for each panel, or a figure to fill.
        **options
            ``band`` (its kind), ``level``, ``at``, ``term``, ``derivative``, ``wrt``, ``scale``
            and ``centiles``, where they apply; and ``labels``, as for ``report``.

        Returns
        -------
        matplotlib.axes.Axes
            An array of them, for several panels.

        Examples
        --------
        >>> fit.plot(band="prediction").figure.savefig("geyser.png")
        """
        return plot(self, kind, ax, options)

    def report(
        self,
        path: str | os.PathLike[str],
        level: float = 0.95,
        kind: Kind = "pointwise",
        *,
        title: str | None = None,
        labels: Mapping[str, Any] | None = None,
        centiles: Any = None,
    ) -> None:
        """Write one self-contained HTML page: findings, figures, checks, model and methods.

        Parameters
        ----------
        path
            The file to write.
        level, kind
            Of the band, as for ``band``.
        title
            The heading. By default it names the columns.
        labels
            A name for any column, with its unit in brackets, for the axes and the prose.
        centiles
            Percentages to chart in place of the curve. A ``"shash"`` fit has seven by default.

        Examples
        --------
        >>> fit.report("geyser.html", title="Old Faithful", labels={"waiting": "Wait (min)"})
        """
        destination(path)
        names = Names.of(self.core.data, labels)
        part = sections.section(self, "", names, kind, level, centiles)
        sections.write(path, str(title or sections.heading(self, names)), [part])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that ``bayesmooth.load`` reads. It holds the columns that the fit used.

        Parameters
        ----------
        path
            The file to write.

        Examples
        --------
        >>> fit.save("geyser.bsm")
        """
        about = {"formula": self.formula, "method": self.method, "n": self.n}
        save(path, self.core.data, self.core.smoother.parts, about)

    @cached_property
    @one_thread()
    def _terms(self) -> pd.DataFrame:
        return tables.terms_table(self.core.smoother.penalised("terms"))

    @cached_property
    @one_thread()
    def _variances(self) -> pd.DataFrame:
        return components_table(self.core.smoother.penalised("variance_components"))

    @cached_property
    @one_thread()
    def _checks(self) -> pd.DataFrame:
        return check(self)

    @one_thread()
    def _band(
        self, places: Places, level: float, kind: str, conditional: bool, seed: Any, weights: Any
    ) -> pd.DataFrame:
        level, query = checks.probability("level", level), places.query
        if kind == "prediction":  # a new reading belongs to some group, named or not
            query = replace(query, new_groups=True)
        scaled = self.core.scaled(query)
        if checks.choice("kind", kind, bands.KINDS) == "prediction":
            band = scaled.prediction(level, weights, conditional=conditional)
        elif kind == "simultaneous":
            joint: Any = {"points": places.representatives(), "rng": checks.generator(seed)}
            band = scaled.band(
                partial(bands.simultaneous, level=level, **joint), conditional=conditional
            )
        else:
            band = scaled.band(partial(bands.pointwise, level=level), conditional=conditional)
        beyond = self.core.smoother.extrapolated(query)
        return places.banded(
            band, beyond, kind=kind, level=level, interval=self.core.smoother.interval
        )
