"""Priors for a spline's second derivative, other than the textbook's white noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayesmooth.bases.basis import Basis
from bayesmooth.bases.piecewise import Piecewise, clamped
from bayesmooth.bases.wiener import WienerDrift
from bayesmooth.numerics.arrays import Floats, lower_root

SPACING = 0.8  # of the bumps that make up a smooth process, in their own widths
TREND = 0.3  # the length of the slow curve about which a wave runs, as a share of the range
HARMONICS = 6  # of a wave, whose sizes fall as those of a curve with corners do


class Form(NamedTuple):
    """The prior of f″, with t running from 0 to 1 over the knots.

    Its standard deviation is (width² + (t − centre)²)^(−power/2). It is white noise, or else a
    squared-exponential process whose length is the share ``smoothness`` of the range. Unless the
    power is 0, that length is measured along asinh((t − centre) / width), so it is shortest where
    the curve is roughest.

    If ``cycles`` is not negative, that process is the prior of f itself, which therefore returns
    to a line. If it is positive, the process is the amplitude of a wave with so many cycles.
    With a ``step``, it is the prior of f′, so f passes from one line to another of the same slope.
    """

    smoothness: float = 0.0
    centre: float = 0.0
    width: float = 1.0
    power: float = 0.0
    cycles: float = -1.0
    step: float = 0.0  # 0 or 1

    def profile(self, places: Floats) -> tuple[Floats, Floats]:
        """Give the standard deviation at some places, and where they are on the warped scale."""
        if not self.power:
            return np.ones(len(places)), places
        distance = (places - self.centre) / self.width
        warped = np.arcsinh(distance)
        warped -= warped[0]
        return (1 + distance**2) ** (-self.power / 2), warped / warped[-1]


@dataclass(frozen=True)
class Forms:
    """Gives any form to one textbook spline, whose wiggles each act at one place."""

    plain: Basis
    breaks: Floats

    def root(self, form: Form) -> Floats:
        """The mixtures of the plain wiggles that are independent under a form."""
        of_bends = form.cycles < 0 and not form.step
        sd, places = form.profile(self.places if of_bends else self._with_ends)
        if not form.smoothness:
            return np.diag(sd)
        # At this size, a very short length gives the white noise of the same λ.
        size = np.sqrt(SPACING / (np.pi * form.smoothness * (self.breaks[-1] - self.breaks[0])))
        values = sd[:, None] * _bumps(places, form.smoothness)
        if of_bends:
            return np.asarray(self._whitening @ (size * values))
        if form.step:
            rises = (values[1:] + values[:-1]) * np.diff(self._with_ends)[:, None] / 2
            values = np.cumulative_sum(rises, axis=0, include_initial=True)
        elif form.cycles:
            shown = np.arange(1, np.clip(len(places) / 2 / form.cycles, 1, HARMONICS) // 1 + 1)
            waves = self._waves(form.cycles * shown) / np.tile(shown**2, 2)
            values = np.hstack([_bumps(places, TREND), *(values * w[:, None] for w in waves.T)])
        root = self._through(values)
        root *= size * np.linalg.norm(self._whitening @ values[1:-1]) / np.linalg.norm(root)
        return root if root.shape[1] <= len(root) else lower_root(root)

    def waves(self, cycles: Floats) -> Floats:
        """The plain wiggles of cosines with these numbers of cycles, and then of sines."""
        return self._through(self._waves(cycles))

    def peaks(self, centres: Floats, widths: Floats) -> Floats:
        """The plain wiggles of lone peaks, each the shape of a profile of power 3."""
        return self._through((1 + ((self._with_ends[:, None] - centres) / widths) ** 2) ** -1.5)

    def steps(self, centres: Floats, widths: Floats) -> Floats:
        """The plain wiggles of the steps whose slopes are those peaks."""
        distance = (self._with_ends[:, None] - centres) / widths
        return self._through(distance / np.sqrt(1 + distance**2))

    def basis(self, form: Form) -> Basis:
        """The same functions, under a form."""
        if not (form.smoothness or form.power):
            return self.plain
        drift = self.plain.drift
        assert isinstance(drift, WienerDrift)
        first, last = form.profile(self.places)[0][[0, -1]].tolist()
        wiggle = self.plain.wiggle @ self.root(form)
        return replace(
            self.plain, wiggle=wiggle, drift=replace(drift, scale=first, ratio=last / first)
        )

    def _waves(self, cycles: Floats) -> Floats:
        angles = 2 * np.pi * np.outer(self._with_ends, cycles)
        return np.hstack([np.cos(angles), np.sin(angles)])

    def _through(self, values: Floats) -> Floats:
        """Give the plain wiggles of the splines that take some values, at ``_with_ends``."""
        slopes = np.diff(values, axis=0) / np.diff(self._with_ends)[:, None]
        return np.asarray(lapack.dtrtrs(self._whitening, np.diff(slopes, axis=0), trans=1)[0])

    @cached_property
    def _with_ends(self) -> Floats:
        """The knots, and a place just beyond each end, which gives the slope there."""
        return np.concatenate([[-1e-6], self.places, [1 + 1e-6]])

    @cached_property
    def places(self) -> Floats:
        """Where each plain wiggle acts, from 0 to 1."""
        ranks = np.linspace(0, len(self.breaks) - 1, self.plain.wiggle.shape[1])
        places = np.interp(ranks, np.arange(len(self.breaks)), self.breaks)
        return np.asarray((places - self.breaks[0]) / (self.breaks[-1] - self.breaks[0]))

    @cached_property
    def _whitening(self) -> Floats:
        """From the values of f″ at the knots to the plain wiggles."""
        return np.transpose(
            np.linalg.cholesky(Piecewise.bsplines(clamped(self.breaks, 1), 1, 0).gram())
        )


def _bumps(places: Floats, length: float) -> Floats:
    """Evaluate the bumps that, with independent normal heights, give a process of this length."""
    count = int(1 / length / SPACING) + 5
    centres = 0.5 / length + SPACING * (np.arange(count) - (count - 1) / 2)
    # Numbers near underflow are slow to work with, so the bumps are cut off well before that.
    return np.asarray(np.exp(-np.minimum(np.square(places[:, None] / length - centres), 80.0)))
