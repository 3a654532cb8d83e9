"""The priors of the variance parameters, as PyMC variables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size

from bayesmooth.inputs.errors import InputError, unknown
from bayesmooth.numerics.arrays import Floats
from bayesmooth.sampling.parameters import Parameter, Parameters
from bayesmooth.sampling.versions import pm

# Each link, and its inverse.
LINKS = {
    "log": (pt.log, pt.exp),
    "arctanh": (pt.arctanh, pt.tanh),
    "logit": (pm.math.logit, pt.sigmoid),
}


@dataclass(frozen=True)
class Priors:
    """u = centre + z·spread. z holds standard logistics, normal steps, then the user's own."""

    parameters: Parameters
    given: Mapping[str, Any]

    def __post_init__(self) -> None:
        known = dict.fromkeys(name for p in self.parameters.listed for name in (p.name, p.label))
        for name, prior in self.given.items():
            if name not in known:
                raise unknown("parameter in priors", name, known)
            if (
                not isinstance(prior, pt.TensorVariable)
                or prior.name
                or prior.ndim
                or not prior.owner
            ):
                raise InputError(
                    f"priors[{name!r}] must be one unnamed distribution: pm.HalfNormal.dist(1)."
                )

    @cached_property
    def default(self) -> list[Parameter]:
        """The parameters that keep their default prior."""
        return [p for p in self.parameters.listed if not {p.name, p.label} & set(self.given)]

    @cached_property
    def start(self) -> Floats:
        """Where the logistics and the steps start."""
        return np.append(
            [(p.start - p.centre) / p.width for p in self.default], self.parameters.steps
        )

    def unbounded(self, z: Any) -> Any:
        """Give u."""
        centre, spread = self._map
        return centre + z @ spread

    def log_density(self, z: Floats) -> tuple[float, Floats]:
        """The log density of the logistics and the steps, less a constant, and its gradient."""
        logistic, steps = z[: len(self.default)], z[len(self.default) : len(self.start)]
        value = -2 * np.logaddexp(logistic / 2, -logistic / 2).sum() - steps @ steps / 2
        return value, np.concatenate([-np.tanh(logistic / 2), -steps, z[len(self.start) :] * 0])

    def declare(self, rows: int = 1) -> tuple[Any, dict[str, Floats]]:
        """Add them all to the current model. Returns u, and where the variables start.

        The noise's parameters are magnified as far as ``rows`` pin them, or warm-up would crawl.
        """
        logistic, steps = np.split(self.start, [len(self.default)])
        parts, start = [], {}
        if len(logistic):
            pm.modelcontext(None).add_coord("parameter", [p.label for p in self.default])
            pinned = np.array([p.width * np.sqrt(rows * p.information) for p in self.default])
            zoom = np.maximum(pinned, 1.0)
            parts.append(pm.Logistic("standardised", 0.0, zoom, dims="parameter") / zoom)
            start["standardised"] = logistic * zoom
        if len(steps):
            parts.append(pm.Normal("profile", shape=len(steps)))
            start["profile"] = steps
        return self.unbounded(pt.concatenate([pt.zeros(0), *parts, *self.declare_given()])), start

    def declare_given(self) -> list[Any]:
        """Add the user's own to the current model, and give each as a piece of z."""
        pieces = []
        for p in self.own:
            prior = change_dist_size(self.given.get(p.label, self.given.get(p.name)), ())
            name = f"prior of {p.label}".replace("/", " in ")
            pieces.append(LINKS[p.link][0](pm.modelcontext(None).register_rv(prior, name))[None])
        return pieces

    @property
    def own(self) -> list[Parameter]:
        """The parameters that have a prior of the user's."""
        return [p for p in self.parameters.listed if p not in self.default]

    @cached_property
    def _map(self) -> tuple[Floats, Floats]:
        listed = self.parameters.listed
        unit = np.eye(len(listed) + len(self.parameters.steps))
        default, own = (unit[[listed.index(p) for p in each]] for each in (self.default, self.own))
        centre, width = np.array([(p.centre, p.width) for p in self.default]).reshape(-1, 2).T
        return centre @ default, np.vstack([width[:, None] * default, unit[len(listed) :], own])
