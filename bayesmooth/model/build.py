"""Build the terms of a stated model on its data."""

from dataclasses import replace

import numpy as np

from bayesmooth.bases import BASES
from bayesmooth.bases.balance import TEXTBOOK
from bayesmooth.bases.basis import Basis, BasisOptions, Covariate
from bayesmooth.bases.knots import check_size, is_skewed, named
from bayesmooth.bases.natural import natural_spline
from bayesmooth.bases.spline import Spline
from bayesmooth.bases.surface import Covariates, SurfaceOptions
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Axis, Numbers
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.options import read_options
from bayesmooth.model.dataset import Dataset, is_factor
from bayesmooth.model.expressions import Expression
from bayesmooth.model.frame import Factor, Grouping, labels_of
from bayesmooth.model.groups import Random, Total, random_terms
from bayesmooth.model.model import Model
from bayesmooth.model.parametric import parametric_terms
from bayesmooth.model.spec import SmoothSpec, Spec, Variable
from bayesmooth.model.strays import require_one_scale, set_apart, stray_term
from bayesmooth.model.surface import Support, Surface
from bayesmooth.model.term import Parametric, Smooth, cells, reach
from bayesmooth.numerics.arrays import SPARSE, Floats, Ints, bulk


def build_model(
    spec: Spec, data: Dataset, total: Total | None = None
) -> tuple[Model, list[Covariate]]:
    """Give the model with each basis at its starting size, and each smooth's x.

    ``total`` sums an array over all the rows, where the data hold only some of them.
    """
    parametric = [tuple(_resolved(v, data) for v in term) for term in spec.parametric]
    splits = [_split(smooth, data) for smooth in spec.smooths]
    for smooth, (factors, _) in zip(spec.smooths, splits, strict=True):
        if smooth.by is not None and factors:
            alone = [term[0].expression for term in parametric if len(term) == 1]
            if smooth.by.expression not in alone:
                name = f"C({smooth.by.expression})"
                parametric.append((Variable(name, smooth.by.expression, categorical=True),))
    curves = sum(len(factors[0].levels) if factors else 1 for factors, _ in splits)
    lone = (
        spec.noise.correlation is None
        and not spec.random
        and parametric == [()]
        and splits == [((), None)]
    )

    smooths, covariates, strays = list[Smooth](), list[Covariate](), list[Parametric]()
    for smooth, (factors, multiplier) in zip(spec.smooths, splits, strict=True):
        options = smooth.read_options()
        if isinstance(options, SurfaceOptions):
            margins = (x.frozen(data.frame.values) for x in smooth.margins)
            coordinates = Covariates.of([covariate(x, data) for x in margins])
            covariates.append(coordinates)
            smooths.append(_surface(spec, smooth, options, coordinates, factors, multiplier, data))
            lone = False
            continue
        x, values, carriers = _seen_by(options, smooth.x, data)
        if spec.is_automatic and smooth.is_automatic and is_skewed(values.distinct):
            options = options.changed(knots="graded")  # a quantile at either end spans too much
        for name, carrier in carriers.items():
            if (
                named(getattr(options, "knots", None), "all")
                and len(values.distinct) > checks.MAX_K
            ):
                raise InputError(
                    f"{name} lies too far from the other rows for a knot at every x. Correct it, "
                    "or leave knots out."
                )
            own = carrier if multiplier is None else Expression.product([carrier, multiplier])
            strays.append(stray_term(name, own, factors, data.frame))
            lone = False
        ends = reach(factors, values.values if factors else values.distinct[[0, -1]], data.frame)
        if factors and (single := ends[:, 0] == ends[:, 1]).any():
            raise InputError(
                f"{smooth.name} needs at least 2 distinct values of {smooth.x} in each level, but "
                f"{factors[0].levels[np.argmax(single)]} has 1. Leave that level out, or pool "
                "the curves with group= in place of by=."
            )
        # Each of the population's functions is crossed with every group, so there they start few.
        rows = min(data.n / len(ends), 1000) if spec.random else data.n / len(ends)
        k = _starting_size(options, values, rows, curves)
        basis = _basis(options, values, k, lone=lone)
        if options.shapes and basis.size > checks.MAX_SHAPED + 2:
            raise InputError(
                f"{smooth.name} has {basis.size:,} functions, and with a shape the limit is "
                f"{checks.MAX_SHAPED}. Lower k, or leave it and knots out."
            )
        if len(values.distinct) < basis.null.shape[1]:
            raise InputError(
                f"{smooth.name} needs at least {basis.null.shape[1]} distinct values of {x}, and "
                f"has {len(values.distinct)}: lower the order."
            )
        covariates.append(values)
        smooths.append(
            Smooth(
                name=smooth.name,
                factors=factors,
                x=x,
                multiplier=multiplier,
                reach=ends,
                method=smooth.method,
                options=options,
                basis=basis,
                balanced=bool(factors),
            )
        )
    fixed = parametric_terms(parametric, data.schema.factors, data.frame)
    model = Model(
        data.schema,
        (*fixed, *strays),
        tuple(smooths),
        tuple(_random(spec, data, total or (lambda work: work(data.frame)))),
    )
    if not lone:
        _check_size(model, correlated=spec.noise.correlation is not None)
    return model, covariates


