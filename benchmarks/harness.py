"""Timing, and running the peers in processes of their own."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
RSCRIPT = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
PEER_PYTHON = os.environ.get("PEER_PYTHON", sys.executable)


def timed(work, budget=2.0):
    """The median of warm runs, in seconds. Work that takes over ten is timed once."""
    start = time.perf_counter()
    work()
    if (first := time.perf_counter() - start) > 10:
        return first
    times, stop = [], time.perf_counter() + budget
    while not times or (time.perf_counter() < stop and len(times) < 200):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def run_peer(command, columns):
    """Give a peer its columns as raw doubles, and read the JSON on its last line of output."""
    if command[0] is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        for name, values in columns.items():
            np.asarray(values, dtype=float).tofile(Path(folder) / name)
        done = subprocess.run([*command, folder], capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"  ({command[2]} did not run: {done.stderr.strip().splitlines()[-1][:100]})")
        return None
    return json.loads(done.stdout.splitlines()[-1])


def in_r(job, columns):
    return run_peer([RSCRIPT, HERE / "peers.R", job], columns)


def in_python(job, columns):
    return run_peer([PEER_PYTHON, HERE / "peers.py", job], columns)


def in_turns(work, job, columns, turns=7):
    """Time brief work and a Python peer by turns, since a machine's pace drifts. Give medians."""
    times = [(timed(work, 1.0), in_python(job, columns)) for _ in range(turns)]
    return (timed(work), None) if times[0][1] is None else tuple(np.median(times, axis=0))


def seconds(value):
    return f"{value * 1000:.3g} ms" if value < 1 else f"{value:.3g} s"


def race(title, ours, peers, target):
    """Print one row: our time, the fastest peer's, and their ratio."""
    peers = {name: value for name, value in peers.items() if value is not None}
    if not peers:
        print(f"| {title} | {seconds(ours)} | no peer installed | | {target}× |", flush=True)
        return
    name = min(peers, key=peers.get)
    ratio = peers[name] / ours
    verdict = f"{target}×" + ("" if ratio >= target else " MISSED")
    cells = title, seconds(ours), f"{name} {seconds(peers[name])}", f"{ratio:.1f}×", verdict
    print("| " + " | ".join(cells) + " |", flush=True)


def limit(title, value, most, unit):
    """Print one row that has a ceiling and no peer."""
    verdict = f"at most {most:g}{unit}" + ("" if value <= most else " MISSED")
    print(f"| {title} | {value:.3g}{unit} | | | {verdict} |", flush=True)
