"""The variance parameters and their priors, which the default bands and the sampler share.

The logarithm of each standard deviation is logistic, centred on a size that the data's units set.
That is proper, flat near zero and heavy in the tail, much like a half-Cauchy.

The maps from parameters to precisions and covariances are written once, for arrays whose last axis
holds the parameters and for symbolic vectors: ``xp`` is NumPy or PyTensor.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Literal

import numpy as np
from scipy.special import log_expit, log_ndtr, ndtri_exp

from bayesmooth.bases.balance import Balance
from bayesmooth.inference.marginal import Gaussian
from bayesmooth.inference.path import LAM_WIDTH
from bayesmooth.model.groups import Random
from bayesmooth.model.model import Penalty
from bayesmooth.model.surface import Surface
from bayesmooth.numerics.arrays import Bools, Floats

# The mean and standard deviation of a surface's log floor, log decay and log mixing.
FLOOR, DECAY, MIXING = (-1.0, 2.0), (0.2, 0.2), (0.0, 2.0)


@dataclass(frozen=True)
class Parameter:
    """One parameter. The numbers are on the unbounded scale that ``link`` leads to."""

    name: str
    term: str | None
    centre: float
    width: float
    start: float
    link: Literal["log", "arctanh", "logit", "identity"] = "log"  # the last has a normal prior
    information: float = 0.0  # roughly what each row adds, if it grows with the rows
    lean: float = 0.0  # how far the centre moves with log σ

    @property
    def label(self) -> str:
        """The name that picks this parameter alone."""
        return self.name if self.term is None else f"{self.name}[{self.term}]"


def balance_parameters(penalty: Penalty) -> list[Parameter]:
    """List what is estimated of a surface's balance; for a curve, nothing."""
    if not isinstance(surface := penalty.smooth, Surface):
        return []
    *ratios, floor, decay, mixing = surface.balances[penalty.cell].tolist()
    listed = [
        *(Parameter(f"ratio{j}", penalty.name, 0.0, LAM_WIDTH, r) for j, r in enumerate(ratios, 2)),
        Parameter("floor", penalty.name, *FLOOR, floor, "identity"),
        Parameter("decay", penalty.name, *DECAY, decay, "identity"),
        Parameter("mixing", penalty.name, *MIXING, mixing, "identity"),
    ]
    return list(compress(listed, surface.open))


@dataclass(frozen=True)
class CurvePrior:
    """A curve's log λ, unless it is held, and then the parameters of any profile or balance."""

    parameters: tuple[Parameter, ...]
    held: float | None
    walk: Floats  # from those to the wiggles or to the balance; for a curve with one λ, (0, 1)
    fitted: Floats  # the profile that the curve's wiggles already include
    surface: tuple[Balance, Floats] | None = None  # and its parameters that are held; else 0

    @classmethod
    def of(
        cls, penalty: Penalty, lam: float, total: float, n: int, lean: float, spread: float
    ) -> CurvePrior:
        """Centre λ where the wiggles, whose sum of squares is ``total``, are as large as noise."""
        listed, profile = [], penalty.profile
        if penalty.is_free and total:
            centre, start = np.log(total / n) - lean * np.log(spread), np.log(min(lam, total))
            listed.append(Parameter("lam", penalty.name, centre, LAM_WIDTH, start, lean=lean))
        held = None if listed else float(np.log(max(lam, 1e-300)))
        if penalty.is_local and isinstance(smooth := penalty.smooth, Surface):
            assert penalty.departures is not None
            surface = smooth.balance, smooth.balances[penalty.cell] * ~smooth.open
            picks = np.eye(len(smooth.open))[smooth.open]
            return cls(
                (*listed, *balance_parameters(penalty)), held, picks, penalty.departures, surface
            )
        if profile is None:
            return cls(tuple(listed), held, np.zeros((0, 1)), np.zeros(1))
        for i, step in enumerate(np.linalg.lstsq(profile.walk, profile.log, rcond=None)[0]):
            listed.append(Parameter(f"step{i + 1}", penalty.name, 0.0, 1.0, step, "identity"))
        return cls(tuple(listed), held, profile.walk.T, profile.log)

    def level(self, u: Any) -> Any:
        """The curve's log λ, on a last axis of length 1."""
        return u[..., :1] if self.held is None else u[..., :0].sum(-1, keepdims=True) + self.held

    def departures(self, u: Any, xp: Any = np) -> Any:
        """How far each wiggle's log λ is from the fitted profile."""
        moved = u[..., len(self.parameters) - len(self.walk) :] @ self.walk
        if self.surface is not None:
            moved = self.surface[0].logs(moved + self.surface[1], xp)
        return moved - self.fitted