def _surface(
    spec: Spec,
    stated: SmoothSpec,
    options: SurfaceOptions,
    x: Covariates,
    factors: tuple[Factor, ...],
    multiplier: Expression | None,
    data: Dataset,
) -> Surface:
    """Build a surface at its starting sizes, with a penalty that favours no margin."""
    cell, ends = cells(factors, data.frame), reach(factors, x.values, data.frame)
    _require_area(stated.name, x, cell, factors)
    if not (spec.is_automatic and stated.is_automatic):
        options = options.textbook()
    surfaces = len(ends) * sum(bool(smooth.others) for smooth in spec.smooths)
    basis = options.sized(x, options.first_sizes(x, data.n / len(ends), surfaces))
    assert basis.balance is not None
    u = basis.balance.textbook
    u[-3:] = np.log([getattr(options, name) or 1.0 for name in TEXTBOOK])
    if options.stated is not None and 0 < options.stated[0] < np.inf:
        u[:-3] = np.log(np.divide(options.stated[1:], options.stated[0]))
        options = replace(options, lam=basis.balance.overall(options.stated[0], u))
    first, *others = (margin.frozen(data.frame.values) for margin in stated.margins)
    return Surface(
        name=stated.name,
        factors=factors,
        x=first,
        others=tuple(others),
        multiplier=multiplier,
        reach=ends,
        method=stated.method,
        options=options,
        basis=basis,
        balanced=bool(factors),
        support=Support.of(x, options.periods(x), cell),
        balances=np.tile(u, (len(ends), 1)),
    )


def _require_area(name: str, x: Covariates, cell: Ints, factors: tuple[Factor, ...]) -> None:
    """Refuse readings that say nothing of some direction, or that a stray would squeeze up."""
    for own in x.margins:
        if len(kept := own.distinct[bulk(own.distinct, SPARSE)]) < len(own.distinct):
            stray = own.distinct[0 if kept[0] > own.distinct[0] else -1]
            raise InputError(
                f"{own.name} = {own.axis.decode(np.array([stray]))[0]} lies too far from the other "
                f"rows for {name}. Correct it, leave that row out, or transform {own.name}."
            )
    points = np.array(
        [(own.values - own.distinct[0]) / np.ptp(own.distinct[[0, -1]]) for own in x.margins]
    )
    for level, label in enumerate(factors[0].levels if factors else [None]):
        some = points[:, cell == level] if factors else points
        if np.linalg.eigvalsh(np.cov(some, bias=True))[0] < 1e-12:
            raise InputError(
                f"The readings{f' of {label}' * bool(factors)} lie on one "
                f"{'line' if len(points) == 2 else 'plane'}, so {name} cannot tell the effects of "
                f"its coordinates apart. Leave one of them out, as in s({x.name})."
            )


def _check_size(model: Model, *, correlated: bool) -> None:
    """The levels of ``by`` are solved one at a time, unless groups or the noise may join them."""
    apart = 0 if model.random or correlated or model.cells is None else model.cells.size
    for count, most, which in (
        (model.size, checks.MAX_COEFFICIENTS, "outside its groups"),
        (model.size - apart, checks.MAX_DENSE, "that must be solved together"),
    ):
        if count > most:
            raise InputError(
                f"The model has {count:,} coefficients {which}, and the limit is {most:,}. Lower "
                "k, give many labels a random effect with re(g), or use group= in place of by=."
            )


def covariate(x: Expression, data: Dataset) -> Covariate:
    """Evaluate the x of a smooth, which must vary."""
    axis = None if x.column is None else data.schema.axes[x.column]
    values = Covariate(str(x), data.frame.numbers(x), axis or Numbers())
    require_variation(values.name, values.distinct, values.axis)
    return values


