"""Arithmetic on columns, such as ``np.log(x)``, evaluated from its syntax tree and never run."""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.special import logit

from bayesmooth.inputs.errors import InputError, unknown

# Each function with its derivative, in which {0} stands for the argument.
FUNCTIONS = {
    "log": "1 / {0}",
    "log2": f"1 / ({{0}} * {np.log(2)})",
    "log10": f"1 / ({{0}} * {np.log(10)})",
    "log1p": "1 / (1 + {0})",
    "exp": "exp({0})",
    "expm1": "exp({0})",
    "logit": "1 / ({0} * (1 - {0}))",
    "sqrt": "0.5 / sqrt({0})",
    "square": "2 * {0}",
    "sin": "cos({0})",
    "cos": "-sin({0})",
    "tan": "1 + tan({0}) ** 2",
    "tanh": "1 - tanh({0}) ** 2",
    "arctan": "1 / (1 + {0} ** 2)",
    "arcsin": "1 / sqrt(1 - {0} ** 2)",
    "arcsinh": "1 / sqrt(1 + {0} ** 2)",
    "abs": "sign({0})",
    "sign": "0",
    "floor": "0",
    "ceil": "0",
    "round": "0",
}
PAIRWISE = {
    "maximum": "({0} > {1}) * {2} + ({0} <= {1}) * {3}",
    "minimum": "({0} < {1}) * {2} + ({0} >= {1}) * {3}",
    "power": "{1} * {0} ** ({1} - 1) * {2} + {0} ** {1} * log(abs({0}) + ({0} == 0)) * {3}",
}
# Each operator with its derivative, from the operands {0}, {1} and their derivatives {2}, {3}.
OPERATORS: dict[type, tuple[Callable[..., Any], str]] = {
    ast.Add: (operator.add, "{2} + {3}"),
    ast.Sub: (operator.sub, "{2} - {3}"),
    ast.Mult: (operator.mul, "{2} * {1} + {0} * {3}"),
    ast.Div: (operator.truediv, "({2} - {0} * {3} / {1}) / {1}"),
    ast.Pow: (operator.pow, PAIRWISE["power"]),
    ast.Mod: (operator.mod, "{2} - ({0} // {1}) * {3}"),
    ast.FloorDiv: (operator.floordiv, "0"),
    ast.BitAnd: (np.logical_and, "0"),
    ast.BitOr: (np.logical_or, "0"),
}
COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
STATEFUL = ("center", "standardize", "scale")


@dataclass(frozen=True)
class Expression:
    """An expression in columns. ``column`` is set if it is one column, untouched."""

    text: str
    column: str | None = None

    def __post_init__(self) -> None:
        if self.column is None:  # text may come from a saved file, as well as from a formula
            _parts(self._tree())

    @classmethod
    def of(cls, column: str) -> Expression:
        """Refer to one column, whatever its name."""
        return cls(f"Q({column!r})", column)

    @classmethod
    def parse(cls, node: ast.expr) -> Expression:
        """Accept a syntax tree that uses only what is allowed."""
        _parts(node)
        column = _column(node)
        return cls(ast.unparse(node)) if column is None else cls.of(column)

    @classmethod
    def product(cls, factors: list[Expression]) -> Expression:
        """Multiply expressions together."""
        return factors[0] if len(factors) == 1 else cls(" * ".join(f"({f.text})" for f in factors))

    def __str__(self) -> str:
        return self.text if self.column is None else self.column

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        if self.column is not None:
            return (self.column,)
        return tuple(dict.fromkeys(_parts(self._tree())))

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """Evaluate on columns, given by name."""
        if self.column is not None:
            return values[self.column]
        try:
            with np.errstate(all="ignore"):
                return _evaluate(self._tree(), values)
        except (TypeError, OverflowError) as error:
            raise InputError(f"{self} cannot be worked out on these columns: {error}") from None

    def derivative(self, column: str) -> Expression:
        """Differentiate exactly with respect to one column."""
        return Expression(_differentiate(self._tree(), column))

    def frozen(self, values: Mapping[str, Any]) -> Expression:
        """Replace ``center`` and ``standardize`` by the constants that these data give."""
        if self.column is not None:
            return self

        class Freeze(ast.NodeTransformer):
            def visit_Call(self, node: ast.Call) -> ast.AST:
                self.generic_visit(node)
                if function_name(node) not in STATEFUL:
                    return node
                inner = Expression(ast.unparse(node.args[0]))
                data = np.asarray(inner(values))
                if data.dtype.kind not in "fb" or not np.isfinite(data).all():
                    raise InputError(f"{ast.unparse(node)} needs finite numbers.")
                scale = 1.0 if function_name(node) == "center" else float(data.std()) or 1.0
                return ast.parse(f"(({inner}) - {float(data.mean())}) / {scale}", mode="eval").body

        return Expression(ast.unparse(Freeze().visit(self._tree())))

    def _tree(self) -> ast.expr:
        return ast.parse(self.text, mode="eval").body


