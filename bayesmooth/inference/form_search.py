"""Weigh the forms of a spline's prior by their evidence, for one series or for many.

The forms lie on a lattice of lengths and profiles. A few scouts are tried first, and then the
neighbours of the best so far. Each form costs one small decomposition, which all the series share.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from bayesmooth.bases.forms import SPACING, Form, Forms
from bayesmooth.inference.path import Scale
from bayesmooth.numerics.arrays import Bools, Floats, Ints
from bayesmooth.numerics.quadrature import normalised

KEPT, STANDING = 6, 4  # forms that a band averages over; and the most that are even, or uneven
# The prior probabilities of even roughness, of a rough end, and of a rough stretch inside.
EVEN, END, INSIDE = 0.45, 0.4, 0.15
WIDE = 0.2  # a width, past which a profile is nearly even
PLANNED = (
    8  # how fast the odds of a rough end grow with the crowding: 25 when half the x fill an eighth
)
CUBIC = 0.3  # and that of white noise for f″; the lengths share the rest
LONGEST, SHORTER = 0.8, 0.63  # the first length, and the ratio of each to the one before
WIDEST = 100  # columns, past which only even roughness is tried, since a decomposition is slow
END_WIDTHS = (0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6)
INSIDE_CENTRES = {0.2: range(2, 20, 4), 0.08: range(2, 20, 2), 0.03: range(1, 20)}  # in twentieths


@cache
def _profiles() -> tuple[Floats, Ints, Ints]:
    """List each profile's centre, width and power; its nearest five; and those that are scouts."""
    ends = [(c, w, power) for c in (0, 1) for w in END_WIDTHS for power in (1, 2, 3)]
    inside = [(c / 20, w, p) for w, each in INSIDE_CENTRES.items() for c in each for p in (2, 3)]
    centre, width, power = (table := np.array([(0, 1, 0), *ends, *inside])).T
    apart = np.abs(centre[:, None] - centre) / np.maximum(width[:, None], width) / 1.3
    apart += np.abs(np.log(width[:, None] / width)) / 1.2 + np.abs(power[:, None] - power)
    scouts = np.flatnonzero((power == 2) & np.isin(width, (0.1, 0.003, 1e-4, 0.08)))
    return table, np.argsort(apart, axis=1, kind="stable")[:, 1:6], scouts


@dataclass(frozen=True)
class Lattice:
    """The forms that are open to one smooth, numbered by length and then by profile."""

    forms: Forms
    stated: Form
    any_length: bool
    any_profile: bool
    median: float  # of the distinct x, from 0 to 1 over their range

    @cached_property
    def lengths(self) -> Floats:
        """From the longest to the shortest that the knots can show, and then white noise."""
        if not self.any_length:
            return np.array([self.stated.smoothness])
        lengths = LONGEST * SHORTER ** np.arange(20)
        return np.append(lengths[1 / lengths / SPACING < self.forms.plain.wiggle.shape[1]], 0.0)

    @cached_property
    def columns(self) -> Floats:
        """About the number of wiggles at each length."""
        return (1 / (self.lengths + 1e-9) / SPACING + 5).clip(
            None, self.forms.plain.wiggle.shape[1]
        )

    @cached_property
    def log_prior(self) -> Floats:
        """Each form's log probability. A profile far narrower than the knots' gaps has none."""
        centre, width, power = _profiles()[0].T
        t = (self.forms.breaks - self.forms.breaks[0]) / np.ptp(self.forms.breaks)
        gaps = np.diff(t)[np.searchsorted(t[1:-1], centre)]
        shown, at_end = (power > 0) & (width > gaps / 6) & self.any_profile, centre % 1 == 0
        kinds = [(EVEN, power == 0), (END, shown & at_end), (INSIDE, shown & ~at_end)]
        # Readings crowd towards one end mostly because the curve changes fastest there.
        crowded = shown & (centre == (self.median > 0.5)) & (power > 1) & (width < WIDE)
        kinds.append((max(abs(4 * self.median - 2), 1) ** PLANNED - 1, crowded))
        profiles = sum(share * marks / max(marks.sum(), 1) for share, marks in kinds)
        lengths = np.append(np.full(len(self.lengths) - 1, 1 - CUBIC) / len(self.lengths), CUBIC)
        prior = np.outer(lengths, profiles) * ((self.columns <= WIDEST)[:, None] | (power == 0))
        with np.errstate(divide="ignore"):
            return np.ravel(np.log(prior / prior.sum()))

    def form(self, number: int) -> Form:
        """Describe one of them."""
        length, profile = divmod(number, len(table := _profiles()[0]))
        roughness = table[profile].tolist() if self.any_profile else self.stated[1:]
        return Form(round(float(self.lengths[length]), 5), *roughness)


