"""Users' text, made safe to put on a terminal or in a document."""

import re

# C0 and C1 controls, bidi marks and overrides, line separators, surrogates and the two
# characters that XML forbids. Joiners stay: emoji and several scripts are written with them.
_HARMFUL = (
    r"\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069"
    r"\ud800-\udfff\ufeff\ufffe\uffff"
)
_IN_A_BLOCK = re.compile(f"[{_HARMFUL}]")
_IN_A_LINE = re.compile(rf"[\n{_HARMFUL}]")


def visible(text: str, *, multiline: bool = False) -> str:
    """Spell out whatever would move the cursor, reorder the line or fail to encode.

    Such characters are written as Python writes them: `\\n`, `\\x1b`, `\\u202e`. With `multiline`,
    line ends stay line ends and tabs become spaces.
    """
    if text.isprintable():
        return text
    if multiline:
        return _IN_A_BLOCK.sub(_spell, text.replace("\r\n", "\n").expandtabs(4))
    return _IN_A_LINE.sub(_spell, text)


def _spell(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1]