def function_name(node: ast.AST) -> str | None:
    """Name the function that a node calls, without any ``np.``; None if it is no call."""
    if not isinstance(node, ast.Call):
        return None
    return ast.unparse(node.func).removeprefix("np.").removeprefix("numpy.")


def _column(node: ast.expr) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(str(name))]):
            return name
        case ast.Call(func=ast.Name(id="I"), args=[inner]):
            return _column(inner)
    return None


def _parts(node: ast.expr) -> list[str]:
    """List the columns in a tree, and refuse anything that is not on the allow-list."""
    if (column := _column(node)) is not None:
        return [column]
    children: list[ast.expr]
    match node:
        case ast.Constant(int() | float() | str()):
            children = []
        case ast.Attribute(value=ast.Name(id="np" | "numpy"), attr="pi" | "e"):
            children = []
        case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
            children = [operand]
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            children = [left, right]
        case ast.Compare(left=left, ops=[test], comparators=[right]) if type(test) in COMPARISONS:
            children = [left, right]
        case ast.Call(args=children, keywords=keywords):
            name, known = function_name(node), [*FUNCTIONS, *PAIRWISE, *STATEFUL, "I"]
            if name not in known:
                raise unknown("function", name, known)
            count = 2 if name in PAIRWISE else 1
            if keywords or len(children) != count:
                raise InputError(f"{name} takes {count} argument(s), given by position.")
        case ast.Attribute():
            name = ast.unparse(node)
            raise InputError(f'A column whose name has a dot must be quoted: Q("{name}").')
        case _:
            raise InputError(
                f"{ast.unparse(node)} is not allowed in a formula: work it out first, and add "
                "it to the data as a column."
            )
    return [column for child in children for column in _parts(child)]


def _evaluate(node: Any, values: Mapping[str, Any]) -> Any:
    if (column := _column(node)) is not None:
        return values[column]
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.float64(number)
        case ast.Constant(value=text):
            return text
        case ast.Attribute(attr=name):
            return np.float64(getattr(np, name))
        case ast.UnaryOp(op=op, operand=operand):
            return (-1.0 if isinstance(op, ast.USub) else 1.0) * _evaluate(operand, values)
        case ast.BinOp(left=left, op=op, right=right):
            sides = (1.0 * _evaluate(side, values) for side in (left, right))
            return reduce(OPERATORS[type(op)][0], sides)
        case ast.Compare(left=left, ops=[test], comparators=[right]):
            return COMPARISONS[type(test)](_evaluate(left, values), _evaluate(right, values))
    arguments = [_evaluate(argument, values) for argument in node.args]
    name = str(function_name(node))
    function = logit if name == "logit" else getattr(np, name, None)
    return arguments[0] if function is None else function(*(1.0 * a for a in arguments))


def _differentiate(node: Any, column: str) -> str:
    if column not in _parts(node) or isinstance(node, ast.Compare):
        return "0"
    if _column(node) is not None:
        return "1"
    if isinstance(node, ast.UnaryOp):
        rule, operands = "-{1}" if isinstance(node.op, ast.USub) else "{1}", [node.operand]
    elif isinstance(node, ast.BinOp):
        rule, operands = OPERATORS[type(node.op)][1], [node.left, node.right]
    else:
        name, operands = str(function_name(node)), node.args
        rule = PAIRWISE.get(name) or f"({FUNCTIONS.get(name, '1')}) * {{1}}"
    texts = [*map(ast.unparse, operands), *(_differentiate(part, column) for part in operands)]
    return rule.format(*(f"({text})" for text in texts))
