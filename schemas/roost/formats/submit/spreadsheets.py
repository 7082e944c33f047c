"""Tables as spreadsheets and data frames export them, which HTCondor refuses or cuts in the wrong places."""

import re

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?', re.IGNORECASE)


def separator_of(lines: list[str], heading: int) -> tuple[str, list[str]]:
    """The separator, and the table without a line that declares it. No macro's name holds one."""
    if lines and (declared := _SEPARATOR_LINE.fullmatch(lines[0])):
        return declared[1], lines[1:]
    return next((mark for mark in ",;\t" if mark in "".join(lines[heading : heading + 1])), ","), lines


def records(lines: list[str], separator: str, joiner: str, all_quoted: bool) -> list[str]:
    """Each row that has a value. One with quoted fields has them unquoted, and `joiner` between its fields.

    Quotes that protect nothing stay, as they do in HTCondor, unless the export has put them around all text.
    """
    mark, text = re.escape(separator), "\n".join(lines) + "\n"
    if '"' not in text:
        return [line for line in lines if line.strip(separator + " \t")]
    field = re.compile(rf' *+(?:"((?:[^"]++|""|(?!))*+)" *+(?=[{mark}\n])|[^{mark}\n]*+)(?:{mark}|\n)')
    rows, cells, start, changed = [], [], 0, False
    for found in field.finditer(text):
        inside = found[1]
        if inside is not None and (all_quoted or any(sign in inside for sign in (separator, '"', "\n"))):
            cells.append(inside.replace('""', '"').replace("\n", " "))
            changed = True
        else:
            cells.append(found[0][:-1])
        if found[0].endswith("\n"):
            if "".join(cells).strip():
                rows.append(joiner.join(cells) if changed else text[start : found.end() - 1])
            cells, start, changed = [], found.end(), False
    return rows
