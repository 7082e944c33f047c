"""Builds a DAG in Python. What it makes is an ordinary DAG file, which HTCondor runs too."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from roost.client.describing import written
from roost.wire.errors import RefusedError

_HEADING = "# Written by Roost's DagBuilder, which writes it anew each time.\n"

FilePath = str | os.PathLike[str]
Words = str | Sequence[object]


class NodeOptions(TypedDict, total=False):
    after: str | Iterable[str]
    variables: Mapping[str, object]
    directory: FilePath
    retries: int
    pre: Words
    post: Words
    priority: int
    category: str


class DagBuilder:
    """Each method that adds a node returns its name, for use in `after`.

    dag = DagBuilder("study")
    fetch = dag.job("fetch", "fetch.sub")
    fits = [dag.job(f"fit{n}", {"executable": "fit.sh", "arguments": [n]}, after=fetch) for n in range(9)]
    dag.job("plot", "plot.sub", after=fits, retries=2)
    """

    def __init__(self, name: FilePath = "workflow") -> None:
        """It is written to NAME.dag, beside which its rescue files and logs come to lie."""
        self.path = Path(f"{os.fspath(name).removesuffix('.dag')}.dag")
        self._lines: list[str] = []
        self._names: set[str] = set()
        # Nodes with the same parents share one PARENT line, so M by N costs M + N.
        self._children: dict[tuple[str, ...], list[str]] = {}
        self._descriptions: dict[str, str] = {}
        self._below: list[tuple[Path, DagBuilder]] = []

    def job(self, name: str, submit: FilePath | Mapping[str, object], **options: Unpack[NodeOptions]) -> str:
        """`submit` is a submit file, or submit commands as `pool.submit` takes them."""
        return self._add("JOB", name, self._description(submit), options)

    def subdag(self, name: str, dag: "FilePath | DagBuilder", **options: Unpack[NodeOptions]) -> str:
        """A file is read when the node is due, so an earlier node may write it."""
        if isinstance(dag, DagBuilder):
            self._below.append((Path(options.get("directory", "")), dag))
            dag = dag.path
        return self._add("SUBDAG EXTERNAL", name, _path(dag), options)

    def final(
        self, name: str, submit: FilePath | Mapping[str, object], **options: Unpack[NodeOptions]
    ) -> str:
        """The node that runs last, whatever happened."""
        return self._add("FINAL", name, self._description(submit), options)

    def service(
        self, name: str, submit: FilePath | Mapping[str, object], **options: Unpack[NodeOptions]
    ) -> str:
        """A node that runs beside the others, and is removed when they have ended."""
        return self._add("SERVICE", name, self._description(submit), options)

    def limit(self, category: str, nodes: int) -> None:
        """At most this many nodes of the category are in the queue at once."""
        self.line(f"MAXJOBS {_word(category)} {nodes:d}")

    def line(self, text: str) -> None:
        """Any other command of the DAG language, such as "ABORT-DAG-ON fetch 2"."""
        self._lines.append(_one_line(text))

    def text(self) -> str:
        described = (
            f"SUBMIT-DESCRIPTION {name} @=end\n{body}@end" for body, name in self._descriptions.items()
        )
        edges = (f"PARENT {' '.join(up)} CHILD {' '.join(down)}" for up, down in self._children.items())
        return _HEADING + "".join(f"{line}\n" for line in (*described, *self._lines, *edges))

    def write(self, folder: FilePath = "") -> Path:
        """Writes its file and those of the builders below it, but never over one that a person wrote."""
        path = Path(folder, self.path)
        if path.exists() and not path.read_bytes().startswith(_HEADING.encode()):
            raise RefusedError(f"{path} exists and was not written by a DagBuilder; choose another name")
        for directory, below in self._below:
            below.write(folder / directory)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text(), encoding="utf-8")
        return path

    def _add(self, command: str, name: str, file: str, options: Mapping[str, Any]) -> str:
        if unknown := options.keys() - NodeOptions.__annotations__.keys():
            raise TypeError(f"a node has no option {min(unknown)!r}; submit commands go in a dict")
        if _word(name) in self._names:
            raise RefusedError(f"the DAG has a node named {name!r} already")
        after = options.get("after", ())
        parents = (after,) if isinstance(after, str) else tuple(after)
        if missing := [parent for parent in parents if parent not in self._names]:
            raise RefusedError(f"node {name} comes after {missing[0]!r}, which has not been added")
        where = f" DIR {_path(options['directory'])}" if "directory" in options else ""
        lines = [f"{command} {name} {file}{where}"]
        for variable, value in written(options.get("variables", {})).items():
            quoted = _one_line(f'{_word(variable)}="{value.translate(_VARS_ESCAPES)}"')
            lines.append(f"VARS {name} {quoted}")
        for option, keyword in (("retries", "RETRY"), ("priority", "PRIORITY"), ("category", "CATEGORY")):
            lines += [f"{keyword} {name} {_word(options[option])}"] if option in options else []
        for moment in ("pre", "post"):
            if script := options.get(moment):
                words = script.split() if isinstance(script, str) else script
                lines.append(f"SCRIPT {moment.upper()} {name} {' '.join(map(_word, words))}")
        self._names.add(name)
        self._lines += map(_one_line, lines)
        if parents:
            self._children.setdefault(parents, []).append(name)
        return name

    def _description(self, submit: FilePath | Mapping[str, object]) -> str:
        if not isinstance(submit, Mapping):
            return _path(submit)
        body = "".join(f"{_one_line(f'{_word(name)} = {text}')}\n" for name, text in written(submit).items())
        return self._descriptions.setdefault(body, f"description.{len(self._descriptions)}")


_VARS_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"'})


def _word(value: object) -> str:
    if (text := str(value)).split() != [text]:
        raise RefusedError(f"{text!r} must be one word in a DAG file, which has no quoting there")
    return text


def _path(path: FilePath) -> str:
    text = os.fspath(path)
    return text if text.split() == [text] else f'"{text}"'


def _one_line(text: str) -> str:
    if "\n" in text or "\r" in text or text.rstrip().endswith("\\"):
        raise RefusedError(f"a line of a DAG file cannot hold a line break, or end in a backslash: {text!r}")
    return text
