"""Parametric terms. patsy chooses the contrasts; only their values are kept."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
lazy import patsy

from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError, unknown
from bayesmooth.model.expressions import Expression
from bayesmooth.model.frame import Factor, Frame
from bayesmooth.model.spec import Variable
from bayesmooth.model.term import Line, Parametric, reach

INTERCEPT = Parametric(
    name="Intercept", reach=np.zeros((1, 2)), contrasts=np.ones((1, 1)), labels=("Intercept",)
)


def parametric_terms(
    terms: Sequence[tuple[Variable, ...]], factors: Mapping[str, Factor], frame: Frame
) -> list[Parametric]:
    """Build the terms, with the intercept first."""
    if not any(terms):
        return [INTERCEPT] * len(terms)
    variables = {variable.name: variable for term in terms for variable in term}
    for term in terms:
        _check_size(term, factors)
    lookups = {name: _lookup(variable, factors) for name, variable in variables.items()}
    wanted = [patsy.Term([lookups[variable.name] for variable in term]) for term in terms]
    sample: dict[str, Any] = {name: np.ones(1) for name in variables}
    for name, variable in variables.items():
        if variable.categorical:
            sample[name] = pd.Categorical.from_codes([0], _names(factors[str(variable.expression)]))
    environment = patsy.EvalEnvironment([])
    (design,) = patsy.design_matrix_builders([wanted], lambda: iter([sample]), environment)
    return [
        _subterm(term.name(), subterm, variables, factors, frame) if term.factors else INTERCEPT
        for term, subterms in design.term_codings.items()
        for subterm in subterms
        if subterm.num_columns
    ]


def _names(factor: Factor) -> pd.Index:
    return pd.Index([str(level) for level in factor.levels])


def _check_size(term: tuple[Variable, ...], factors: Mapping[str, Factor]) -> None:
    count = prod(len(factors[str(v.expression)].levels) for v in term if v.categorical)
    if count > checks.MAX_DENSE:
        raise InputError(
            f"{':'.join(v.name for v in term)} has {count:,} levels, and the limit is "
            f"{checks.MAX_DENSE:,}. Convert text that should be numbers, or give many "
            "groups a random effect: re(g)."
        )


def _lookup(variable: Variable, factors: Mapping[str, Factor]) -> Any:
    if not variable.categorical:
        return patsy.LookupFactor(variable.name)
    factor = factors[str(variable.expression)]
    coding = getattr(patsy, variable.coding)()
    if variable.reference is not None:
        (code,) = factor.encode(pd.Index([variable.reference]))
        if code < 0:
            raise unknown(f"level of {factor.name}", variable.reference, factor.levels)
        coding = getattr(patsy, variable.coding)(_names(factor)[code])
    return patsy.LookupFactor(variable.name, force_categorical=True, contrast=coding)


def _subterm(
    name: str,
    subterm: Any,
    variables: Mapping[str, Variable],
    factors: Mapping[str, Factor],
    frame: Frame,
) -> Parametric:
    numbers, crossed, matrices, labels = [], [], [], []
    for lookup in subterm.factors:
        variable = variables[lookup.name()]
        if coding := subterm.contrast_matrices.get(lookup):
            crossed.append(factors[str(variable.expression)])
            matrices.append(coding.matrix)
            labels.append([variable.name + suffix for suffix in coding.column_suffixes])
        else:
            numbers.append(variable.expression.frozen(frame.values))
            labels.append([variable.name])
    x = Expression.product(numbers) if numbers else None
    values = np.zeros(frame.n) if x is None else frame.numbers(x)
    return Parametric(
        name=name,
        factors=tuple(crossed),
        x=x,
        reach=reach(tuple(crossed), values, frame),
        line=None if x is None else Line.through(values),
        contrasts=reduce(np.kron, [np.ones((1, 1)), *reversed(matrices)]),
        labels=tuple(":".join(reversed(parts)) for parts in product(*reversed(labels))),
    )
