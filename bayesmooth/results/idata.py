"""Present a sampled fit as ArviZ data."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmooth.model.dataset import Dataset
from bayesmooth.posterior.components import dispersions, parameters
from bayesmooth.posterior.penalised import Penalised
from bayesmooth.posterior.tables import parametric_rows
lazy from bayesmooth.sampling.export import export
lazy from bayesmooth.sampling.prior_draws import prior_solution


def inference_data(fit: Penalised, data: Dataset) -> Any:
    """Name the draws of the posterior, and of its prior, for ArviZ."""
    solution = fit.sampled
    assert solution is not None
    groups = {"posterior": (solution, {"edf": (solution.total_edf,)} | _named(fit))}
    if solution.prior is not None:
        rng, given = np.random.default_rng(0), dict.fromkeys(solution.given)
        prior = prior_solution(solution.base, fit.errors, solution.prior, rng, given)
        groups["prior"] = prior, _named(replace(fit, solution=prior))
    columns = {
        name: own.tz_localize(None) if hasattr(own, "tz") else own
        for name, own in data.used_columns.items()
    }
    return export(groups, fit.errors, data.response_name, np.flatnonzero(data.used), columns)


def _named(fit: Penalised) -> dict[str, Any]:
    solution = fit.sampled
    assert solution is not None
    model, variables = solution.base.estimate.model, dict[str, Any](sigma=(solution.sigma,))
    variables |= {name: (draws,) for name, draws in solution.extra.items() if draws.ndim == 1}
    if fit.family is not None:  # theta is the name of the coefficients here
        del variables["sigma"]
        for name, (_, draws) in dispersions(fit).items():
            variables["negbin_theta" if name == "theta" else name] = (draws,)
    curves = [penalty.name for penalty in model.penalties]
    if curves:
        lam = solution.lam * fit.lam_scale
        variables["lam"] = (lam, "curve", curves) if curves[1:] else (lam[:, 0],)
    found: dict[str, dict[str, Any]] = {}
    for term, factors in zip(model.random, solution.factors, strict=True):
        for name, draws in parameters(term, factors).items():
            found.setdefault(name, {})[term.name] = draws
    for name, terms in found.items():
        variables[name] = (np.column_stack(list(terms.values())), f"{name}_term", list(terms))
    labels, rows = parametric_rows(fit)
    if labels:
        variables["beta"] = ((rows @ solution.coefficients.T).T, "term", labels)
    return variables | {"theta": (solution.coefficients, "coefficient", model.labels())}
