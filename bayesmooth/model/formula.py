"""Read a formula. patsy splits it into terms; no part of it is ever run as code."""

import ast
import re
import tokenize
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import patsy

from bayesmooth.bases import BASES
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError, show, unknown
from bayesmooth.inputs.options import option_names, read_options
from bayesmooth.model.expressions import Expression, function_name
from bayesmooth.model.spec import CODINGS, RandomSpec, SmoothSpec, Spec, Variable
from bayesmooth.model.surface_options import CURVES_ONLY

MAX_LENGTH = 100_000
TUNING = ("select", "lam", "df")
SMOOTHS = ("s", "te", "ti")
# What an option's value may call.
BUILDERS: dict[str, Any] = {
    "linspace": np.linspace,
    "arange": np.arange,
    "array": np.array,
    "range": range,
    "float": float,
}


def parse(
    formula: Any,
    columns: Collection[str] | None,
    defaults: Mapping[str, Any],
    names: Mapping[str, Any],
) -> Spec:
    """Read a formula against the data's columns, if they are known.

    ``defaults`` are options for every smooth, and ``names`` the caller's variables, which an
    option's value may use.
    """
    if not isinstance(formula, str) or len(formula) > MAX_LENGTH:
        raise InputError(f"The formula must be text such as 'y ~ s(x)', not {show(formula)}.")
    try:
        description = _description(formula)
    except patsy.PatsyError as error:
        raise _pointed(
            formula, error.origin, f"{error.message[:1].upper()}{error.message[1:]}."
        ) from None
    except (SyntaxError, tokenize.TokenError, AssertionError, ValueError, RecursionError) as error:
        raise InputError(f"The formula {formula!r} cannot be read: {error}") from None
    left = [factor for term in description.lhs_termlist for factor in term.factors]
    if len(left) != 1:
        raise InputError(f"{formula!r} needs one response to the left of ~, as in 'y ~ s(x)'.")
    reader = _Reader(formula, columns, defaults, names)
    with reader.reading(left[0]) as node:
        response = reader.expression(node)

    parametric, random, offsets = [], [], []
    smooths: list[SmoothSpec] = []
    for term in description.rhs_termlist:
        variables = []
        for factor in term.factors:
            with reader.reading(factor) as node:
                if isinstance(node, ast.Call) and function_name(node) == "offset":
                    if len(term.factors) > 1 or len(node.args) != 1 or node.keywords:
                        raise InputError("offset() takes one expression, and stands alone.")
                    offsets.append(("offset", reader.expression(node.args[0])))
                    continue
                if not isinstance(node, ast.Call) or function_name(node) not in (*SMOOTHS, "re"):
                    variables.append(reader.variable(node))
                    continue
                _alone(node, term.factors, factor)
                if function_name(node) != "re" and (node.args[1:] or function_name(node) != "s"):
                    smooths.append(reader.surface(node))
                elif function_name(node) == "re" or "group" in [k.arg for k in node.keywords]:
                    random.append(reader.random(node))
                else:
                    smooths.append(reader.smooth(node, smooths))
        if len(variables) == len(term.factors):
            parametric.append(tuple(variables))
    if not parametric and not smooths:
        raise InputError(f"{formula!r} has no terms outside groups: add one, such as 1 or s(x).")
    labels = [term.name for term in smooths] + [term.name for term in random]
    if len(set(labels)) < len(labels):
        raise InputError(
            f"Two terms are called {max(labels, key=labels.count)}: rename or drop one."
        )
    curves = [term for term in smooths if not term.others]
    if not curves and (own := [name for name in CURVES_ONLY[not smooths :] if defaults.get(name)]):
        raise InputError(f"The option {own[0]} is for a term such as s(x); {formula!r} has none.")
    unused = [
        name for name, value in defaults.items() if not (name == "basis" and value == "spline")
    ]
    if unused and not smooths and not any(term.is_curve for term in random):
        raise InputError(f"The option {unused[0]} is for smooths; {formula!r} has none.")
    terms = tuple(parametric), tuple(smooths), tuple(random)
    return Spec(" ".join(formula.split()), response, *terms, per_row=tuple(offsets))


@lru_cache(maxsize=64)
def _description(formula: str) -> Any:
    """Split a formula once, however many data sets it is fitted to."""
    return patsy.ModelDesc.from_formula(formula)


