"""Panels, colours and text that every plot shares."""

from math import ceil
from typing import Any

import numpy as np

from bayesmooth.inputs.errors import InputError

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
GREY = "#6b6b6b"


def style(i: int) -> dict[str, Any]:
    """The colour and dashes of the i-th line."""
    return {"color": COLOURS[i % len(COLOURS)], "ls": DASHES[i // len(COLOURS) % len(DASHES)]}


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
        import matplotlib.pyplot as plt

        target = plt.figure()
    columns = count if count <= 3 else 2 if count == 4 else min(ceil(count**0.5), 6)
    rows = ceil(count / max(columns, 1))
    width, height = (7.0, 4.3) if count == 1 else (4.6, 3.6) if count <= 6 else (2.7, 2.2)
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
    """Name the axes, and keep dates short."""
    from matplotlib import dates

    ax.set_xlabel(plain(x))
    ax.set_ylabel(plain(y))
    locator = ax.xaxis.get_major_locator()
    if isinstance(locator, dates.DateLocator):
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
    ax.set_title("", loc="right")
    ax.set_title(plain(text), fontsize="medium")