@dataclass(frozen=True)
class GroupPrior:
    """A random term's standard deviations, and then its partial correlations."""

    parameters: tuple[Parameter, ...]
    correlated: int
    places: Floats  # what each entry of the lower triangle, then the wiggle, adds to the root

    @classmethod
    def of(
        cls, term: Random, root: Floats, small: Floats, spread: float, given: Collection[str]
    ) -> GroupPrior:
        """Start from a ``root`` of the covariance, or at ``small`` deviations where that is zero.

        A user's prior is about the effects as reported; the defaults are about the centred ones.
        """
        c, q = len(term.effects), term.cell_size
        names = ("sd_intercept", "sd_slope", "corr")
        stated = any(key in given for name in names for key in (name, f"{name}[{term.name}]"))
        reported = term.reported if stated else np.eye(q)
        root, sizes = reported @ root, spread * np.linalg.norm(reported, axis=1)
        if term.effects == ("slope",) and not term.is_curve:
            sizes = sizes / np.abs(term.reach).max()
        sds = np.maximum(*np.linalg.norm([root, reported * small], axis=2))
        wiggle = term.wiggle_size or 1.0
        listed = [
            Parameter(f"sd_{name}", term.name, np.log(sizes[a]), 1.0, np.log(sds[a] * unit))
            for a, name in enumerate([*term.effects, *["wiggle"] * (q > c)])
            for unit in [1.0 if a < c else wiggle]
        ]
        scaled = root[:c, :c] / sds[:c, None]
        lower = np.linalg.cholesky(scaled @ scaled.T + 1e-4 * np.eye(c))
        for a, b in zip(*np.tril_indices(c, -1), strict=True):
            partial = np.clip(lower[a, b] / np.linalg.norm(lower[a, b:]), -0.95, 0.95)
            name = "corr" if a == 1 else f"corr_{b + 1}_{a + 1}"
            # A logistic of width ½ makes the correlation uniform.
            listed.append(Parameter(name, term.name, 0.0, 0.5, np.arctanh(partial), "arctanh"))
        places = [np.outer(np.eye(q)[a], np.eye(q)[b]) for a in range(c) for b in range(a + 1)]
        places += [np.diag(np.arange(q) >= c) / wiggle] * (q > c)
        return cls(tuple(listed), c, np.linalg.solve(reported, np.array(places)))

    def root(self, u: Any, xp: Any) -> Any:
        """A root of the covariance."""
        c, taken = self.correlated, (u[..., i] for i in range(len(self.parameters)))
        sds, entries = [xp.exp(next(taken)) for p in self.parameters if p.link == "log"], []
        for a, left in enumerate(sds[:c]):
            for angle in [next(taken) for _ in range(a)]:
                entries.append(left * xp.tanh(angle))
                left = left / xp.cosh(angle)
            entries.append(left)
        return xp.tensordot(xp.stack([*entries, *sds[c:]], axis=-1), self.places, 1)