@dataclass(frozen=True)
class _Reader:
    formula: str
    columns: Collection[str] | None
    defaults: Mapping[str, Any]
    names: Mapping[str, Any]

    @contextmanager
    def reading(self, factor: Any) -> Iterator[ast.expr]:
        """Give a factor's syntax tree, and point any error at its text."""
        try:
            yield ast.parse(factor.code, mode="eval").body
        except InputError as error:
            raise _pointed(self.formula, factor.origin, str(error)) from None
        except SyntaxError, ValueError, RecursionError, MemoryError:
            message = 'This cannot be read. Quote a name that has spaces or signs: Q("odd name").'
            raise _pointed(self.formula, factor.origin, message) from None

    def expression(self, node: ast.expr) -> Expression:
        expression = Expression.parse(node)
        for name in expression.columns:
            if self.columns is not None and name not in self.columns:
                # A name such as body-mass is read as arithmetic.
                written = "".join(self.formula.split())
                for odd in (c for c in self.columns if name in c and not c.isidentifier()):
                    if "".join(odd.split()) in written:
                        raise InputError(f'The column {odd} must be quoted: Q("{odd}").')
                raise unknown("column", name, self.columns)
        if not expression.columns:
            raise InputError(f"{expression} names no column.")
        return expression

    def variable(self, node: ast.expr) -> Variable:
        if not isinstance(node, ast.Call) or function_name(node) != "C":
            return Variable(ast.unparse(node), self.expression(node))
        given = _arguments(node, ["data", "contrast", "levels"])
        for name in given:
            checks.choice("argument of C", name, ("data", "contrast", "levels"))
        variable = Variable(ast.unparse(node), self.expression(given["data"]), categorical=True)
        if "levels" in given:
            variable = replace(
                variable, levels=tuple(np.ravel(self.value(given["levels"])).tolist())
            )
        if (coding := given.get("contrast")) is not None:
            name = checks.choice("coding", function_name(coding) or ast.unparse(coding), CODINGS)
            variable = replace(variable, coding=name)
            if isinstance(coding, ast.Call) and (coding.args or coding.keywords):
                checks.choice("coding with a reference level", name, CODINGS[:2])
                reference = [*coding.args, *(keyword.value for keyword in coding.keywords)][0]
                variable = replace(variable, reference=self.value(reference))
        return variable

    def smooth(self, node: ast.Call, earlier: list[SmoothSpec]) -> SmoothSpec:
        given = _arguments(node, ["x"])
        x = self.expression(given.pop("x"))
        by = self.variable(given.pop("by")) if "by" in given else None
        if "correlated" in given:
            raise InputError("correlated is for the curves of groups: it needs group=.")
        name, method, options, named = self.options(given, tuned=not set(given) & set(TUNING))
        label = f"s({x})" if by is None else f"s({x}, by={by.expression})"
        if name is None and any(smooth.name == label for smooth in earlier):
            name = f"{label[:-1]}, basis={method!r})"
        return SmoothSpec(label if name is None else str(name), x, method, options, by, named)

    def surface(self, node: ast.Call) -> SmoothSpec:
        called, given = str(function_name(node)), {str(k.arg): k.value for k in node.keywords}
        if any(isinstance(argument, ast.Constant) for argument in node.args):
            raise InputError(f"{called}() takes columns first. Name its options, as in k=9.")
        margins = [self.expression(argument) for argument in node.args]
        listed = ", ".join(map(str, margins))
        if not 2 <= len(set(margins)) == len(margins) <= (2 if called == "s" else 3):
            raise InputError(
                "s() takes one x, or two coordinates in the same unit. te() and ti() take two or "
                "three different ones."
            )
        if "group" in given:
            raise InputError(
                f"A group can have its own curve, s({margins[0]}, group=g), but not its own "
                f"surface. For a surface in each of a few levels, write {called}({listed}, by=g)."
            )
        by = self.variable(given.pop("by")) if "by" in given else None
        options = self.stated(given, tuned=not set(given) & set(TUNING))
        label = f"{called}({listed}{'' if by is None else f', by={by.expression}'})"
        name, method = str(options.pop("name", label)), "thin plate" if called == "s" else called
        for option in set(CURVES_ONLY) - set(given):  # given to the fit, it is for the curves
            options.pop(option, None)
        named = "basis" in options
        found = SmoothSpec(name, margins[0], method, options, by, named, tuple(margins[1:]))
        found.read_options()
        return found

    def stated(self, given: Mapping[str, ast.expr], *, tuned: bool) -> dict[str, Any]:
        """Give a smooth's own options, over the defaults. If ``tuned``, those may set its λ."""
        options = {n: value for n, value in self.defaults.items() if tuned or n not in TUNING}
        return options | {name: self.value(value) for name, value in given.items()}

    def random(self, node: ast.Call) -> RandomSpec:
        if function_name(node) == "re":
            given = _arguments(node, ["group"])
            for argument in given:
                checks.choice("argument of re", argument, ("group", "slope", "name"))
            path = self.path(given["group"])
            x = self.expression(given["slope"]) if "slope" in given else None
            label = f"re({'/'.join(path)}{'' if x is None else f', slope={x}'})"
            return RandomSpec(str(self.value(given["name"])) if "name" in given else label, path, x)
        given = _arguments(node, ["x"])
        x, path = self.expression(given.pop("x")), self.path(given.pop("group"))
        for argument in set(given) & {"by", *TUNING}:
            raise InputError(
                f"{argument} does not apply with group=: all the groups share one covariance, "
                f"chosen by REML. Give {argument} to the population's curve, s({x}, ...)."
            )
        correlated = self.value(given.pop("correlated")) if "correlated" in given else 0
        name, method, options, named = self.options(given, tuned=False)
        for option in CURVES_ONLY:
            if option in given:
                raise InputError(f"{option} does not apply with group=: give it to s({x}, ...).")
            options.pop(option, None)
        if method == "gp" and options.get("lengthscale") is None:
            raise InputError("With group=, a Gaussian process needs its lengthscale given.")
        if isinstance(options.get("knots"), str):
            checks.choice(
                "knots for groups", options["knots"], ("quantile", "graded", "uniform", "all")
            )
        label = f"s({x}, group={'/'.join(path)})" if name is None else str(name)
        return RandomSpec(label, path, x, True, method, options, correlated, named)

    def path(self, node: ast.expr) -> tuple[str, ...]:
        """Read ``a/b/c``."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            return (*self.path(node.left), *self.path(node.right))
        column = self.variable(node).expression.column
        if column is None:
            raise InputError("Name groups by a column, or by nested columns: a/b.")
        return (column,)

    def options(
        self, given: Mapping[str, ast.expr], *, tuned: bool
    ) -> tuple[Any, str, dict[str, Any], bool]:
        """Give a smooth's name, basis and options, and whether that basis was named."""
        options = self.stated(given, tuned=tuned)
        known = {"name", "basis", *(n for other in BASES for n in option_names(BASES[other]))}
        for option in options.keys() - known:
            raise unknown("option", option, sorted(known | {"by", "group", "correlated"}))
        name, named = options.pop("name", None), "basis" in options
        method = checks.choice("basis", options.pop("basis", "spline"), BASES)
        read_options(BASES, method, options)
        return name, method, options, named

    def value(self, node: ast.expr) -> Any:
        """Evaluate an option: a literal, a variable of the caller's, or simple arithmetic."""
        match node:
            case ast.Constant(value=value):
                return value
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.value(item) for item in items]
            case ast.Name(id=name) if name in self.names:
                return self.names[name]
            case ast.Name(id="inf") | ast.Attribute(attr="inf"):
                return np.inf
            case ast.Name(id=name):
                raise InputError(f"{name} is not defined. If it is text, quote it: {name!r}.")
            case ast.Call(args=arguments, keywords=[]) if function_name(node) in BUILDERS:
                return _built(str(function_name(node)), [self.value(a) for a in arguments])
            case ast.Call(func=function) if ast.unparse(function).lower().endswith("timedelta"):
                return self._duration(node)
        expression = Expression.parse(node)
        values = {name: self.value(ast.Name(name)) for name in expression.columns}
        return np.asarray(expression(values)).tolist()

    def _duration(self, node: Any) -> Any:
        keywords = {keyword.arg: self.value(keyword.value) for keyword in node.keywords}
        arguments = [self.value(argument) for argument in node.args]
        if len(arguments) == 1 and not keywords and not isinstance(arguments[0], str):
            raise InputError("Name the unit, as in timedelta(days=7).")
        try:
            return pd.Timedelta(*arguments, **keywords)
        except (TypeError, ValueError) as error:
            raise InputError(f"{ast.unparse(node)} is not a length of time: {error}") from None


