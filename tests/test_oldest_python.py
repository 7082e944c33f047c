"""Debian 12 has Python 3.11.2, which later releases of 3.11 do not stand in for."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def _lines_with(pattern):
    return [
        f"{path.relative_to(CHECKOUT)}:{number}"
        for folder in ("schemas", "services", "clients")
        for path in (CHECKOUT / folder).rglob("*.py")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if re.search(pattern, line)
    ]


def test_every_possessive_group_ends_in_an_alternative_that_fails():
    """Before 3.11.5, `(?:ab)*+` could keep what a failed round had read; `(?:ab|(?!))*+` does not."""
    assert _lines_with(r"(?<!\|\(\?!\))\)[*+?]\+") == []


def test_no_archive_is_unpacked_with_a_filter():
    """Those came with 3.11.4."""
    assert _lines_with(r"\.extract(all)?\(.*filter=") == []
