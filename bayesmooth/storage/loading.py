"""Read a saved fit, and rebuild its solver's workspace at the estimates that it holds.

The compiled loops do not check their indices, so every size is checked here first.
"""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

import numpy as np

from bayesmooth.baselines.engine import Engine, Sample
from bayesmooth.baselines.grid import Grid, GridFit
from bayesmooth.baselines.local_fit import LocalFit
from bayesmooth.baselines.local_loops import KERNELS
from bayesmooth.baselines.react import Taper
from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.natural import States
from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.exact import fit_exact
from bayesmooth.inference.hierarchy import Hierarchy
from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.noise.curve import NoiseCurve, clipped
from bayesmooth.inference.noise.further import Further
from bayesmooth.inference.noise.sites import less_offset
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.observations import Observations, Summed
from bayesmooth.inference.sampled import SampledSolution
from bayesmooth.inference.series import series_of
from bayesmooth.inference.solution import Solution
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.tables import read_columns
from bayesmooth.likelihoods import ERRORS, FAMILIES
from bayesmooth.model.dataset import Dataset, SummedData, read_dataset
from bayesmooth.model.frame import Frame
from bayesmooth.model.model import Model
from bayesmooth.model.surface import Surface
from bayesmooth.numerics.threads import one_thread
from bayesmooth.solvers.nested import Tree
from bayesmooth.solvers.products import Reduced
from bayesmooth.storage import version1
from bayesmooth.storage.codec import decode
from bayesmooth.storage.saving import FORMAT, MANIFEST, VERSION

type Parts = tuple[Solution, Noise] | Engine

MAX_BYTES = 16 * 2**30
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, MemoryError, OSError)
NONSENSE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    SyntaxError,
    AssertionError,
)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[tuple[Dataset, Parts]]:
    """Give a fit's data and what was fitted. An error in here is put down to the file."""
    with open(os.path.expanduser(path), "rb") as file, one_thread():
        try:
            with zipfile.ZipFile(file) as archive:
                document = json.loads(archive.read(MANIFEST))
                size = sum(member.file_size for member in archive.filelist)
                if document["format"] != FORMAT or size > MAX_BYTES:
                    raise ValueError("it is another kind of archive")

                @cache
                def array(number: int) -> Any:
                    content = io.BytesIO(archive.read(f"arrays/{number}.npy"))
                    return np.lib.format.read_array(content, allow_pickle=False)

                if (version := document["version"]) <= VERSION:
                    yield _restored(
                        version1.read(document, array) if version == 1 else document, array
                    )
                    return
        except (*DAMAGE, *NONSENSE) as error:
            raise InputError(f"{path} is damaged, or is not a saved fit: {error}") from None
    raise InputError(
        f"{path} is in format version {version}, and this bayesmooth reads up to {VERSION}: "
        "upgrade it."
    )


def _restored(document: dict[str, Any], array: Callable[[int], Any]) -> tuple[Dataset, Parts]:
    tags: dict[str, Callable[[Any], Any]] = {"array": array}
    data = _dataset(decode(document.pop("model"), tags), **decode(document.pop("data"), tags))
    tags |= {
        "factor": data.schema.factors.__getitem__,
        "grouping": data.schema.groupings.__getitem__,
    }
    saved = decode(document, tags)
    if "fit" not in saved:
        sample = Sample.of(data.frame.numbers(data.spec.smooths[0].x), data.y, data.weights)
        return data, _local(sample, **saved["local"]) if "local" in saved else _grid(
            sample, **saved["grid"]
        )
    solution = _solution(data, data.frame, saved["fit"])
    noise = _noise(data, solution.estimate.observations, saved["noise"])
    for name, own in (("the doubt about the groups", noise.doubt), ("the release", noise.release)):
        _shaped(name, own, solution.estimate.model.starts[-1])
    return data, (
        _sampled(solution, noise, saved["draws"]) if "draws" in saved else solution,
        noise,
    )


def _shaped(what: str, array: Any, *shape: int | None) -> None:
    """Require an array of floats, if there is one at all. None stands for any length."""
    if array is None:
        return
    pairs = zip(array.shape, shape, strict=False)
    if (
        array.dtype != float
        or array.ndim != len(shape)
        or any(n not in (None, m) for m, n in pairs)
    ):
        raise ValueError(f"the size of {what} is {array.shape}, which does not match the rest")


