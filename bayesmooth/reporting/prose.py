"""Put a fit into plain words."""

from importlib.metadata import version
from typing import Any

import pandas as pd

from bayesmooth.baselines import BASELINES
from bayesmooth.bases import BASES, SURFACES
from bayesmooth.diagnostics.differences import differences, stretch
from bayesmooth.diagnostics.slices import one_curve
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.wording import brief, number
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.posterior.grids import along

MOST = 8  # features, or curves, that are spelt out
NOISE = {
    ("family", "t"): "followed Student's t distribution",
    ("family", "laplace"): "followed Laplace's distribution",
    ("correlation", "ar1"): "were first-order autoregressive",
    ("noise", "varying"): "had a standard deviation that varied smoothly",
}


def findings(fit: Fitted, level: float) -> list[str]:
    """Say whether there is a relationship, where it rises and falls, and where groups differ."""
    needs, y, found = fit.core.needs(), fit.core.data.response_name, []
    if needs.curved:
        for x, term in _subjects(fit):
            found.append(_relationship(fit, y, x, term, 1 - level))
            found += _shape(fit.features(level, term=term, wrt=x), x)
            found += _overall(fit, x, term, level)
    else:
        for row in fit.coefficients.query("term != 'Intercept'")[:MOST].itertuples():
            found.append(
                f"The coefficient of {row.term} is {number(row.estimate)} (95% interval "
                f"{number(row.lower)} to {number(row.upper)}; {_p(row.p_value)})."
            )
    found += [
        f"{pair.replace(' − ', ' against ')}: {words}."
        for pair, words in differences(fit, level).itertuples(index=False)
    ]
    if not fit.check()["ok"].all():
        found.append("A check failed, so treat these findings with care: see Checks below.")
    return found or [f"The mean of {y} is {number(float(fit.predict({})[0]))}."]


def _subjects(fit: Fitted) -> list[tuple[str, str | None]]:
    """Each x to speak of, with its term where the model has several."""
    if fit.core.smoother.interval != "credible":
        return [(fit.core.needs().xs[0], None)]
    smooths = fit.core.smoother.reference().model.smooths
    names = [(fit.core.needs(smooth.name).xs[0], smooth.name) for smooth in smooths[:MOST]]
    return [(names[0][0], None)] if len(smooths) == 1 else [*names]


def _relationship(fit: Fitted, y: str, x: str, term: str | None, size: float) -> str:
    p = fit.test(term=term).p_value
    about = x if term in (None, f"s({x})") else f"{x} through {term}"
    if p >= size:
        return f"The data show no clear relationship between {y} and {about} ({_p(p)})."
    try:
        bent = fit.test("linear", term=term).p_value
    except InputError:  # it needs a refit, and a Dask fit has no rows
        return f"{y} is related to {about} ({_p(p)})."
    shape = "is not a straight line" if bent < size else "could be a straight line"
    return f"{y} is related to {about} ({_p(p)}), and the relationship {shape} ({_p(bent)})."


def _overall(fit: Fitted, x: str, term: str | None, level: float) -> list[str]:
    """A slow change can be clear from end to end, though the slope is nowhere clear."""
    needs = fit.core.needs(term)
    if needs.by or needs.period:
        return []
    first, last = ({x: end} for end in along(fit.core.data, x, 2))
    others = {name: value for name, value in one_curve(fit, x, None, term).items() if name != x}
    family = fit.core.smoother.family
    scale = f" on the {family.link} scale" if term and family and family.link != "identity" else ""
    change = fit.contrast(last, first, others, level, term=term).iloc[0]
    return [
        f"From {x} = {brief(first[x])} to {brief(last[x])} the curve changes{scale} by "
        f"{number(change['estimate'])} ({100 * level:g}% interval {number(change['lower'])} to "
        f"{number(change['upper'])})."
    ]


