"""Priors for a spline's second derivative, other than the textbook's white noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmooth.bases.basis import Basis
from bayesmooth.bases.piecewise import Piecewise, clamped
from bayesmooth.bases.wiener import WienerDrift
from bayesmooth.numerics.arrays import Floats

SPACING = 0.8  # of the bumps that make up a smooth process, in their own widths


class Form(NamedTuple):
    """The prior of f″, with t running from 0 to 1 over the knots.

    Its standard deviation is (width² + (t − centre)²)^(−power/2). It is white noise, or else a
    squared-exponential process whose length is the share ``smoothness`` of the range. Unless the
    power is 0, that length is measured along asinh((t − centre) / width), so it is shortest where
    the curve is roughest.
    """

    smoothness: float = 0.0
    centre: float = 0.0
    width: float = 1.0
    power: float = 0.0


@dataclass(frozen=True)
class Forms:
    """Gives any form to one textbook spline, whose wiggles each act at one place."""

    plain: Basis
    breaks: Floats

    def root(self, form: Form) -> Floats:
        """The mixtures of the plain wiggles that are independent under a form."""
        sd, places = self._profile(form)
        if not form.smoothness:
            return np.diag(sd)
        count = int(1 / form.smoothness / SPACING) + 5
        centres = 0.5 / form.smoothness + SPACING * (np.arange(count) - (count - 1) / 2)
        bumps = np.exp(-np.square(places[:, None] / form.smoothness - centres))
        # At this size, a very short length gives the white noise of the same λ.
        size = np.sqrt(SPACING / (np.pi * form.smoothness * (self.breaks[-1] - self.breaks[0])))
        return np.asarray((self._whitening * (size * sd)) @ bumps)

    def basis(self, form: Form) -> Basis:
        """The same functions, under a form."""
        if not (form.smoothness or form.power):
            return self.plain
        drift = self.plain.drift
        assert isinstance(drift, WienerDrift)
        first, last = self._profile(form)[0][[0, -1]].tolist()
        wiggle = self.plain.wiggle @ self.root(form)
        return replace(
            self.plain, wiggle=wiggle, drift=replace(drift, scale=first, ratio=last / first)
        )

    def _profile(self, form: Form) -> tuple[Floats, Floats]:
        """Give each wiggle's standard deviation, and its place on the warped scale."""
        if not form.power:
            return np.ones(len(self.places)), self.places
        distance = (self.places - form.centre) / form.width
        warped = np.arcsinh(distance)
        return (1 + distance**2) ** (-form.power / 2), (warped - warped[0]) / (
            warped[-1] - warped[0]
        )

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