def _dataset(
    spec: Any, columns: Any, used: Any, weights: Any, dropped: int, **summed: int
) -> Dataset:
    spread = np.zeros(len(used))
    spread[used] = 1.0 if weights is None else weights
    data = read_dataset(spec, read_columns(dict(columns)), spread)
    _shaped("the weights", weights, data.n)
    if not np.array_equal(data.used, used):
        raise ValueError("some of the rows that it used are incomplete")
    data = replace(data, weights=weights, n_dropped=dropped)
    return SummedData.of(data, **summed) if summed else data


def _solution(data: Dataset, frame: Frame, saved: dict[str, Any]) -> Solution:
    model = Model(
        data.schema, *(tuple(saved[kind]) for kind in ("parametric", "smooths", "groups"))
    )
    _check_terms(model)
    lam, factors, sums = saved["lam"], saved["factors"], saved.get("sums")
    _shaped("the response", saved["response"], frame.n)
    _shaped("the weights", saved["weights"], frame.n)
    _shaped("the coefficients", saved["coefficients"], model.starts[-1])
    _shaped("lam", lam, len(model.penalties))
    for term, factor in zip(model.random, factors, strict=True):
        _shaped(f"the covariance of {term.name}", factor, term.cell_size, term.cell_size)

    y = data.y if saved["response"] is None else saved["response"]
    apart = bool(saved.get("apart"))
    series = None if saved["rho"] is None else series_of(data, model, apart=apart)
    if series is not None and (nugget := saved.get("nugget")) is not None:
        series = replace(series, nugget=max(float(nugget), 0.0))
    given = frame, y, saved["weights"], saved["known"], series, saved["rho"] or 0.0
    rows = Observations(*given) if sums is None else Summed(*given, **saved["totals"])
    solution: Solution
    if model.smooths and isinstance(functions := model.smooths[0].functions, States):
        x = Covariate("x", frame.numbers(data.spec.smooths[0].x.frozen(frame.values)), Numbers())
        _shaped("the knots", functions.intervals.breaks, len(x.distinct))
        solution = fit_exact(model, rows, x, lam[0])
    else:
        marginal = Marginal.of(model, rows, sums and _sums(model, frame, sums))
        lam = np.minimum(lam, marginal.coordinates.infinite)
        solution = BasisSolution(marginal.given(factors, lam), saved["search"])
    if (coefficients := saved["coefficients"]) is not None:
        # They stand, whatever this machine's rounding makes of them.
        vars(solution)["estimate"] = replace(solution.estimate, coefficients=coefficients)
    return solution


def _sums(model: Model, frame: Frame, sums: list[Any]) -> Reduced | Tree:
    if not model.random:
        _shaped("the sums", sums[0], len(sums[1]), model.size)
        return Reduced.from_root(sums[0], sums[1], sums[2], model.cells)
    levels = Hierarchy.of(model, frame).levels
    for i, (level, block) in enumerate(zip(levels, sums, strict=True)):
        _shaped("the sums", block, level.groups, level.width, sum(v.width for v in levels[i:]))
    return Tree(levels, tuple(sums))


def _check_terms(model: Model) -> None:
    for term in model.terms:
        cells = prod(len(factor.levels) for factor in term.factors)
        _shaped(f"the reach of {term.name}", term.reach, cells, 2)
    for fixed in model.parametric:
        _shaped(
            f"the contrasts of {fixed.name}", fixed.contrasts, len(fixed.reach), len(fixed.labels)
        )
    for smooth in model.smooths:
        none = np.zeros((len(smooth.margins), 0) if isinstance(smooth, Surface) else 0)
        basis, size = smooth.basis, smooth.functions.rows(none).size
        if isinstance(smooth, Surface):
            own, cells = smooth.balance, len(smooth.reach)
            _shaped(f"the penalty of {smooth.name}", own.roughness, None, basis.wiggle.shape[1])
            for ends in (smooth.support.low, smooth.support.high, smooth.support.periods):
                _shaped(f"the ranges of {smooth.name}", ends, len(smooth.margins))
            _shaped(f"the balance of {smooth.name}", smooth.balances, cells, len(own.textbook))
        for matrix in (basis.null, basis.wiggle, basis.shown):
            _shaped(f"the basis of {smooth.name}", matrix, size, None)
        if basis.has_constant and not basis.null.size:
            raise ValueError(f"the basis of {smooth.name} lacks the constant")
        _shaped(f"the means of {smooth.name}", smooth.means, len(smooth.reach), size)
        _shaped(f"the forms of {smooth.name}", smooth.candidates, None, 7)
        if (
            smooth.candidates is not None
            and smooth.forms.plain.wiggle.shape[1] + basis.null.shape[1] != size
        ):
            raise ValueError(f"the basis of {smooth.name} lacks some of its wiggles")
        for profile in smooth.profiles:
            for matrix in (profile.log[:, None], profile.walk):
                _shaped(f"the profile of {smooth.name}", matrix, basis.wiggle.shape[1], None)
    for groups in model.random:
        width = 1 if groups.mapped is None else groups.mapped.matrix.shape[1]
        _shaped(f"the effects of {groups.name}", groups.reported, width, width)
        if groups.mapped is not None:
            size = groups.mapped.functions.rows(np.zeros(0)).size
            _shaped(f"the basis of {groups.name}", groups.mapped.matrix, size, None)


