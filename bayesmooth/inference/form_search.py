"""Weigh the forms of a spline's prior by their evidence, for one series or for many.

The forms lie on a lattice of lengths and profiles. A few scouts are tried first, and then the
neighbours of the best so far. Each form costs one small decomposition, which all the series share.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from bayesmooth.inference.lattice import EVEN, STATIONARY, UNEVEN, WIDEST, Lattice
from bayesmooth.inference.path import Scale
from bayesmooth.numerics.arrays import Bools, Floats, Ints, chunks
from bayesmooth.numerics.quadrature import normalised
from bayesmooth.numerics.threads import in_parallel
from bayesmooth.solvers.bidiagonal import Bidiagonal

KEPT, STANDING = 6, 4  # forms that a band averages over; and the most that are even, or uneven
# No form is the true one, so their evidence parts them more sharply than it should. A band weighs
# them by this power of it (Miller and Dunson 2019).
TRUST = 0.6
SCOUTED = (0.1, 0.003, 1e-4, 0.08)  # the widths of the profiles that are tried first
SLOW = 4  # of the smoothest wiggles, which belong to a trend and so say nothing of a wave or a peak
PAIRS = 500  # of a form and a series, weighed at once so that they stay in the cache
HOPEFUL = 4.0  # the most by which a kind of form may trail in log evidence, and be searched further


class Weighed(NamedTuple):
    """The forms that each series keeps, one row a series. The first gives the estimate."""

    numbers: Ints
    weights: Floats
    gain: Floats  # of all the forms together over the cubic spline, in −2 log evidence
    surplus: Floats  # and over the first form


class Visited:
    """The few forms that each series has weighed, and their log posteriors: one row a series.

    A row's first slot, like those after its last form, is empty and holds −∞.
    """

    def __init__(self, series: int, log_prior: Floats) -> None:
        self.log_prior, self.filled = log_prior, np.zeros(series, dtype=np.intp)
        self.slots = np.zeros((series, len(log_prior)), dtype=np.int16)
        self.numbers: Ints = np.zeros((series, 64), dtype=np.intp)
        self.logs = np.full(self.numbers.shape, -np.inf)

    def of(self, values: Floats, numbers: Ints) -> Floats:
        """From a value for each slot, pick those of some forms."""
        rows = np.arange(len(values))[:, None]
        return np.asarray(values[rows, self.slots[rows, numbers]])

    def add(self, numbers: Ints, evidence: Callable[[Ints, Ints], Floats]) -> bool:
        """Weigh those of each series' forms that are new and possible. Say if there were any."""
        numbers, rows = np.sort(numbers), np.arange(len(numbers))[:, None]
        new = (self.slots[rows, numbers] == 0) & (self.log_prior[numbers] > -np.inf)
        new[:, 1:] &= numbers[:, 1:] > numbers[:, :-1]
        if not new.any():
            return False
        slots = (self.filled[:, None] + new.cumsum(axis=1))[new]
        self.filled += new.sum(axis=1)
        if (more := slots.max() + 1 - self.logs.shape[1]) > 0:
            self.numbers = np.pad(self.numbers, ((0, 0), (0, more + 16)))
            self.logs = np.pad(self.logs, ((0, 0), (0, more + 16)), constant_values=-np.inf)
        series, numbers = np.nonzero(new)[0], numbers[new]
        self.slots[series, numbers], self.numbers[series, slots] = slots, numbers
        order = np.argsort(numbers, kind="stable")
        parts = (order[part] for part in chunks(len(order), PAIRS))
        found = in_parallel(lambda own: evidence(numbers[own], series[own]), parts)
        self.logs[series[order], slots[order]] = self.log_prior[numbers[order]] + np.hstack(
            [*found]
        )
        return True