def _built(name: str, arguments: list[Any]) -> Any:
    try:
        if name == "linspace" and len(arguments) > 2:
            checks.whole("The number of points", arguments[2], 0, checks.MAX_K)
        if name in ("arange", "range"):
            start, stop, step = [0, *arguments, 1] if len(arguments) == 1 else [*arguments, 1][:3]
            checks.whole("The number of points", int((stop - start) / step), 0, checks.MAX_K)
        return np.asarray(BUILDERS[name](*arguments)).tolist()
    except (TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"{name} cannot take these arguments: {error}") from None


def _arguments(node: ast.Call, positional: list[str]) -> dict[str, ast.expr]:
    given = dict(zip(positional, node.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
    if positional[0] not in given or len(node.args) > len(positional):
        raise InputError(f"{function_name(node)}() takes a column first, and then named options.")
    return given


def _alone(node: ast.Call, factors: Any, factor: Any) -> None:
    if len(factors) == 1:
        return
    other = next(each.code for each in factors if each is not factor)
    first = ast.unparse(node.args[0]) if node.args else "x"
    if curve := re.match(r"s\((\w+|.+(?=\)$))", other):
        advice = f"For a surface in both columns, write te({first}, {curve[1]})."
    else:
        advice = f"For a curve that depends on {other}, write s({first}, by={other})."
    if function_name(node) == "re":
        own = f"s({curve[1]}, group={first})" if curve else f"re({first}, slope={other})"
        advice = f"For an effect that differs between the groups, write {own}."
    elif group := re.match(r"re\((.+)\)$", other):
        advice = f"For a curve that differs between the groups, write s({first}, group={group[1]})."
    raise InputError(f"{function_name(node)}() cannot be part of an interaction. {advice}")


def _pointed(formula: str, origin: Any, message: str) -> InputError:
    start, end = (0, len(formula)) if origin is None else (origin.start, origin.end)
    line = "".join(" " if character.isspace() else character for character in formula)
    return InputError(f"{message}\n    {line}\n    {' ' * start}{'^' * max(end - start, 1)}")