@dataclass(frozen=True)
class Parameters:
    """The vector u holds σ's parameter, the groups', the curves', and any others of the noise.

    It is a linear function of z, whose entries have independent standard priors. Those that the
    user has ``given`` a prior are the same in both.
    """

    sigma: tuple[Parameter, ...]  # none, if σ is known
    groups: tuple[GroupPrior, ...]
    curves: tuple[CurvePrior, ...]
    others: tuple[Parameter, ...] = ()
    given: Collection[str] = ()

    @classmethod
    def of(
        cls,
        fit: Gaussian,
        sigma: float,
        rows: Any,
        others: Sequence[Parameter] = (),
        given: Collection[str] = (),
    ) -> Parameters:
        """List the parameters, which start at a fit. The spread of ``rows`` sets their units."""
        marginal, model, spread = fit.marginal, fit.marginal.model, rows.spread
        noise = Parameter("sigma", None, np.log(spread), 1.0, np.log(sigma), information=1.0)
        groups = (
            GroupPrior.of(term, sigma * factor, sigma * p.unit / 10, spread / rows.unit, given)
            for term, factor, p in zip(model.random, fit.factors, marginal.patterns, strict=True)
        )
        # A prior that measures a rough curve against the noise pushes σ up. So that many curves
        # push no harder than one, each is measured partly against the spread of y.
        lean = 2 - 2 / max(int(marginal.uncertain.sum()), 1)
        each = zip(model.penalties, fit.solved.lam, marginal.coordinates.sizes, strict=True)
        curves = (CurvePrior.of(p, lam, size, rows.n, lean, spread) for p, lam, size in each)
        return cls((noise,) * (not rows.known), tuple(groups), tuple(curves), tuple(others), given)

    @cached_property
    def listed(self) -> list[Parameter]:
        """Every parameter, in the order of u."""
        blocks: list[GroupPrior | CurvePrior] = [*self.groups, *self.curves]
        return [*self.sigma, *(p for block in blocks for p in block.parameters), *self.others]

    @cached_property
    def own(self) -> Bools:
        """Mark the parameters that have a prior of the user's."""
        return np.array([p.name in self.given or p.label in self.given for p in self.listed], bool)

    @cached_property
    def logistic(self) -> Bools:
        """Mark the entries of z that are logistic. The rest are normal, or the user's."""
        return np.where(self.own, False, [p.link != "identity" for p in self.listed]).astype(bool)

    @cached_property
    def start(self) -> Floats:
        """Where z starts."""
        return self.standard(np.array([p.start for p in self.listed]))

    @cached_property
    def with_noise(self) -> Floats:
        """How z moves with log σ, when every λ and Λ is held."""
        moves = [1.0 * p.name.startswith(("sigma", "sd_")) for p in self.listed]
        return np.asarray(np.linalg.solve(self._map[1].T, moves))

    def unbounded(self, z: Any) -> Any:
        """Give u."""
        return self._map[0] + z @ self._map[1]

    def standard(self, u: Floats) -> Floats:
        """Give z, for one u or for rows of them."""
        return np.asarray(np.linalg.solve(self._map[1].T, np.transpose(u - self._map[0])).T)

    def scores(self, z: Floats) -> Floats:
        """Replace each logistic entry by its normal score, so that a posterior has normal tails."""
        return np.where(self.logistic, -np.sign(z) * ndtri_exp(log_expit(-abs(z))), z)

    def from_scores(self, w: Floats) -> Floats:
        """Give z from those scores."""
        return np.where(self.logistic, log_ndtr(w) - log_ndtr(-w), w)

    def stretch(self, w: Floats) -> Floats:
        """The slope of z in them."""
        logs = -(w**2 + np.log(2 * np.pi)) / 2 - log_ndtr(w) - log_ndtr(-w)
        return np.where(self.logistic, np.exp(logs), 1.0)

    def split(self, u: Any) -> tuple[Any, list[Any], list[Any]]:
        """Give log σ, each random term's part of u, and each curve's."""
        blocks: list[GroupPrior | CurvePrior] = [*self.groups, *self.curves]
        start, parts = len(self.sigma), []
        for block in blocks:
            parts.append(u[..., start : (start := start + len(block.parameters))])
        count = len(self.groups)
        return u[..., : len(self.sigma)].sum(-1), parts[:count], parts[count:]

    def values(self, z: Floats) -> tuple[Floats, list[Floats], Floats, Floats]:
        """Give σ, each Λ, each curve's log λ, and the log λ that an unfolded marginal takes."""
        log_sigma, groups, curves = self.split(self.unbounded(z))
        sigma, none = np.exp(log_sigma), z[..., :0]
        factors = [
            prior.root(u, np) / sigma[..., None, None]
            for prior, u in zip(self.groups, groups, strict=True)
        ]
        levels = [prior.level(u) for prior, u in zip(self.curves, curves, strict=True)]
        local = [
            level + prior.departures(u)
            for level, prior, u in zip(levels, self.curves, curves, strict=True)
        ]
        return sigma, factors, *(np.concatenate([none, *each], axis=-1) for each in (levels, local))  # type: ignore[return-value]

    @cached_property
    def _map(self) -> tuple[Floats, Floats]:
        table = np.reshape([(p.centre, p.width, p.lean) for p in self.listed], (-1, 3))
        centre, width, lean = np.where(self.own[:, None], [0.0, 1.0, 0.0], table).T
        leaning = np.eye(len(lean))
        leaning[: len(self.sigma)] += lean
        return centre @ leaning, width[:, None] * leaning
