"""Random terms: the same few functions for each group, with a covariance that all share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayesmooth.bases import BASES
from bayesmooth.bases.basis import Covariate, Functions
from bayesmooth.bases.knots import quantiles
from bayesmooth.bases.spline import Spline
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.options import read_options
from bayesmooth.model.expressions import Expression
from bayesmooth.model.frame import Frame, Grouping
from bayesmooth.model.spec import RandomSpec
from bayesmooth.model.term import VALUE, Derivative, Line, Term
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.numerics.rows import Rows
from bayesmooth.solvers.products import Reduced

USUAL_K = 10
MAX_K = 100
# Sums an array, worked out from a frame, over all the rows.
Total = Callable[[Callable[[Frame], Floats]], Floats]


@dataclass(frozen=True)
class Mapped:
    """Combinations of other functions."""

    functions: Functions
    matrix: Floats  # (size, q)

    def rows(self, x: Floats, derivative: int = 0) -> Rows:
        """Evaluate every function, or its derivative, at each x."""
        return Rows.from_dense((self.functions.rows(x, derivative) @ self.matrix).T)


@dataclass(frozen=True, kw_only=True)
class Random(Term):
    """Each group's deviation: effects with a full covariance, then wiggles with one variance."""

    stated: str  # the term as it was written, which may hold several levels
    grouping: Grouping
    path: tuple[str, ...]  # the columns that name a group, outermost first
    mapped: Mapped | None = None  # None: an intercept alone
    effects: tuple[str, ...] = ("intercept",)  # the names of the correlated ones
    reported: Floats  # (q, q): from the centred effects to an intercept at x = 0 and a slope
    wiggle_size: float = 0.0  # the root mean square, over the data, of a wiggle of unit variance
    is_curve: bool = False

    @property
    def functions(self) -> Functions | None:
        """What is evaluated at x."""
        return self.mapped

    @property
    def cell_size(self) -> int:
        """The number of effects for each group."""
        return len(self.reported)

    @property
    def groups(self) -> int:
        """The number of groups."""
        return len(self.grouping.keys)

    @property
    def size(self) -> int:
        """The number of columns."""
        return self.groups * self.cell_size

    def rows(self, frame: Frame, derivative: Derivative = VALUE) -> Rows:
        """Give the design. A row whose group is not named, or is new, gets no deviation."""
        if self.grouping.name not in frame.codes:
            return Rows.empty(frame.n, self.size)
        codes, local = frame.codes[self.grouping.name], self.local_rows(frame, derivative)
        shift = np.maximum(codes, 0).astype(np.int32) * np.int32(self.cell_size)
        return Rows(local.index + shift, local.value * (codes >= 0), self.size)


def random_terms(
    spec: RandomSpec,
    groupings: Sequence[Grouping],
    x: tuple[Expression, Covariate] | None,
    earlier: Sequence[Random],
    n: int,
    total: Total,
) -> list[Random]:
    """Build one term for each level of nesting."""
    terms = []
    for depth, grouping in enumerate(groupings, 1):
        path = spec.path[:depth]
        name = spec.name if len(spec.path) == 1 else f"{spec.name}[{'/'.join(path)}]"
        if not 2 <= len(grouping.keys) < n:
            raise InputError(
                f"{name} has {len(grouping.keys):,} group(s). It needs at least 2 "
                "groups, and some with several rows, to tell their variation from the noise."
            )
        shared = [term for term in earlier if term.path == path]
        for other in shared:
            if x is None or other.x == x[0] or (spec.is_curve and other.x is None):
                fuller = spec.name if spec.is_curve or other.x is None else other.stated
                raise InputError(
                    f"{spec.name} and {other.stated} give {path[-1]} the same random effect "
                    f"twice. {fuller} already has an intercept for each group: write it alone."
                )
        common = {"name": name, "stated": spec.name, "grouping": grouping, "path": path}
        terms.append(_term(spec, x, common, total, intercept=not shared))
    return terms


