"""Lets matplotlib draw any script for which the system has a font.

Listing fallbacks in `font.family` would slow every chart, and `seaborn.set_theme` would drop them.
So a font is looked for when a label first needs one, and then stands behind every other font.
"""

import functools
import sys
import unicodedata
from typing import Any

_DEFAULT_FAMILY = "DejaVu Sans"
# Has a box for every character.
_LAST_RESORT = "Last Resort"
_REGULAR = 400

_fallbacks: list[str] = []


def install(text_module: Any) -> None:
    """Call this with matplotlib.text."""
    manager_class = sys.modules["matplotlib.font_manager"].FontManager
    find_fonts = getattr(manager_class, "_find_fonts_by_props", None)
    set_text = text_module.Text.set_text
    if find_fonts is None:
        return

    @functools.wraps(find_fonts)
    def find_with_fallbacks(*args: Any, **kwargs: Any) -> list[str]:
        fonts: list[str] = find_fonts(*args, **kwargs)
        # Only TrueType fonts can stand in for one another.
        return fonts if kwargs.get("fontext") == "afm" else [*fonts, *_fallbacks]

    @functools.wraps(set_text)
    def set_text_and_find_fonts(text: Any, s: Any) -> None:
        set_text(text, s)
        if not text.get_text().isascii():
            for character in text.get_text():
                _provide(character)

    manager_class._find_fonts_by_props = find_with_fallbacks
    text_module.Text.set_text = set_text_and_find_fonts


@functools.cache
def _provide(character: str) -> None:
    if character.isascii() or not character.isprintable():
        return
    font_manager = sys.modules["matplotlib.font_manager"]
    in_use = [font_manager.findfont(_DEFAULT_FAMILY), *_fallbacks]
    if any(font_manager.get_font(path).get_char_index(ord(character)) for path in in_use):
        return
    # Opened one by one: matplotlib's cache holds fewer fonts than a system has.
    open_font = sys.modules["matplotlib.ft2font"].FT2Font
    for path in _candidates(font_manager.fontManager.ttflist, character):
        if open_font(path).get_char_index(ord(character)):
            _fallbacks.append(path)
            return


def _candidates(entries: list[Any], character: str) -> list[str]:
    """The files of upright fonts of ordinary weight: those named for the script come first."""
    script = unicodedata.name(character, "?").split()[0].title()
    usable = [
        entry
        for entry in entries
        if (entry.style, entry.weight) == ("normal", _REGULAR) and _LAST_RESORT not in entry.name
    ]
    usable.sort(key=lambda entry: (script not in entry.name, "Sans" not in entry.name, entry.name))
    return list(dict.fromkeys(entry.fname for entry in usable))
