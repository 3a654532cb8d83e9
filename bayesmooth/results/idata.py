"""Present a sampled fit: its ArviZ data, and how well the sampler did."""

from typing import Any

import numpy as np

from bayesmooth.posterior.components import dispersions, parameters
from bayesmooth.posterior.penalised import Penalised
from bayesmooth.posterior.tables import parametric_rows
lazy from bayesmooth.sampling.export import export


def inference_data(fit: Penalised, response: str) -> Any:
    """Name the draws for ArviZ."""
    solution, model = fit.sampled, fit.model
    assert solution is not None
    variables: dict[str, Any] = {"sigma": (solution.sigma,), "edf": (solution.total_edf,)}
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
    variables["theta"] = (solution.coefficients, "coefficient", model.labels())
    return export(solution, fit.errors, variables, response)
