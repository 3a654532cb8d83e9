"""Panels, colours and text that every plot shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any

import numpy as np
lazy import matplotlib.pyplot as plt
lazy from matplotlib import dates, rcParams, ticker

from bayesmooth.inputs.errors import InputError

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", "--", ":", "-.")
GREY = "#767676"  # legible on white and on black
CAPTION = "bayesmooth caption"


def style(i: int) -> dict[str, Any]:
    """The colour and dashes of the i-th line."""
    turn, place = divmod(i, len(COLOURS) + 1)
    return {"color": (*COLOURS, ink())[place], "ls": DASHES[turn % len(DASHES)]}


def ink() -> Any:
    """Black, or whatever stands for it in the caller's style."""
    return rcParams["text.color"]


def plain(text: object) -> str:
    """Keep the user's text as text: Matplotlib reads what stands between $ signs as mathematics."""
    return str(text).replace("$", r"\$")


def panels(target: Any, count: int, *, shared: bool = False) -> Any:
    """Give ``count`` axes: the caller's own, new ones on the caller's figure, or a new figure."""
    if target is not None and not hasattr(target, "subplots"):
        axes = np.ravel(np.asarray(target, dtype=object))
        if len(axes) < count:
            raise InputError(f"This plot has {count} panels: give ax that many axes, or a figure.")
        return axes[:count]
    if target is None:
        target = plt.figure()
    columns = count if count <= 3 else 2 if count == 4 else min(ceil(count**0.5), 6)
    rows = ceil(count / max(columns, 1))
    width, height = (7.0, 4.3) if count == 1 else (4.6, 3.6) if count <= 6 else (2.7, 2.2)
    if target.figure is target:  # part of a figure has the size and layout of the whole
        target.set_size_inches(width * columns, height * rows)
        target.set_layout_engine("constrained")
    axes = target.subplots(rows, columns, squeeze=False, sharex=shared, sharey=shared).ravel()
    for i, spare in enumerate(axes[count:], count):
        spare.remove()
        axes[i - columns].xaxis.set_tick_params(labelbottom=True)
    for panel in axes[:count]:
        panel.spines[["top", "right"]].set_visible(False)
    return axes[:count]


def label(ax: Any, x: object, y: object) -> None:
    """Name the axes, keep dates short, and write a year or any other x in full."""
    ax.set_xlabel(plain(x))
    ax.set_ylabel(plain(y))
    if isinstance(formatter := ax.xaxis.get_major_formatter(), ticker.ScalarFormatter):
        formatter.set_useOffset(False)
    locator = ax.xaxis.get_major_locator()
    if isinstance(locator, ticker.AutoLocator):  # steps of 2.5 would crowd a run of years
        locator.set_params(steps=[1, 2, 5, 10])
    if isinstance(locator, dates.DateLocator):
        # Matplotlib's dates end with the year 9999, which a margin must not pass.
        first, last = dates.date2num(np.array(["0001-01-02", "9999-12-31"], dtype="M8[D]"))  # type: ignore[no-untyped-call]
        low, high = ax.get_xlim()
        if low < first or high > last:
            ax.set_xlim(max(low, first), min(high, last))
        concise: Any = dates.ConciseDateFormatter
        ax.xaxis.set_major_formatter(concise(locator))


def legend(ax: Any, entries: list[tuple[Any, str]], title: str | None = None) -> None:
    """Add a legend, unless it would bury the plot."""
    if 0 < len(entries) <= 16:
        handles, names = zip(*entries, strict=True)
        title = title and plain(title)
        ax.legend(
            handles, [plain(n) for n in names], title=title, edgecolor="none", fontsize="small"
        )


def caption(ax: Any, text: str) -> str:
    """Write a note above the axes, and return the one that it replaces.

    The note labels a bare axis along the top, since Matplotlib lifts any title clear of that.
    """
    earlier = ""
    for holder in [child for child in ax.child_axes if child.get_gid() == CAPTION]:
        earlier = holder.get_xlabel()
        holder.remove()
    if text:
        holder = ax.secondary_xaxis("top", gid=CAPTION)
        holder.spines["top"].set_visible(False)
        holder.tick_params(which="both", top=False, labeltop=False)
        holder.set_xlabel(text, loc="right", fontsize="small", color=GREY)
    return earlier


@contextmanager
def heights_within(ax: Any, low: float, high: float) -> Iterator[None]:
    """Let what is drawn inside stretch the y axis no further than this.

    No limits are set, so the axis still makes room for what was there, or is drawn later.
    """
    before = ax.dataLim.intervaly.copy()
    yield
    drawn = ax.dataLim.intervaly
    ax.dataLim.intervaly = min(before[0], max(drawn[0], low)), max(before[1], min(drawn[1], high))
    ax.autoscale_view(scalex=False)


def headline(axes: Any, note: str) -> None:
    """Name the shared axes of many panels once, and put a note above them."""
    figure = axes[0].figure
    figure.supxlabel(axes[0].get_xlabel(), fontsize="medium")
    figure.supylabel(axes[0].get_ylabel(), fontsize="medium")
    figure.suptitle(note, fontsize="small", color=GREY)
    for panel in axes:
        panel.set(xlabel="", ylabel="")


def title(ax: Any, text: str) -> None:
    """Name one of many panels, in place of its caption."""
    caption(ax, "")
    ax.set_title(plain(text), fontsize="medium")
