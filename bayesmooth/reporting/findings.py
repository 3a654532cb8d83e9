"""Say what a fit found: the largest effects first, each with its size in the data's own units."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.diagnostics.differences import pairs, runs
from bayesmooth.diagnostics.slices import one_curve
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.wording import p_value
from bayesmooth.model.surface import Surface
from bayesmooth.model.term import Parametric, Smooth
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.posterior.grids import along
from bayesmooth.posterior.query import Query
from bayesmooth.posterior.scales import can_be_undone
from bayesmooth.reporting.names import Names, with_interval
from bayesmooth.reporting.plots import named

STRETCHES, LEVELS, COEFFICIENTS = 4, 6, 8  # that are spelt out
TURNS = ("peak", "trough")
# A stretch is named if it has at most this share of a leg's length, and this share of its change.
SHORT, MOST = 0.75, 0.8
UNRELATED = "There is no clear relationship between"
RATIOS = ("log", "logit")  # links under which a coefficient is a log ratio


def _is_clear(change: Any) -> bool:
    return bool(change["lower"] > 0 or change["upper"] < 0)


@dataclass(frozen=True)
class Findings:
    """Writes the sentences. A part is described only if the test of the whole allows it."""

    fit: Fitted
    names: Names
    level: float

    @cached_property
    def terms(self) -> list[Smooth | Parametric]:
        """The terms, by how far each one's effect ranges over the rows, the furthest first.

        Those that carry a stray are left out, as are the factors that the curves of ``by`` include.
        """
        core = self.fit.core
        if core.smoother.interval != "credible":
            return []
        model, frame = core.smoother.penalised("A report"), core.data.frame
        split = {factor.name for smooth in model.model.smooths for factor in smooth.factors}
        found: dict[str, Any] = {smooth.name: smooth for smooth in model.model.smooths}
        for term in model.model.parametric:
            included = term.x is None and {factor.name for factor in term.factors} <= split
            found |= {} if included or " = " in term.name else {term.name: term}
        some = frame[:: frame.n // 5000 + 1]
        return sorted(
            found.values(), key=lambda t: -np.std(model.predict(Query(some, term=t.name)))
        )

    @cached_property
    def by_term(self) -> dict[str | None, list[str]]:
        """The sentences for each term, in order of importance."""
        fit, found = self.fit, dict[str | None, list[str]]()
        if fit.core.smoother.interval != "credible":
            found[None] = self._curve(fit.core.needs().xs[0], None, fit.test().p_value)
        for term in self.terms:
            found[term.name] = (
                self._smooth(term) if isinstance(term, Smooth) else self._coefficients(term)
            )
        return {name: list(map(self.names.opening, own)) for name, own in found.items() if own}

    def listed(self) -> list[str]:
        """One paragraph for each term, and any caution."""
        fit, found = self.fit, []
        for own in sorted(self.by_term.values(), key=lambda own: own[0].startswith(UNRELATED)):
            for _, sentences in groupby(own, lambda sentence: sentence.startswith("For ")):
                found.append(" ".join(sentences))
        if not found:
            row = fit.band({}, self.level, scale=self._scale).iloc[0]
            found = [self.names.opening(f"{self.response} averages {self._amount(row)}.")]
        needs = fit.core.needs()
        if len(needs.columns) > len(needs.by) + max(len(needs.surface), 1):
            found.append(
                "Each of these holds the other columns at their medians or commonest values."
            )
        if not fit.check()["ok"].all():
            found.append("A check failed, so treat these findings with care: see Checks below.")
        return found

    @cached_property
    def response(self) -> str:
        """What the curve is a curve of, in words."""
        data, family, names = self.fit.core.data, self.fit.core.smoother.family, self.names
        original, roles = self._scale == "original", dict(data.spec.per_row)
        name = names.expression(data.spec.response.columns[0] if original else data.response_name)
        if family is not None and family.name == "binomial":
            success = data.spec.noise.success
            return (
                f"the probability that {name} is {success}"
                if success
                else f"the probability of {name}"
            )
        if (share := data.spec.noise.quantile) not in (None, 0.5):
            return f"the {share:g} quantile of {name}"
        if original or (family is not None and family.curves):
            return f"the median {name.removeprefix('the ')}"
        if "exposure" in roles:
            unit = names.expression(str(roles["exposure"]).removesuffix("="))
            return f"the rate of {name} for each unit of {unit}"
        return name

    @cached_property
    def _scale(self) -> str:
        return "original" if can_be_undone(self.fit.core.data.spec.response) else "response"

    @cached_property
    def _unit(self) -> str:
        data, family = self.fit.core.data, self.fit.core.smoother.family
        plain = data.spec.response.column is not None or self._scale == "original"
        rate = "exposure" in dict(data.spec.per_row) or (family and family.name == "binomial")
        return self.names.unit(data.spec.response.columns[0]) if plain and not rate else ""

    def _amount(self, row: Any, sign: float = 1.0) -> str:
        ends = sorted([sign * row["lower"], sign * row["upper"]])
        return with_interval(sign * row["estimate"], ends[0], ends[1], self.level, self._unit)

    def _change(self, a: Mapping[str, Any], b: Mapping[str, Any], held: Mapping[str, Any]) -> Any:
        """The whole curve at ``a`` less that at ``b``, with all else ``held`` or typical."""
        others = {
            n: v for n, v in (one_curve(self.fit, "", None) | dict(held)).items() if n not in a
        }
        return self.fit.contrast(a, b, others, self.level, scale=self._scale).iloc[0]

    def _span(self, x: str, low: Any, high: Any) -> str:
        first, last = self.names.places(x, low, high)
        return f"{first} to {last}{self.names.unit(x)}"

    def _smooth(self, smooth: Smooth) -> list[str]:
        fit, needs = self.fit, self.fit.core.needs(smooth.name)
        if not needs.xs:
            return []
        x, p = needs.xs[0], fit.test(term=smooth.name).p_value
        if isinstance(smooth, Surface) and needs.surface:
            return self._surface(smooth, p) + self._differences(smooth)
        if smooth.multiplier is not None:
            z, size = self.names.expression(str(smooth.multiplier)), 1 - self.level
            lead = (
                f"{self.response} {'depends' if p < size else 'shows no clear dependence'} on {z}"
            )
            return [f"{lead} ({p_value(p)}). The plot shows its effect along {self.names.name(x)}."]
        along_x = [
            t for t in self.terms if isinstance(t, Smooth) and x in t.columns and not t.multiplier
        ]
        if not smooth.factors and any(t.factors and not t.margins[1:] for t in along_x):
            return []  # the levels' curves include it
        # Two curves along one x, such as a trend and a season, are described one at a time.
        own = smooth.name if sum(not t.margins[1:] and not t.factors for t in along_x) > 1 else None
        if not smooth.factors:
            return self._curve(x, own, p, tested=smooth.name)
        (by,), found = needs.by[:1], self._differences(smooth)
        features = fit.features(self.level, wrt=x) if by in fit.core.needs().by else None
        levels = fit.core.data.used_columns[by].unique().sort_values()
        for level in levels if features is not None and len(levels) <= LEVELS else ():
            assert features is not None
            moves = self._moves(features[features[by] == level], x, None, {by: [level]})
            words = moves or f"shows no clear change with {self.names.name(x)}"
            found.append(f"For {self.names.level(by, level)}, {self.response} {words}.")
        return found

    def _curve(self, x: str, term: str | None, p: float, tested: str | None = None) -> list[str]:
        fit, name, size = self.fit, self.names.name(x), 1 - self.level
        needs, subject = fit.core.needs(tested), self.response
        if term is not None:
            subject = f"the {'cycle' if needs.repeats else 'trend'} in {self._term_response}"
        if p >= size:
            ends = along(fit.core.data, x, 2)
            found = [f"{UNRELATED} {subject} and {name} ({p_value(p)})."]
            change = self._between(x, ends[0], ends[1], term, {})
            if not (_is_clear(change) or needs.repeats):
                goes = f"As {name} goes from {self._span(x, *ends)}"
                found.append(f"{goes}, it changes by {self._amount(change)}.")
            return found
        if needs.repeats:
            top, bottom = (own(term=tested).loc["x", "estimate"] for own in (fit.peak, fit.trough))
            high, low = self.names.places(x, top, bottom, span=needs.period)
            swing = self._amount(self._between(x, bottom, top, term, {}))
            when = (
                f"It is highest near {name} = {high} and lowest near {low}, and so in every cycle."
            )
            return [f"{subject} swings by {swing}.", when]
        several = len(fit.core.needs().xs) > 1 or term
        features = fit.features(self.level, term=tested if several else None, wrt=x)
        if not (moves := self._moves(features, x, term, {})):
            return [f"{subject} varies with {name} ({p_value(p)}), but no one change is clear."]
        found, turns = [f"{subject} {moves}."], features[features["feature"].isin(TURNS)]
        for turn in turns.iloc[:, -4:].itertuples(index=False) if len(turns) <= 2 else ():
            low, place, high = self.names.places(x, turn.lower, turn.x, turn.upper)
            near = f"{name} = {place}{self.names.unit(x)}"
            found.append(f"It has a {turn.feature} near {near} (between {low} and {high}).")
        plain = self._scale == "response" and fit.core.smoother.family is None
        with suppress(InputError):  # the test needs a refit, and a saved Dask fit has no rows
            if plain and turns.empty and x in [own.column for own in fit.core.data.spec.xs]:
                bent = fit.test("linear", term=tested).p_value
                found += [f"A straight line would do as well ({p_value(bent)})."] * (bent >= size)
        return found

    @cached_property
    def _term_response(self) -> str:
        family, name = (
            self.fit.core.smoother.family,
            self.names.expression(self.fit.core.data.response_name),
        )
        return (
            f"the {family.link} of {self.response}"
            if family and family.link != "identity"
            else name
        )

    def _between(
        self, x: str, low: Any, high: Any, term: str | None, held: Mapping[str, Any]
    ) -> Any:
        if term is None:
            return self._change({x: high}, {x: low}, held)
        return self.fit.contrast({x: high}, {x: low}, {}, self.level, term=term).iloc[0]

    def _moves(
        self, features: pd.DataFrame, x: str, term: str | None, held: Mapping[str, Any]
    ) -> str:
        """Describe the largest rises and falls, in order of x."""
        rows = list(features.iloc[:, -4:].itertuples(index=False))
        ends, found = along(self.fit.core.data, x, 2), []
        if held:
            own = self.fit.core.data.used_columns
            ((by, (level,)),) = held.items()
            ends = own[x][own[by] == level].sort_values()[[0, -1]]
        edges = [ends[0], *(row.x for row in rows if row.feature in TURNS), ends[1]]
        # Between two turns, the stretches that go the same way are one change.
        legs = [
            list(own) for turn, own in groupby(rows, lambda row: row.feature in TURNS) if not turn
        ]
        at = one_curve(self.fit, x, pd.Index(edges), term) | dict(held)
        sizes = np.abs(
            np.diff(self.fit.predict(at, term=term, scale="response" if term else self._scale))
        )
        for i in np.sort(np.argsort(-sizes[: len(legs)])[: 2 * STRETCHES]).tolist():
            leg, whole = legs[i], (edges[i], edges[i + 1])
            sign = 1 if leg[0].feature == "rising" else -1
            spans = whole, (leg[0].lower, leg[-1].upper)
            changes = [(span, self._between(x, *span, term, held)) for span in spans]
            changes = [own for own in changes if _is_clear(own[1]) and sign * own[1]["lower"] > 0]
            if (
                len(changes) == 2
            ):  # the clear stretch says more, if it is short and holds the change
                short = (spans[1][1] - spans[1][0]) / (whole[1] - whole[0]) < SHORT
                holds = changes[1][1]["estimate"] / changes[0][1]["estimate"] > MOST
                changes = changes[1:] if short and holds else changes
            found += [(sign, *changes[0])] if changes else []
        largest = sorted(range(len(found)), key=lambda i: -abs(found[i][2]["estimate"]))
        parts: list[str] = []
        for sign, span, change in (found[i] for i in sorted(largest[:STRETCHES])):
            goes = "from" if parts else f"as {self.names.name(x)} goes from"
            verb = "rises" if sign > 0 else "falls"
            parts.append(f"{verb} by {self._amount(change, sign)} {goes} {self._span(x, *span)}")
        many = f"rises and falls in {len(legs):,} stretches. In the largest, it "
        return many * bool(parts and len(legs) > STRETCHES) + ", then ".join(parts)

    def _differences(self, smooth: Smooth) -> list[str]:
        fit, needs = self.fit, self.fit.core.needs(smooth.name)
        if not smooth.factors or len(smooth.reach) < 2:
            return []
        by, x, p = needs.by[0], needs.xs[0], fit.test("same", term=smooth.name).p_value
        if p >= 1 - self.level:
            return [
                f"{self.response} does not clearly differ by {self.names.name(by)} ({p_value(p)})."
            ]
        found = []
        compared = pairs(fit) if fit.core.needs().by == (by,) and not needs.surface else []
        for a, b in compared:
            band = fit.contrast(a, b, None, self.level, "simultaneous", wrt=x, scale=self._scale)
            band = band[~band["extrapolated"]].reset_index(drop=True)
            if not band["differs"].any():
                continue
            at = int((band["estimate"].abs() * band["differs"]).argmax())
            sign, places = np.sign(band["estimate"][at]), band[named(band, x)]
            stretches = runs((band["differs"] & (sign * band["estimate"] > 0)).to_numpy())
            first, last = stretches[0][0], stretches[-1][1]
            high, low = (self.names.level(by, side[by]) for side in (a, b)[:: int(sign)])
            where = f"while {self.names.name(x)} is {self._span(x, places[first], places[last])}"
            where = "in several stretches " * (len(stretches) > 1) + where
            if first == last:
                where = f"near {self.names.name(x)} = {self.names.places(x, places[at])[0]}"
            amount = self._amount(band.iloc[at], sign)
            words = f"It is higher for {high} than for {low} {where}, by up to {amount}."
            found.append((-abs(band["estimate"][at]), words))
        lead = f"{self.response} differs by {self.names.name(by)} ({p_value(p)})."
        if compared and not found:
            return [lead, f"That is clear over all, but at no one value of {self.names.name(x)}."]
        return [lead, *(words for _, words in sorted(found)[:LEVELS])]

    def _surface(self, surface: Surface, p: float) -> list[str]:
        columns, size = self.fit.core.needs(surface.name).surface, 1 - self.level
        first, *rest = map(self.names.name, columns)
        if not surface.basis.has_constant:
            verdict = (
                f"{'depends' if p < size else 'does not clearly depend'} on {' and '.join(rest)}"
            )
            return [f"The effect of {first} on {self.response} {verdict} ({p_value(p)})."]
        both = " and ".join([first, *rest])
        if p >= size:
            return [f"{UNRELATED} {self.response} and {both} ({p_value(p)})."]
        if surface.factors:
            return [f"{self.response} varies with {both} ({p_value(p)})."]
        # A surface may overshoot away from the readings, so its extremes are sought at them.
        data = self.fit.core.data
        heights = self.fit.core.smoother.predict(Query(data.frame, term=surface.name))
        top, bottom = (
            {name: data.used_columns[name][row] for name in columns}
            for row in (heights.argmax(), heights.argmin())
        )
        high, low = (
            " and ".join(
                f"{self.names.name(c)} = {self.names.places(c, v)[0]}{self.names.unit(c)}"
                for c, v in own.items()
            )
            for own in (top, bottom)
        )
        change = self._amount(self._change(top, bottom, {}))
        return [
            f"{self.response} is highest near {high}, and lowest near {low}.",
            f"The two differ by {change}.",
        ]

    def _coefficients(self, term: Parametric) -> list[str]:
        table, family = self.fit.coefficients, self.fit.core.smoother.family
        table = table[table["term"].isin(term.labels)]
        table = table.iloc[np.argsort(-np.abs(table["estimate"].to_numpy()))[:COEFFICIENTS]]
        link = "identity" if family is None else family.link
        logged = re.fullmatch(r"(np\.|numpy\.)?log\(\w+\)", self.fit.core.data.response_name)
        found = []
        for row in table.itertuples():
            cause = self._cause(term, str(row.term))
            if link in RATIOS or (logged and family is None):
                whose = self.response.replace("the probability", "the odds", link == "logit")
                ratio, low, high = np.exp([row.estimate, row.lower, row.upper])
                effect = (
                    f"multiplies {whose} by {with_interval(ratio, low, high, 0.95, ratio=True)}"
                )
            else:
                unit = self._unit if link == "identity" and self._scale == "response" else ""
                amount = with_interval(row.estimate, row.lower, row.upper, 0.95, unit)
                effect = f"changes {self._term_response} by {amount}"
            unclear = ", which is no clear effect" * bool(row.lower <= 0 <= row.upper)
            found.append(f"{cause} {effect}{unclear}.")
        return found

    def _cause(self, term: Parametric, label: str) -> str:
        """Say what one coefficient is the effect of."""
        if not term.factors and term.x is not None:
            column = term.x.column
            dated = column is not None and self.fit.core.data.columns[column].dtype.kind in "Mm"
            step = "one day" if dated else f"1{self.names.unit(column)}"
            return f"A rise of {step} in {self.names.expression(str(term.x))}"
        level = re.fullmatch(r".*\[T\.(.*)\]", label)
        if level and len(term.factors) == 1 and term.x is None:
            name, (factor,) = self.names.expression(term.factors[0].name), term.factors
            baseline = factor.levels[int(np.abs(term.contrasts).sum(axis=1).argmin())]
            return f"Going from {name} {baseline} to {level[1]}"
        return f"The term {self.names.relabelled(label, units=False)}"