def _noise(data: Dataset, working: Observations, saved: dict[str, Any]) -> Noise:
    _shaped("the weights", saved["weights"], data.frame.n)
    own = {"y": data.y, "weights": data.weights, "known": data.spec.noise.known}
    given, curve = replace(working, **own | saved.get("totals", {})), None
    if "fit" in saved:
        found = _solution(data, clipped(saved["fit"]["smooths"], data.frame), saved["fit"]).dense()
        curve = NoiseCurve(found.marginal.model, data.frame, found, saved.get("level", 0.0))
        curve = curve if "level" in saved else curve.levelled(given)
    parameters = saved.get("likelihood", {"family": "gaussian"})
    likelihood = ERRORS[parameters.pop("family")](**parameters)
    asked = None if saved.get("asked") is None else tuple(map(str, saved["asked"]))
    noise = Noise(given, likelihood, curve, saved["weights"], saved["converged"], asked)
    if "family" not in saved:
        return replace(noise, observations=less_offset(given)) if data.spec.per_row else noise
    family = FAMILIES[saved["family"].pop("name")](**saved["family"])
    if family.link not in family.links or not len(family.values) == len(family.errors):
        raise ValueError("its family is incomplete")
    further = Further(
        tuple(_solution(data, data.frame, f).dense() for f in saved.get("further", ()))
    )
    if len(further.solutions) != len(family.curves):
        raise ValueError("its family lacks a curve")
    noise = replace(noise, observations=further.carried(given), further=further)
    rest: Any = {name: saved[name] for name in ("firth", "doubt", "inflation")}
    return replace(noise, family=family, release=saved.get("release"), **rest)


def _sampled(base: Solution, noise: Noise, draws: dict[str, Any]) -> SampledSolution:
    model, count = base.estimate.model, len(draws["sigma"])
    curves, sizes = len(model.penalties), [term.cell_size for term in model.random]
    _shaped("the draws", draws["coefficients"], count, model.starts[-1])
    _shaped("the draws of lam", draws["lam"], count, curves)
    _shaped("the draws of edf", draws["edf"], count, curves + len(sizes))
    for factors, size in zip(draws["factors"], sizes, strict=True):
        _shaped("the draws of a covariance", factors, count, size, size)
    _shaped("the draws of the prior", draws.get("prior"), None, None)
    for name, values in (draws["extra"] | draws["statistics"]).items():
        columns = [noise.curve.model.size] if noise.curve and name == "noise" else []
        columns = [len(noise.family.free)] if noise.family and name == "dispersions" else columns
        _shaped(f"the draws of {name}", values.astype(float), count, *columns)
    return SampledSolution(base.dense(), **draws)


def _local(sample: Sample, window: Any, weights: Any, **rest: Any) -> LocalFit:
    _shaped("the weights", weights, len(sample.x))
    _shaped("the window's factor", window.factor, 2, None)
    if not (0 <= window.neighbours <= len(sample.x) and 0 <= window.kernel < len(KERNELS)):
        raise ValueError("its window does not suit its rows")
    return LocalFit(sample, window, weights[sample.order], **rest)


def _grid(sample: Sample, ranked: bool, **rest: Any) -> GridFit:
    grid, found = Grid(sample, ranked), rest["filter"]
    if isinstance(found, Taper):
        size = found.size
        for values in (found.variance, found.gains):
            _shaped("the gains", values, size // 2 + 1 if found.fourier else size)
    else:
        size, pyramid = found.pyramid.size, found.pyramid
        _shaped("the wavelet coefficients", found.z, pyramid.shifts, pyramid.padded)
        _shaped("their standard errors", found.sd, pyramid.padded)
        _shaped("the thresholds", found.limits, pyramid.level)
        if pyramid.padded % 2**pyramid.level or pyramid.padded < size:
            raise ValueError("its wavelets do not suit their length")
    _shaped("the grid", grid.nodes, size)
    return GridFit(grid, **rest)
