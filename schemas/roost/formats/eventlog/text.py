"""Outside text made safe for a log.

A line of three dots ends an event, and a line that starts with a digit begins one. So every piece of
outside text is put on one line, after an indent.
"""

import re

Attributes = dict[str, "bool | int | float | str | Attributes | None"]

_MAX_TEXT_CHARACTERS = 8191
# Control characters, whatever else some reader takes for a line break, and what cannot be encoded.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+"


def line(text: str) -> str:
    text = text[:_MAX_TEXT_CHARACTERS]
    text = (text if text.isprintable() else re.sub(_UNPRINTABLE, " ", text)).strip()
    # Some readers strip a line, or look only at its end, before they compare it with the three dots.
    return f"{text[:-3]}\N{HORIZONTAL ELLIPSIS}" if text.endswith("...") else text


def word(text: str) -> str:
    joined = line(text).replace(" ", "_") or "unknown"
    return f"_{joined}" if joined.startswith("...") else joined


def reason_line(text: str) -> str:
    return line(text) or "Reason unspecified"


def optional_line(text: str) -> str:
    return f"\t{clean}\n" if (clean := line(text)) else ""