def _term(
    spec: RandomSpec,
    x: tuple[Expression, Covariate] | None,
    common: Any,
    total: Total,
    *,
    intercept: bool,
) -> Random:
    if x is None:
        return Random(**common, reach=np.zeros((1, 2)), reported=np.eye(1))
    expression, values = x
    line, common = Line.through(values.distinct), common | {"x": expression}
    common["reach"] = values.distinct[None, [0, -1]]
    reported = np.array([[1, -line.centre / line.scale], [0, 1 / line.scale]])
    if not spec.is_curve:
        if intercept:
            effects = ("intercept", "slope")
            return Random(
                **common, mapped=Mapped(line, np.eye(2)), effects=effects, reported=reported
            )
        mapped = Mapped(line, np.array([[line.centre], [line.scale]]))
        return Random(**common, mapped=mapped, effects=("slope",), reported=np.eye(1))

    functions, null, wiggle, sizes = _components(spec, expression, values, line, total)
    extra = checks.whole("correlated", spec.correlated, 0, min(int(np.count_nonzero(sizes)), 10))
    wiggle[:, :extra] /= sizes[:extra]
    names = ["intercept", "slope", "curvature"][: null.shape[1]]
    names += [f"component{j + 1}" for j in range(extra)]
    matrix = np.hstack([null, wiggle])
    whole = np.eye(matrix.shape[1])
    if null.shape[1] > 1:
        whole[:2, :2] = reported
    first = 0 if intercept else 1
    return Random(
        **common,
        mapped=Mapped(functions, matrix[:, first:]),
        effects=tuple(names[first:]),
        reported=whole[first:, first:],
        wiggle_size=float(np.linalg.norm(sizes[extra:])),
        is_curve=True,
    )


def _components(
    spec: RandomSpec, expression: Expression, x: Covariate, line: Line, total: Total
) -> tuple[Functions, Floats, Floats, Floats]:
    """Give the null space and wiggles, smoothest first and orthogonal to it, with their sizes."""
    options = read_options(BASES, spec.method, spec.options)
    basis = options.build(x, max(min(USUAL_K, options.largest(x) or USUAL_K), options.smallest))
    if (k := basis.settings.get("k", basis.settings.get("degree", basis.size))) > MAX_K:
        raise InputError(f"{spec.name} has {k} functions a group, and the limit is {MAX_K}.")
    half = total(partial(_half_gram, basis.functions, line, expression))
    rows = 2 * basis.null[:, 0] @ half[:-1, :-1] @ basis.null[:, 0]
    reduced = Reduced.from_gram((half + half.T) / rows)
    null, design = basis.null.copy(), reduced.root @ basis.null
    if null.shape[1] > 1:  # the second function becomes the centred x itself
        null[:, 1] = null[:, :2] @ np.linalg.lstsq(design[:, :2], reduced.z, rcond=None)[0]
    seen = reduced.root
    if isinstance(options, Spline) and options.form.power:
        # Wiggles that belong to one stretch must leave the line alone everywhere else.
        places = quantiles(x.distinct, min(len(x.distinct), 100))
        sd = options.form.profile((places - places[0]) / np.ptp(places))[0]
        seen = basis.functions.rows(places).dense() / np.maximum(sd, 1e-4 * sd.max())[:, None]
    overlap = np.linalg.lstsq(seen @ basis.null, seen @ basis.wiggle, rcond=None)[0]
    wiggle = basis.wiggle - basis.null @ overlap
    _, values, right = np.linalg.svd(reduced.root @ wiggle)
    sizes = np.zeros(wiggle.shape[1])
    sizes[: len(values)] = values * (values > 1e-9 * np.linalg.norm(reduced.root @ basis.wiggle))
    wiggle = wiggle @ right.T
    signs = np.where(np.arange(1, basis.size + 1) ** 1.5 @ wiggle < 0, -1.0, 1.0)
    return basis.functions, null, wiggle * signs, sizes


def _half_gram(functions: Functions, line: Line, x: Expression, frame: Frame) -> Floats:
    """Cross-products of the functions and of the centred x."""
    halves = (
        Rows.side_by_side(
            [functions.rows(own), Rows.from_dense(line.rows(own).value[1:])]
        ).half_gram()
        for own in (frame[part].numbers(x) for part in chunks(frame.n))
    )
    return np.asarray(sum(halves))
