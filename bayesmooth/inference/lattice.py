"""The forms that the default weighs for a spline's prior, and their prior probabilities."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from bayesmooth.bases.forms import SPACING, Form, Forms
from bayesmooth.numerics.arrays import Floats, Ints

EVEN, UNEVEN, STATIONARY = range(3)  # the kinds of form
# The prior probabilities of even roughness, of a rough end, and of a rough stretch inside; and
# those of a curve that keeps returning to a line, and of a wave.
PLAIN, END, INSIDE, RETURNING, WAVE = 0.62, 0.15, 0.13, 0.05, 0.05
STEP = 0.5  # the further odds of a step in a monotone curve, which is most often a sigmoid
WIDE = 0.2  # a width, past which a profile is nearly even
# How fast the odds of a rough end grow with the crowding: 25 when half the x fill an eighth.
PLANNED = 8
CUBIC = 0.3  # the probability of white noise for f″; the lengths share the rest
LONGEST, SHORTER = 0.8, 0.63  # the first length, and the ratio of each to the one before
WIDEST = 100  # columns, past which only even roughness is tried, since a decomposition is slow
END_WIDTHS = (0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6)
INSIDE_CENTRES = {0.2: range(2, 20, 4), 0.08: range(2, 20, 2), 0.03: range(1, 20)}  # in twentieths
POWERS_INSIDE = (2, 3)
KINDS_INSIDE = ((-1, 0), (0, 0), (-1, 1))  # the cycles and step of a bend, a lone peak and a step
FEWEST_CYCLES = 3  # a wave with fewer is an ordinary smooth curve
STEADY = 0.15  # the shortest length of a wave's amplitude
# The lengths of a lone peak. With a longer one, it would have to have its profile's shape.
# Under these lengths a step could swing into a peak too.
PEAKED = (0.1, 0.25)
# Under each bump of a stationary form or of a lone peak. With fewer, the one would mimic correlated
# noise, and the other a few wild readings.
READINGS = 2.5


@cache
def _table(knots: int) -> tuple[Floats, Ints]:
    """List each profile's centre, width, power, cycles and step; and its nearest six."""
    ends = [(c, w, power, -1, 0) for c in (0, 1) for w in END_WIDTHS for power in (1, 2, 3)]
    places = [(c / 20, w) for w, each in INSIDE_CENTRES.items() for c in each]
    inside = [
        (*at, power, *kind) for at in places for kind in KINDS_INSIDE for power in POWERS_INSIDE
    ]
    centre, width, power, cycles, step = (table := np.array([(0, 1, 0, -1, 0), *ends, *inside])).T
    apart = np.abs(centre[:, None] - centre) / np.maximum(width[:, None], width) / 1.3
    apart += np.abs(np.log(width[:, None] / width)) / 1.2 + np.abs(power[:, None] - power)
    apart += 0.7 * (np.abs(cycles[:, None] - cycles) + np.abs(step[:, None] - step))
    near = np.argsort(apart, axis=1, kind="stable")[:, 1:7]
    near[0] = 0
    cycles = np.append(0, np.arange(FEWEST_CYCLES, knots / 2.5, 0.5))
    own = np.arange(len(cycles))[:, None]
    beside = np.where(own, np.clip(own + np.array([-1, 1, 0, 0, 0, 0]), 1, len(cycles) - 1), 0)
    rows = np.vstack([table, [(0, 1, 0, each, 0) for each in cycles]])
    return rows, np.vstack([near, len(table) + beside])


@dataclass(frozen=True)
class Lattice:
    """The forms that are open to one smooth, numbered by length and then by profile."""

    forms: Forms
    stated: Form
    any_length: bool
    any_profile: bool
    median: float  # of the distinct x, from 0 to 1 over their range
    distinct: int  # their number
    any_wave: bool = True
    monotone: bool = False
    unguarded: bool = False  # whether nothing else would stop a step from chasing wild readings

    @property
    def profiles(self) -> Floats:
        """The parts of a form other than its length. The first row is the even one."""
        return _table(len(self.forms.places))[0]

    @property
    def near(self) -> Ints:
        """Each profile's neighbours."""
        return _table(len(self.forms.places))[1]

    @cached_property
    def kinds(self) -> Ints:
        """Each form's kind."""
        power, cycles = self.profiles.T[2:4]
        return np.tile(np.where(power > 0, UNEVEN, STATIONARY * (cycles >= 0)), len(self.lengths))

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
        centre, width, power, cycles, step = self.profiles.T
        t = (self.forms.breaks - self.forms.breaks[0]) / np.ptp(self.forms.breaks)
        gaps = np.diff(t)[np.searchsorted(t[1:-1], centre)]
        shown, at_end = (power > 0) & (width > gaps / 6) & self.any_profile, centre % 1 == 0
        kinds = [
            (PLAIN, (power == 0) & (cycles < 0)),
            (END, shown & at_end),
            (INSIDE, shown & ~at_end),
        ]
        # Readings crowd towards one end mostly because the curve changes fastest there.
        crowded = shown & (centre == (self.median > 0.5)) & (power > 1) & (width < WIDE)
        kinds.append((max(abs(4 * self.median - 2), 1) ** PLANNED - 1, crowded))
        kinds += [(RETURNING, (cycles == 0) & (power == 0)), (WAVE * self.any_wave, cycles > 0)]
        kinds.append((STEP * self.monotone, shown & (step > 0)))
        profiles = sum(share * marks / max(marks.sum(), 1) for share, marks in kinds)
        prior = self._length_prior * profiles * ((self.columns <= WIDEST)[:, None] | (power == 0))
        bumps = 1 / (self.lengths + 1e-9) / SPACING
        prior[:, cycles == 0] *= (READINGS * bumps < self.distinct)[:, None]
        peaks = (cycles == 0) & (power > 0)
        prior[:, cycles > 0] *= (self.lengths > STEADY)[:, None]
        prior[:, peaks] *= ((PEAKED[0] < self.lengths) & (self.lengths < PEAKED[1]))[:, None]
        stretch = width * 2 * np.arcsinh(0.5 / width) * SPACING  # a bump of length 1 at the centre
        prior[:, peaks] *= np.outer(
            self.lengths, (stretch / gaps)[peaks]
        ) * self.distinct > READINGS * len(t)
        with np.errstate(divide="ignore"):
            return np.ravel(np.log(prior / prior.sum()))

    @property
    def _length_prior(self) -> Floats:
        """The probability of each length, in a column for each profile."""
        step, lengths = self.profiles[:, 4] > 0, self.lengths[:, None]
        long = lengths > PEAKED[self.unguarded]
        if self.monotone:  # under other smooth forms, no stretch could be flat alone
            return np.where(step, long / np.count_nonzero(long), lengths == 0)
        shares = np.append(np.full(len(lengths) - 1, 1 - CUBIC) / len(lengths), CUBIC)
        return np.asarray(shares[:, None] * (long | ~step))

    def form(self, number: int) -> Form:
        """Describe one of them."""
        length, profile = divmod(number, len(self.profiles))
        centre, width, power, *kind = self.profiles[profile].tolist()
        if not self.any_profile:
            centre, width, power = self.stated[1:4]
        return Form(round(float(self.lengths[length]), 5), centre, width, power, *kind)
