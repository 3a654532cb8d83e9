"""Find fonts for users' text in scripts that Matplotlib's own font lacks."""

from functools import lru_cache
from typing import Any

lazy from matplotlib.font_manager import findfont, fontManager, get_font
lazy from matplotlib.text import Text


def make_legible(figure: Any) -> bool:
    """Give each text the installed fonts that it needs, and say whether there were enough."""
    legible = True
    for ax in figure.axes:
        ax.get_xticklabels()  # this fills in their text
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            letters = frozenset(map(ord, "".join(text.get_text().split())))
            families, lacking = _fonts_for(
                letters - _held(findfont(text.get_fontproperties()), letters)
            )
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
            legible &= not lacking
    return legible


def _held(path: str, letters: frozenset[int]) -> set[int]:
    return set(filter(get_font(path).get_char_index, letters))


@lru_cache
def _fonts_for(letters: frozenset[int]) -> tuple[list[str], frozenset[int]]:
    """Choose font families that hold these letters, and give those that none holds."""
    families = []
    for name, path in sorted({font.name: font.fname for font in fontManager.ttflist}.items()):
        # Last Resort has a box for every letter.
        if letters and "Last Resort" not in name and (held := _held(path, letters)):
            families.append(name)
            letters -= held
    return families, letters
