"""Put into plain words how a fit was made, and what its band means."""

from importlib.metadata import version
from typing import Any

from bayesmooth.baselines import BASELINES
from bayesmooth.bases import BASES, SURFACES
from bayesmooth.inputs.wording import number
from bayesmooth.posterior.fitted import Fitted

NOISE = {
    ("family", "t"): "followed Student's t distribution",
    ("family", "laplace"): "followed Laplace's distribution",
    ("correlation", "ar1"): "were first-order autoregressive",
    ("correlation", "ar1+nugget"): "were partly first-order autoregressive and partly independent",
    ("noise", "varying"): "had a standard deviation that varied smoothly",
}


def meaning(fit: Fitted, kind: str, level: float) -> str:
    """Say what the band in the figure promises."""
    share = f"{100 * level:g}%"
    words = {
        "pointwise": f"At any one point, the band holds the true curve with {share} probability. "
        "The curve may well leave it somewhere, and single readings scatter far more widely.",
        "simultaneous": f"With {share} probability the whole true curve lies inside the band, "
        "everywhere at once. Single readings scatter more widely.",
        "centiles": "Each line has the percentage of readings below it that is written beside it. "
        f"At any one point, its band holds the true centile with {share} probability.",
        "prediction": f"A new reading falls inside the band with {share} probability.",
    }[kind]
    if fit.core.smoother.interval != "credible":
        words += (
            " That is its nominal level: this confidence band leaves out the bias of smoothing "
            "and the choice of how much to smooth, so it holds less often."
        )
    if kind == "centiles":
        return words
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
    for smooth in fit.core.data.spec.smooths:
        if smooth.options.get("shape"):
            shapes = " and ".join(smooth.read_options().shapes)
            parts.append(f"The curve {smooth.name} was constrained to be {shapes}.")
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
