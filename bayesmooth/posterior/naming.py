"""From the name of a term to its curves, and to the columns that it depends on."""

from bayesmooth.inputs.errors import InputError, unknown
from bayesmooth.model.groups import Random
from bayesmooth.model.model import Model, Penalty
from bayesmooth.model.term import Smooth, Term
from bayesmooth.posterior.query import Needs


def select(model: Model, name: str | None) -> tuple[list[Term], Penalty | None]:
    """Find the terms that a name stands for, and the one curve if it names one."""
    terms = model.terms
    if name is None:
        return list(terms), None
    wanted = "".join(str(name).split())
    for penalty in model.penalties:
        if "".join(penalty.name.split()) == wanted:
            return [penalty.smooth], penalty
    found = [term for term in terms if "".join(term.name.split()) == wanted]
    found = found or [
        term
        for term in model.smooths
        if term.name.replace(" ", "").partition(",by=")[0] + ")" == wanted
        or (f"s({term.x})" == wanted and not term.margins[1:])
    ]
    if levels := [t for t in model.random if "".join(t.stated.split()) == wanted]:
        return [*levels], None
    if len({term.name for term in found}) != 1:
        names = [*(term.name for term in terms), *(p.name for p in model.penalties)]
        raise unknown("term", name, dict.fromkeys(names))
    return found, None


def curve_index(model: Model, name: str | None) -> int:
    """Find one curve by name; with no name, the first."""
    if not model.penalties:
        raise InputError("The model has no smooth term, so it has no λ and no basis.")
    terms, penalty = select(model, name)
    own = [j for j, p in enumerate(model.penalties) if any(p.smooth is t for t in terms)]
    if not own:
        raise unknown("smooth term", name, [p.name for p in model.penalties])
    return own[0 if penalty is None else penalty.cell]


def needs(model: Model, term: str | None) -> Needs:
    """The columns that the whole curve, or one term, depends on."""
    terms, penalty = select(model, term)
    smooths = [t for t in terms if isinstance(t, Smooth)]
    axes = model.schema.axes
    curves = [*smooths, *(t for t in terms if isinstance(t, Random) and t.is_curve)]
    xs = [c for t in curves or terms for x in t.margins for c in x.columns if axes[c] is not None]
    splitting = [t for t in smooths if any(xs[0] in x.columns for x in t.margins)] or terms
    by = [c for t in splitting for f in t.factors for c in f.expression.columns if c not in xs]
    held = []
    if penalty is not None and penalty.smooth.factors:
        (factor,) = penalty.smooth.factors
        if factor.expression.column is not None:
            held.append((factor.expression.column, factor.levels[[penalty.cell]]))
    columns = [c for t in [*smooths, *terms] for c in t.columns]
    periods = [s.basis.period for s in smooths if s.x and s.x.column == xs[0] and s.basis.period]
    repeats = len(periods) == 1 == sum(bool(t.columns) for t in terms if t.x)
    period = min(periods, default=None)
    paths = tuple(dict.fromkeys(t.path for t in terms if isinstance(t, Random)))
    spans = [[c for x in s.margins for c in x.columns if c in xs] for s in smooths if s.margins[1:]]
    surface = _once(next((own for own in spans if xs[0] in own), []))
    parts = _once(columns), _once(xs), _once(by), tuple(held), period, repeats, paths
    return Needs(*parts, bool(smooths), surface if surface[1:] else ())


def _once(names: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