@dataclass(frozen=True)
class FormSearch:
    """A smooth's curves, each as the problem rss + ‖z − design·u‖² in its plain wiggles u."""

    lattice: Lattice
    designs: Floats  # (curves, r, r)
    z: Floats  # (curves, series, r)
    rss: Floats  # (curves, series)
    scale: Scale
    spread: Floats  # (series,)
    decomposed: dict[int, tuple[Floats, Floats]] = field(default_factory=dict)

    def best(self, edf: Floats) -> tuple[Ints, Floats, Floats]:
        """Give each series its most probable forms, and their weights. ``edf`` is the cubic's.

        The one that gives the estimate comes first. It is that whose REML curve is nearest to
        their average, which errs less than the most probable form's. Also returns
        what the forms gain over the last length with even roughness, in −2 log evidence.
        """
        logs = self._explored(edf)
        # Uneven forms are many and each is improbable. So the best few of them stand for them all,
        # and likewise the best few even ones.
        shares, uneven = normalised(logs), np.arange(logs.shape[1]) % len(_profiles()[0]) > 0
        kinds = []
        for own in (shares * ~uneven, shares * uneven):
            best = np.argpartition(-own, STANDING, axis=1)[:, :STANDING]
            held = np.take_along_axis(own, best, axis=1)
            kinds.append((best, held * (own.sum(axis=1) / (held.sum(axis=1) + 1e-300))[:, None]))
        numbers, weights = (np.hstack(each) for each in zip(*kinds, strict=True))
        kept = np.argsort(-weights, axis=1, kind="stable")[:, :KEPT]
        top, weights = (np.take_along_axis(each, kept, axis=1) for each in (numbers, weights))
        plain = (len(self.lattice.lengths) - 1) * len(_profiles()[0])
        gain = logs.max(axis=1) - np.log(shares.max(axis=1)) - logs[:, plain]
        gain += self.lattice.log_prior[plain]
        weights[weights < 0.02] = 0.0
        weights /= weights.sum(axis=1, keepdims=True)
        means, curves = np.zeros((2, *top.shape, len(self.z), self.z.shape[2]))
        for number in np.unique(top[weights > 0]).tolist():
            series, rank = np.nonzero((top == number) & (weights > 0))
            means[series, rank], curves[series, rank] = self._curves(number, series)
        average = np.einsum("sk,skjr->sjr", weights, means)[:, None]
        distance = np.where(weights > 0, ((curves - average) ** 2).sum(axis=(2, 3)), np.inf)
        # Where REML leaves a line under several forms, the most probable of them is taken.
        first = (distance <= distance.min(axis=1, keepdims=True) * 1.01).argmax(axis=1)
        order = np.argsort(np.arange(top.shape[1]) != first[:, None], axis=1, kind="stable")
        return (
            np.take_along_axis(top, order, axis=1),
            np.take_along_axis(weights, order, axis=1),
            2 * gain,
        )

    def _explored(self, edf: Floats) -> Floats:
        """Give the log posterior of the forms that each series visits, and −∞ for the rest."""
        lattice, (table, near, scouts) = self.lattice, _profiles()
        count, last, series = len(table), len(lattice.lengths) - 1, np.arange(len(edf))[:, None]
        logs = np.full((len(edf), len(lattice.log_prior)), -np.inf)
        unseen = np.tile(np.isfinite(lattice.log_prior), (len(edf), 1))

        def visit(numbers: Ints) -> bool:
            wanted = np.zeros_like(unseen)
            wanted[series, numbers] = True
            wanted &= unseen
            unseen[wanted] = False
            for number in np.flatnonzero(wanted.any(axis=0)).tolist():
                own = np.flatnonzero(wanted[:, number])
                logs[own, number] = lattice.log_prior[number] + self._evidence(number, own)
            return bool(wanted.any())

        # Lengths far shorter than the cubic fit can use are much the same as white noise.
        useful: Bools = lattice.columns < 2 * edf[:, None] + 12
        visit(np.where(useful, np.arange(last + 1), last) * count)
        even = logs[:, ::count][:, : max(last, 1)].argmax(axis=1)
        widest = int(np.count_nonzero(lattice.columns <= WIDEST / 4)) - 1
        visit(np.clip(even - 1, min(2, last), max(widest, min(2, last)))[:, None] * count + scouts)
        while True:  # from the best form and the best uneven one, while that is not hopeless
            uneven = np.where(np.arange(logs.shape[1]) % count, logs, -np.inf)
            best, hopeful = logs.argmax(axis=1), uneven.max(axis=1) > logs.max(axis=1) - 4
            length, profile = np.divmod(
                [best, np.where(hopeful, uneven.argmax(axis=1), best)], count
            )
            lengths = np.dstack([np.maximum(length - 1, 0), np.minimum(length + 1, last)])
            lengths = np.dstack([lengths, np.where(profile > 0, last, length)])
            profiles = np.where(profile[..., None] > 0, near[profile], 0)
            moves = [lengths * count + profile[..., None], length[..., None] * count + profiles]
            if not visit(np.hstack(list(np.dstack(moves)))):
                return logs

    def _evidence(self, number: int, series: Ints) -> Floats:
        logs = self._along(number, series)[0]
        top = logs.max(axis=2)
        return np.asarray((top + np.log(np.exp(logs - top[..., None]).sum(axis=2))).sum(axis=0))

    def _curves(self, number: int, series: Ints) -> list[Floats]:
        """Give the posterior mean of design·u, and its value at the REML estimate."""
        logs, deviance, logdet, lost, rotated = self._along(number, series)
        chosen = self.scale.score(deviance, logdet).argmin(axis=2)[..., None]
        kept = 1 - normalised(logs) @ lost, 1 - np.take_along_axis(lost, chosen, axis=1)
        back = self.decomposed[number][0].transpose(0, 2, 1)
        return [((shares * rotated) @ back).transpose(1, 0, 2) for shares in kept]

    def _along(self, number: int, series: Ints) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """On a grid of λ, give the log posterior, D, the log-determinant and 1 − h; then z."""
        if number not in self.decomposed:
            design = self.designs @ self.lattice.forms.root(self.lattice.form(number))
            left, values, _ = np.linalg.svd(design, full_matrices=False)
            sizes = np.square(values / (values[:, :1] + 1e-300))
            self.decomposed[number] = (
                left,
                sizes * (self.scale.n / (sizes.sum(axis=1) + 1e-300))[:, None],
            )
        (left, sizes), z = self.decomposed[number], self.z[:, series]
        rest = z - (rotated := z @ left) @ left.transpose(0, 2, 1)
        lost = 1 / (1 + sizes[:, None] * self._grid[1])
        deviance = np.square(rotated) @ lost.transpose(0, 2, 1)
        deviance += (self.rss[:, series] + np.vecdot(rest, rest))[..., None]
        logdet = -np.log(lost).sum(axis=2)[:, None]
        logs = self.scale.log_density(self._grid[0], deviance, logdet, self.spread[series])
        return logs, deviance, logdet, lost, rotated

    @cached_property
    def _grid(self) -> tuple[Floats, Floats]:
        """Log λ about its prior's centre, down to far below what the noise suggests; and 1/λ."""
        explained = np.log1p(np.max(np.vecdot(self.z, self.z) / self.rss))
        points = np.arange(10, -min(24 + explained, 80), -0.7)
        return points, np.exp(-points)[:, None]