@dataclass(frozen=True)
class FormSearch:
    """A smooth's curves, each as the problem rss + ‖z − design·u‖² in its plain wiggles u."""

    lattice: Lattice
    designs: Floats  # (curves, r, r)
    z: Floats  # (curves, series, r)
    rss: Floats  # (curves, series)
    scale: Scale
    spread: Floats  # (series,)
    decomposed: dict[int, Bidiagonal] = field(default_factory=dict)

    def best(self, edf: Floats) -> Weighed:
        """Weigh each series' forms. ``edf`` is the cubic spline's.

        The form that gives the estimate is that whose REML curve is nearest to the average of all,
        which errs less than the most probable form's.
        """
        (seen, scouts), lattice = self._explored(edf), self.lattice
        evidence = seen.logs - np.maximum(lattice.log_prior, -1e9)[seen.numbers]
        shares = normalised(seen.logs - (1 - TRUST) * evidence.clip(-1e9))
        slots, weights, stretch = self._few(seen, shares, scouts)
        top, own = (np.take_along_axis(each, slots, 1) for each in (seen.numbers, evidence))
        means, curves = np.zeros((2, *top.shape, len(self.z), self.z.shape[2]))
        for number in np.unique(top[weights > 0]).tolist():
            series, rank = np.nonzero((top == number) & (weights > 0))
            means[series, rank], curves[series, rank] = self._curves(number, series)
        # The average trusts the evidence in full. In it an uneven form has only its own weight,
        # since the others that it stands for in a band bend in other places.
        with np.errstate(divide="ignore"):
            sharp = np.log(weights) + (1 - TRUST) * own
        sharp -= np.log(stretch) * (lattice.kinds[top] == UNEVEN)
        average = np.einsum("sk,skjr->sjr", normalised(sharp), means)[:, None]
        distance = np.where(weights > 0, ((curves - average) ** 2).sum(axis=(2, 3)), np.inf)
        # Where REML leaves a line under several forms, the most probable of them is taken.
        first = (distance <= distance.min(axis=1, keepdims=True) * 1.01).argmax(axis=1)
        order = np.argsort(np.arange(top.shape[1]) != first[:, None], axis=1, kind="stable")
        top, weights, own = (np.take_along_axis(each, order, 1) for each in (top, weights, own))
        total = seen.logs.max(axis=1) - np.log(normalised(seen.logs).max(axis=1))
        cubic = seen.of(evidence, np.array([-len(lattice.profiles)]))[:, 0]
        return Weighed(top, weights, 2 * (total - cubic), 2 * (total - own[:, 0]))

    def _few(self, seen: Visited, shares: Floats, scouts: Ints) -> tuple[Ints, Floats, Floats]:
        """Keep a few forms' slots, their weights, and the factor by which uneven ones were raised.

        Uneven forms are many and each is improbable. So the best few of them stand for them all,
        and likewise the best few of the rest. The scouts, less the best of them, are a sample of
        the uneven forms that were not visited.
        """
        prior, uneven = np.exp(self.lattice.log_prior), self.lattice.kinds == UNEVEN
        ratios = np.sort(seen.of(shares, scouts) / (prior[scouts] + 1e-300))
        typical = ratios[:, :-1].sum(axis=1) / np.count_nonzero(prior[scouts], axis=1).clip(1)
        unseen = prior @ uneven - np.vecdot(shares > 0, (prior * uneven)[seen.numbers])
        uneven = uneven[seen.numbers]
        factor = 1 + typical * unseen.clip(0) / (np.vecdot(shares, uneven) + 1e-300)
        kinds = []
        for own in (shares * ~uneven, shares * uneven * factor[:, None]):
            best = np.argpartition(-own, STANDING, axis=1)[:, :STANDING]
            held = np.take_along_axis(own, best, axis=1)
            kinds.append((best, held * (own.sum(axis=1) / (held.sum(axis=1) + 1e-300))[:, None]))
        numbers, weights = (np.hstack(each) for each in zip(*kinds, strict=True))
        kept = np.argsort(-weights, axis=1, kind="stable")[:, :KEPT]
        top, weights = (np.take_along_axis(each, kept, axis=1) for each in (numbers, weights))
        weights[weights < 0.02 * weights.sum(axis=1, keepdims=True)] = 0.0
        return top, weights / weights.sum(axis=1, keepdims=True), factor[:, None]

    def _explored(self, edf: Floats) -> tuple[Visited, Ints]:
        """Give the forms that each series visits, and list its scouts."""
        lattice, table = self.lattice, self.lattice.profiles
        centre, width, power, cycles, step = table.T
        count, last, series = len(table), len(lattice.lengths) - 1, np.arange(len(edf))
        seen = Visited(len(edf), lattice.log_prior)
        visit = partial(seen.add, evidence=self._evidence)
        # Lengths far shorter than the cubic fit can use are much the same as white noise.
        useful: Bools = lattice.columns < 2 * edf[:, None] + 12
        visit(np.where(useful, np.arange(last + 1), last) * count)
        even = seen.of(seen.logs, np.arange(max(last, 1)) * count).argmax(axis=1)
        widest = int(np.count_nonzero(lattice.columns <= WIDEST / 4)) - 1
        scouts = np.flatnonzero((power == 2) & np.isin(width, SCOUTED) & (cycles + step < 0))
        scouted = last if lattice.monotone else min(2, last)
        scouts = np.clip(even - 1, scouted, max(widest, scouted))[:, None] * count + scouts
        visit(scouts)
        visit(even[:, None] * count + np.flatnonzero((cycles == 0) & (power == 0)))
        if last and (waves := np.flatnonzero(cycles > 0)).size:
            both = np.split(self._explained(lattice.forms.waves(cycles[waves]), SLOW), 2, axis=1)
            visit(count + waves[np.add(*both).argmax(axis=1)][:, None])
        possible = np.isfinite(lattice.log_prior)
        for marks, shape, slow in (
            (cycles == 0, lattice.forms.peaks, SLOW),
            (step > 0, lattice.forms.steps, 0),
        ):
            own = np.flatnonzero(np.tile(marks & (power == 3), last + 1) & possible)
            if len(own := own[own // count == own.min(initial=count * last) // count]):
                explained = self._explained(shape(centre[own % count], width[own % count]), slow)
                visit(own[explained.argmax(axis=1)][:, None])
        kinds = np.array([EVEN, UNEVEN, STATIONARY])[:, None, None]
        while True:  # from the best form of each kind, while that is not hopeless
            logs = np.where(lattice.kinds[seen.numbers] == kinds, seen.logs, -np.inf)
            leaders, heights = seen.numbers[series, logs.argmax(axis=2)], logs.max(axis=2)
            best = leaders[heights.argmax(axis=0), series]
            length, profile = np.divmod(
                np.where(heights > heights.max(axis=0) - HOPEFUL, leaders, best), count
            )
            lengths = np.dstack([np.maximum(length - 1, 0), np.minimum(length + 1, last)])
            lengths = np.dstack([lengths, np.where(profile > 0, last, length)])
            beside = length[..., None] * count + lattice.near[profile]
            if not visit(
                np.hstack(list(np.dstack([lengths * count + profile[..., None], beside])))
            ):
                return seen, scouts

    def _explained(self, shapes: Floats, slow: int) -> Floats:
        """Give the sum of squares that each of some shapes explains alone, in each series."""
        seen = self.designs[:, slow:] @ shapes
        sizes = np.square(seen).sum(axis=1, keepdims=True) + 1e-300
        return np.asarray((np.square(self.z[..., slow:] @ seen) / sizes).sum(axis=0))

    def _evidence(self, numbers: Ints, series: Ints) -> Floats:
        """Give the log evidence for pairs of a form and a series, which are sorted by form."""
        counts = Counter(numbers.tolist())
        runs = zip(counts, pairwise(accumulate(counts.values(), initial=0)), strict=True)
        deviances = [self._along(number, series[start:stop]) for number, (start, stop) in runs]
        logdets = np.concatenate([self.decomposed[number].logdet for number in counts], axis=1)
        logdets, spread = logdets.repeat(list(counts.values()), axis=1), self.spread[series]
        logs = self.scale.log_density(
            self._grid, np.concatenate(deviances, axis=1), logdets, spread
        )
        top = logs.max(axis=2)
        return np.asarray((top + np.log(np.exp(logs - top[..., None]).sum(axis=2))).sum(axis=0))

    def _curves(self, number: int, series: Ints) -> list[Floats]:
        """Give the posterior mean of design·u, and its value at the REML estimate."""
        deviance, ridges = self._along(number, series), self.decomposed[number]
        logs = self.scale.log_density(self._grid, deviance, ridges.logdet, self.spread[series])
        chosen = self.scale.score(deviance, ridges.logdet).argmin(axis=2)[..., None]
        weights = normalised(logs), 1.0 * (np.arange(len(self._grid)) == chosen)
        return [ridges.fitted(self.z.take(series, 1), own).transpose(1, 0, 2) for own in weights]

    def _along(self, number: int, series: Ints) -> Floats:
        """Give D on the grid. λ is 1 where the wiggles' sum of squares is that of the noise."""
        if number not in self.decomposed:
            columns = self.lattice.forms.root(self.lattice.form(number)).T @ self.designs.mT
            flat = columns.reshape(len(columns), 1, -1)
            columns *= np.sqrt(self.scale.n) / np.sqrt(flat @ flat.mT + 1e-300)
            self.decomposed[number] = Bidiagonal.of(columns, self._lam)
        return self.decomposed[number].deviances(self.z.take(series, 1), self.rss.take(series, 1))

    @cached_property
    def _lam(self) -> Floats:
        return np.exp(self._grid)

    @cached_property
    def _grid(self) -> Floats:
        """Log λ about its prior's centre, down to far below what the noise suggests."""
        explained = np.log1p(np.max(np.vecdot(self.z, self.z) / self.rss))
        return np.arange(10, -min(24 + explained, 80), -0.7)
