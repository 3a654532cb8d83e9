"""Time every method and option, widely. Peak memory is read from Linux's /proc.

    python benchmarks/sweep.py members|interfaces|growth [--rows N ...] [--only TEXT] [--skip TEXT]

``members`` uses each fit in every way, and lists what is slow. ``interfaces`` gets one band
through arrays, a formula and the command line. ``growth`` multiplies the rows, groups and k by 10.
"""

import argparse
import ctypes
import os
import re
import signal
import subprocess
import sys
import time
import traceback
import warnings
from functools import partial
from itertools import product
from pathlib import Path

from harness import seconds, timed
from workloads import CURVES, FOLDER, FORMULAS, RESPONSES, TERMS, members, table, with_weights, x_of

import bayesmooth as bsm
from bayesmooth.baselines import BASELINES

WARMED = ("band", "summary", "linear")  # the members that load compiled code


def resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def measure(work, patience):
    """Give the result, the seconds, and the megabytes by which the process grew at its peak."""

    def stop(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, stop)
    ctypes.CDLL(None).malloc_trim(0)  # else memory freed earlier would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")
    before, start = resident("VmRSS"), time.perf_counter()
    signal.alarm(patience)
    try:
        result = work()
    except (bsm.InputError, TimeoutError) as error:
        result = error
    except Exception as error:  # a fault in the library, which the sweep is there to find
        result = error
        print("".join(traceback.format_exception(error)[-3:]), file=sys.stderr)
    signal.alarm(0)
    return result, time.perf_counter() - start, resident("VmHWM") - before


def models(data, only):
    """Each model's name, its x, and its fit by arrays, by formula and by command line."""
    found = []
    for method, options in CURVES:
        x, named = x_of(options), with_weights(options, "w")
        words = ["--x", x, "--y", "y", "--method", method]
        arrays = partial(bsm.smooth, data[x], data.y, method, **with_weights(options, data.w))
        formula = partial(bsm.fit, f"y ~ s({x})", data, method=method, **named)
        name = " ".join([method, *(f"{option}={value}" for option, value in options.items())])
        words += [f"--set={option}={value}" for option, value in named.items()]
        found.append((name, x, arrays, None if method in BASELINES else formula, words))
    for text in FORMULAS:
        formula = partial(bsm.fit, text, data, weights="w")
        found.append((text, "day", None, formula, [text, "--set=weights=w"]))
    for (response, options), terms in product(RESPONSES.items(), TERMS):
        text = f"{response} ~ {terms}"
        words = [text, *(f"--set={option}={value}" for option, value in options.items())]
        found.append((text, "day", None, partial(bsm.fit, text, data, **options), words))
    return [model for model in found if re.search(only, model[0])]


def error(fit, data):
    """The population curve's root mean square error: a fast wrong answer is no answer."""
    if not isinstance(fit, bsm.Fit):
        return repr(fit)
    rows = data[:5000].drop(columns=["subject", "clinic"])
    return f"{((fit.predict(rows, scale='link') - rows.truth) ** 2).mean() ** 0.5:.3f}"


def time_members(asked):
    print("| Rows | Model | Fit | Error | Members | Refused | The slow ones |")
    print("|---|---|---|---|---|---|---|")
    for shown, n in [(False, 100), *((True, n) for n in asked.rows)]:  # the first pass compiles
        for name, x, arrays, formula, _ in models(data := table(n), asked.only):
            fit, took, memory = measure(arrays or formula, asked.patience)
            first, slow, total, refused = f"{seconds(took)}, {memory:.0f} MB", [], 0.0, 0
            for member, use in members(x).items() if isinstance(fit, bsm.Fit) else ():
                if re.search(asked.skip, member) or not (shown or member.startswith(WARMED)):
                    continue
                result, took, memory = measure(partial(use, fit), asked.patience)
                total, refused = total + took, refused + isinstance(result, bsm.InputError)
                if took > asked.slow * max(1, n / 250_000) or memory > max(200, n / 2000):
                    over = "over " * isinstance(result, TimeoutError)
                    slow.append(f"{member} {over}{seconds(took)}, {memory:.0f} MB")
                del result
            if shown:
                cells = (
                    f"{n:,}",
                    name,
                    first,
                    error(fit, data),
                    seconds(total),
                    str(refused),
                    "; ".join(slow),
                )
                print("| " + " | ".join(cells) + " |", flush=True)


def command(words):
    """Give the seconds and the peak megabytes of one run of the command line."""
    start = time.perf_counter()
    run = [sys.executable, "-m", "bayesmooth", "fit", FOLDER / "data.csv", *words]
    child = subprocess.Popen([*run, "--band", FOLDER / "band.csv"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert not status, words
    return time.perf_counter() - start, usage.ru_maxrss / 1e3


def time_interfaces(asked):
    print("| Rows | Model | Arrays | Formula | Peak | Command line | Its peak |")
    print("|---|---|---|---|---|---|---|")
    for _, _, *calls, _ in models(table(100), asked.only):  # this compiles
        [call().band() for call in calls if call]
    for n in asked.rows:
        data = table(n)
        for name, _, *calls, words in models(data, asked.only):
            used = [column for column in data if re.search(rf"\b{column}\b", " ".join(words))]
            data[used].to_csv(FOLDER / "data.csv", index=False)
            runs = [c and measure(lambda c=c: c().band(), asked.patience) for c in calls]
            cells = [seconds(run[1]) if run else "" for run in runs]
            cells.append(f"{max(run[2] for run in runs if run):.0f} MB")
            took, memory = command(words)
            cells = f"{n:,}", name, *cells, seconds(took), f"{memory:.0f} MB"
            print("| " + " | ".join(cells) + " |", flush=True)


def time_growth(asked):
    def row(what, name, small, large):
        before, after = (timed(lambda c=c: c().band(), budget=0.5) for c in (small, large))
        print(f"| {what} | {name} | {seconds(before)} | {seconds(after)} | {after / before:.1f} |")

    print("| Ten times | Model | Before | After | Ratio |\n|---|---|---|---|---|")
    for small, large in zip(*(models(table(n), asked.only) for n in (10**4, 10**5)), strict=True):
        row("the rows, from 10,000", small[0], small[2] or small[3], large[2] or large[3])
    for text in FORMULAS[1:]:
        fits = (partial(bsm.fit, text, table(10**5, subjects)) for subjects in (500, 5000))
        row("the groups, from 500", text, *fits)
    data = table(10**4)
    for text in ("s(instant, k={})", "s(instant, k={}) + s(z)", "s(instant, k={}) + re(subject)"):
        row(
            "k, from 50",
            text,
            *(partial(bsm.fit, f"y ~ {text.format(k)}", data) for k in (50, 500)),
        )
    for text in ("y ~ s(day) + subject", "y ~ s(day, by=subject, k=10)"):
        row(
            "the levels, from 10",
            text,
            *(partial(bsm.fit, text, table(10**4, m)) for m in (10, 100)),
        )


if __name__ == "__main__":
    jobs = {"members": time_members, "interfaces": time_interfaces, "growth": time_growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument(
        "--rows", nargs="+", type=lambda n: int(float(n)), default=[100, 10**4, 10**6]
    )
    parser.add_argument("--only", default="", help="a pattern that the models must match")
    parser.add_argument("--skip", default="^$", help="a pattern of members to leave out")
    parser.add_argument("--slow", type=float, default=0.5, help="seconds, up to 250,000 rows")
    parser.add_argument("--patience", type=int, default=120, help="seconds for one call")
    warnings.simplefilter("ignore", UserWarning)  # short chains
    asked = parser.parse_args()
    jobs[asked.job](asked)