def _shape(features: pd.DataFrame, x: str) -> list[str]:
    by, sentences = list(features.columns[:-4]), []
    for key, own in features.groupby(by, sort=False, observed=True) if by else [((), features)]:
        parts = [
            f"clearly {'rises' if kind == 'rising' else 'falls'} {stretch(x, low, high)}"
            if kind in ("rising", "falling")
            else f"has a {kind} near {brief(at)} (between {brief(low)} and {brief(high)})"
            for kind, at, low, high in own.iloc[:MOST, -4:].itertuples(index=False)
        ]
        more = f"; and has {len(own) - MOST} more features" if len(own) > MOST else ""
        whose = f"For {', '.join(map(str, key))}, the curve" if by else "The curve"
        sentences += [f"{whose} {'; '.join(parts)}{more}."] if parts else []
    return sentences[:MOST]


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"


def meaning(fit: Fitted, kind: str, level: float) -> str:
    """Say what the band in the figure promises."""
    share = f"{100 * level:g}%"
    words = {
        "pointwise": f"At any one point, the band holds the true curve with {share} probability. "
        "The curve may well leave it somewhere, and single readings scatter far more widely.",
        "simultaneous": f"With {share} probability the whole true curve lies inside the band, "
        "everywhere at once. Single readings scatter more widely.",
        "prediction": f"A new reading falls inside the band with {share} probability.",
    }[kind]
    if fit.core.smoother.interval != "credible":
        words += (
            " That is its nominal level: this confidence band leaves out the bias of smoothing "
            "and the choice of how much to smooth, so it holds less often."
        )
    if fit.core.needs().paths and fit.core.smoother.family:
        words += " It is for a typical group, which is not the average over the groups."
    elif fit.core.needs().paths:
        words += " It is for the population, and allows for the variation between groups."
    return words


def rows(fit: Fitted) -> str:
    """Say which rows were used."""
    words = f"{fit.n:,} rows were used. "
    if not fit.n_dropped:
        words += "None had a missing value."
    else:
        words += f"{fit.n_dropped:,} more had a missing value, and were left out."
    return words + (
        f" {fit.core.data.n_weightless:,} had zero weight." if fit.core.data.n_weightless else ""
    )


def methods(fit: Fitted, kind: str, level: float) -> str:
    """Write a paragraph for a paper."""
    chosen, facts = fit.smoothing, fit.core.smoother.describe()
    known: dict[str, Any] = {**BASES, **BASELINES, **SURFACES}
    known |= dict.fromkeys(("te", "ti"), known["tensor"])
    used = " and ".join(known[n].description for n in fit.method.split(" + ") if n in known)
    parts = [
        f"We fitted the model {fit.formula} to {fit.n:,} observations{used and ', using '}{used}."
    ]
    if fit.core.smoother.interval != "credible":
        settings = ", ".join(f"{name} = {number(value)}" for name, value in chosen.items())
        parts.append(f"Its settings were {settings}.")
    elif "Sampler" in facts:
        parts.append(f"We sampled the {facts['Smoothing']} with PyMC ({facts['Sampler']}).")
    elif "Smoothing" in facts:
        how = facts["Smoothing"].removeprefix("lam ").replace("by", "chosen by")
        parts.append(
            f"The smoothing parameter was {how}"
            f"{', and varied along the curve' * ('adaptive' in chosen)}."
        )
    if asked := facts.get("The data asked for"):
        parts.append(f"The model was chosen by its evidence, and the data asked for {asked}.")
    if "Groups" in facts:
        parts.append(f"Groups ({facts['Groups']}) had random effects.")
    if (family := fit.core.smoother.family) is not None:
        censored = ", some of them censored" * ("censored" in dict(fit.core.data.spec.per_row))
        parts.append(
            f"The readings were {family.description}{censored}, with the {family.link} link."
        )
    elif noise := [words for (name, value), words in NOISE.items() if chosen.get(name) == value]:
        parts.append(f"The errors {' and '.join(noise)}.")
    parts.append(f"The fit had {fit.edf:.1f} effective degrees of freedom.")
    words = kind if kind == "prediction" else f"{kind} {fit.core.smoother.interval}"
    owned = "Sampler" in facts or facts.get("Smoothing") == "lam by REML"
    parts.append(
        f"We report {100 * level:g}% {words} bands"
        f"{', which include the uncertainty about the smoothing' * owned}."
    )
    return " ".join([*parts, f"The analysis used bayesmooth {version('bayesmooth')}."])
