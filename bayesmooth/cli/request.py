"""Turn the command line's words into a model, and read the columns that it needs."""

import ast
import keyword
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesmooth import api, many
from bayesmooth.baselines import BASELINES
from bayesmooth.cli.reader.cells import Role
from bayesmooth.fitting import METHODS
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.errors import InputError
from bayesmooth.model.formula import parse
from bayesmooth.model.per_row import RULES
from bayesmooth.results.curves import Curves
from bayesmooth.results.fit import Fit

COLUMN_OPTIONS: dict[str, Role] = {"weights": "number", "sigma": "number", "time": "axis"}
COLUMN_OPTIONS |= dict.fromkeys(RULES, "number")


@dataclass(frozen=True)
class Request:
    """A formula, or one curve of y along x."""

    formula: str
    x: str | None
    y: str | None
    method: str | None
    options: dict[str, Any]

    @classmethod
    def of(
        cls,
        formula: str | None,
        x: str | None,
        y: str | None,
        by: str | None = None,
        group: str | None = None,
        method: str | None = None,
        settings: Sequence[str] = (),
        *,
        nested: bool = True,
    ) -> Request:
        """Check that the words describe one model. If ``nested``, a group a/b is two columns."""
        options = dict(map(_setting, settings))
        method = method and checks.choice("method", method.lower(), [*METHODS, "auto"])
        if formula is not None:
            if x or y or by or group:
                raise InputError(
                    "Give a formula, or --x and --y with --by and --group, but not both."
                )
            return cls(formula, None, None, method, options)
        if x is None or y is None or x == y:
            raise InputError(
                'Say what to fit: two columns as --x and --y, or a formula, "y ~ s(x)".'
            )
        formula = f"{_quoted(y)} ~ s({_quoted(x)}{f', by=C({_quoted(by)})' if by else ''})"
        if group:
            path = group.split("/") if nested else [group]
            formula += f" + s({_quoted(x)}, group={'/'.join(map(_quoted, path))})"
        if (by or group) and method in BASELINES:
            raise InputError(f"{method!r} fits one curve: drop --by and --group, or use --each.")
        return cls(formula, x, y, method, options)

    def roles(self) -> dict[str, Role]:
        """Say what each column that is needed may hold."""
        spec = parse(self.formula, None, {}, {})
        roles: dict[str, Role] = dict.fromkeys(spec.predictors, "any")
        roles |= {
            v.expression.column: "label"
            for v in spec.variables
            if v.categorical and v.expression.column
        }
        roles |= {name: "axis" for x in spec.xs for name in x.columns}
        for variable in spec.variables:  # a column used both ways must keep its numbers
            if not variable.categorical:
                roles |= {
                    name: "any" for name in variable.expression.columns if roles[name] == "label"
                }
        roles |= {name: "number" for name in spec.beside if name not in roles}
        roles |= dict.fromkeys(spec.response.columns, "response")
        named = {
            self.options.get(option): role
            for option, role in COLUMN_OPTIONS.items()
            if isinstance(self.options.get(option), str)
        }
        return roles | {str(name): role for name, role in named.items() if name not in roles}

    def fit(self, table: Mapping[str, Any]) -> Fit:
        """Fit the model."""
        if self.x is None or self.y is None or self.method not in BASELINES:
            return api.fit(self.formula, table, method=self.method, **self.options)
        x, y = (pd.Series(table[name], name=name) for name in (self.x, self.y))
        return api.fit_curve(x, y, self.method, self.options, table)

    def each(self, table: Mapping[str, Any], by: str) -> Curves:
        """Fit each label's series on its own."""
        return many.smooth_by(
            table, str(self.x), str(self.y), by, self.method or "auto", **self.options
        )


def roles_for(fit: Fit, *, readings: bool) -> tuple[dict[str, Role], list[str]]:
    """Say what a fit's columns must hold, and which of them may be absent.

    New ``readings`` may also bring their weights or error bars.
    """
    axes, needed = fit.core.data.schema.axes, fit.core.needs().columns
    roles: dict[str, Role] = {
        name: "label" if axis is None else "number" if isinstance(axis, Numbers) else "axis"
        for name, axis in axes.items()
    }
    for role, expression in fit.core.data.spec.per_row:
        for name in expression.columns if role != "censored" else ():
            roles.setdefault(name.removesuffix("="), "number")
    if readings and (precision := fit.core.data.precision_name) is not None:
        roles.setdefault(precision, "number")
    return roles, [name for name in roles if name not in needed]


def _quoted(name: str) -> str:
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain else f"Q({name!r})"


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set {text} needs a value, as in --set k=20.")
    checks.choice("option", name, [*api.known_options(), "weights"])
    words = {"true": True, "false": False, "inf": float("inf")}
    try:
        return name, words[value.lower()] if value.lower() in words else ast.literal_eval(value)
    except ValueError, SyntaxError, TypeError:
        if name in ("period", "bandwidth", "lengthscale"):
            with suppress(ValueError):
                return name, pd.Timedelta(value)
        return name, value