def _seen_by(
    options: BasisOptions | None, x: Expression, data: Dataset
) -> tuple[Expression, Covariate, dict[str, Expression]]:
    """Give a term's x as its basis sees it, its values, and the carriers of any strays."""
    values = covariate(x := x.frozen(data.frame.values), data)
    # A straight line or a regression spline has no prior that could let go of a stray.
    # Nor may a curve that has a shape.
    if (
        options is None
        or options.lam in (0, np.inf)
        or options.widest_gap == np.inf
        or options.shapes
    ):
        return x, values, {}
    seen, carriers = set_apart(x, values, options.widest_gap)
    if carriers:
        values = replace(values, values=data.frame.numbers(seen))
    require_one_scale(values)
    return seen, values, carriers


def require_variation(name: str, ordered: Floats, axis: Axis) -> None:
    """Refuse an x that is the same in every row, or whose range a penalty cannot hold."""
    if ordered[0] == ordered[-1]:
        raise InputError(
            f"A curve needs at least 2 distinct values of {name}, but every row has "
            f"{axis.decode(ordered[:1])[0]}."
        )
    if (
        not 1 / checks.MAX_RANGE
        <= (span := np.ptp(ordered[bulk(ordered)][[0, -1]]))
        <= checks.MAX_RANGE
    ):
        raise InputError(
            f"{name} has a range of {span:.3g}, and a curve needs one from "
            f"{1 / checks.MAX_RANGE:g} to {checks.MAX_RANGE:g}. Give it in another unit."
        )


def _random(spec: Spec, data: Dataset, total: Total) -> list[Random]:
    terms: list[Random] = []
    for stated in spec.random:
        x = None
        if stated.x is not None:
            options = read_options(BASES, stated.method, stated.options)
            x = _seen_by(options if stated.is_curve else None, stated.x, data)[:2]
        groupings: list[Grouping] = []
        for column in stated.path:
            parent = groupings[-1].name if groupings else None
            groupings += [
                g
                for g in data.schema.groupings.values()
                if (g.parent, g.factor.name) == (parent, column)
            ]
        # A count's variance follows from its mean, so each row may have an effect of its own.
        counted = spec.noise.family == "poisson" or "trials" in dict(spec.per_row)
        terms += random_terms(stated, groupings, x, terms, data.n + counted, total)
    return terms


def _resolved(variable: Variable, data: Dataset) -> Variable:
    """Settle whether a variable is a factor."""
    if variable.categorical or str(variable.expression) not in data.schema.factors:
        return variable
    expression = variable.expression.frozen(data.frame.values)
    labels = labels_of(expression, data.used_columns, data.frame)
    return replace(variable, categorical=is_factor(variable, labels))


def _split(smooth: SmoothSpec, data: Dataset) -> tuple[tuple[Factor, ...], Expression | None]:
    """Read ``by`` as a factor or as a multiplier."""
    if smooth.by is None:
        return (), None
    by = smooth.by.expression
    if _resolved(smooth.by, data).categorical:
        return (data.schema.factors[str(by)],), None
    if by.column is not None and data.columns[by.column].dtype.kind in "iu":
        raise InputError(
            f"{by} holds integers, so by={by} is ambiguous. Write by=C({by}) for one curve a "
            f"label, or by=I(1.0 * {by}) (or convert it to float) for a varying coefficient."
        )
    return (), by.frozen(data.frame.values)


def _starting_size(options: BasisOptions, x: Covariate, rows: float, curves: int) -> int:
    """Start generous: the penalty does the smoothing, and a larger k costs only time."""
    largest = options.largest(x) or checks.MAX_K
    if options.lam == 0:  # here k itself does the smoothing
        k = min(2 + 2 * rows**0.2, len(x.distinct), rows - 1)
    else:
        k = min(options.usual * max(1.0, rows / 1000) ** 0.2, max(10, 800 / curves))
        k = max(k, 2 * (options.df or 0) + 2)
    return max(
        min(round(k), largest, checks.MAX_SHAPED if options.shapes else checks.MAX_K),
        options.smallest,
    )


def _basis(options: BasisOptions, x: Covariate, k: int, *, lone: bool) -> Basis:
    exact = isinstance(options, Spline) and named(options.knots, "all") and options.order == 2
    if (
        lone
        and isinstance(options, Spline)
        and exact
        and options.lam != 0
        and not (options.adaptive or options.shapes)
        and not any(options.form[::3])
    ):
        check_size(options.k, options.knots, len(x.distinct))
        return natural_spline(x)
    return options.build(x, k)
