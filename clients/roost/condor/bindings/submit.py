"""htcondor2.Submit"""

import re
from collections.abc import Iterable, Iterator, Mapping, MutableMapping

from roost.formats.submit import Description, SubmitContext, from_commands, read_submit

Items = Iterable[str | Mapping[str, object]]

_QUEUE = re.compile(r"^[ \t]*queue\b(?![ \t]*=)(.*)", re.IGNORECASE | re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"\s*(\+?[\w.]+)\s*=(.*)", re.DOTALL)


class Submit(MutableMapping[str, str]):
    """Submit commands by name, in any letter case, and the arguments of one queue statement."""

    def __init__(
        self, input: str | Mapping[str, object] | None = None, queue: str | None = None, **commands: object
    ) -> None:
        self._commands: dict[str, tuple[str, str]] = {}
        self._queue = ""
        if isinstance(input, str):
            self._read(input)
        else:
            commands = {**(input or {}), **commands}
        for name, value in commands.items():
            self[name] = value
        if queue is not None:
            self.setQArgs(queue)

    def __getitem__(self, name: str) -> str:
        return self._commands[_spelt(name).lower()][1]

    def __setitem__(self, name: str, value: object) -> None:
        if name.lower() == "queue":
            self.setQArgs(str(value))
        else:
            self._commands[_spelt(name).lower()] = _spelt(name), "" if value is None else str(value)

    def __delitem__(self, name: str) -> None:
        del self._commands[_spelt(name).lower()]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._commands.values())

    def __len__(self) -> int:
        return len(self._commands)

    def __str__(self) -> str:
        return (
            "".join(f"{name} = {value}\n" for name, value in self.items())
            + f"queue {self._queue}".strip()
            + "\n"
        )

    def getQArgs(self) -> str:
        return self._queue

    def setQArgs(self, args: str) -> None:
        self._queue = (found[1] if (found := _QUEUE.match(args)) else args).strip()

    def issue_credentials(self) -> None:
        """None says that there is no page for the user to visit; Roost issues no tokens."""

    def describe(self, context: SubmitContext, count: int, items: Items | None) -> Description:
        if items is not None or not self._queue:
            return from_commands(self, context, count=count or 1, items=items)
        queue = re.sub(r"^\d*", f"{count} ", self._queue) if count else self._queue
        return read_submit(f"queue {queue}\n", "Submit", context, overrides=self)

    def _read(self, text: str) -> None:
        """Keeps each value unexpanded, which the submit language's own reader does not."""
        if found := _QUEUE.search(text):
            text, self._queue = text[: found.start()], found[1].strip()
            if _QUEUE.search(self._queue):
                raise ValueError("a Submit takes one queue statement")
        for line in re.sub(r"\\\r?\n", "", text).splitlines():
            if command := _COMMAND.fullmatch(line):
                earlier = self.get(command[1], "")
                itself = re.escape(f"$({command[1]})")
                self[command[1]] = earlier.join(re.split(itself, command[2].strip(), flags=re.IGNORECASE))
            elif line.strip() and not line.lstrip().startswith("#"):
                raise ValueError(
                    f"a Submit takes NAME = value lines and a queue statement, not {line[:80]!r}"
                )


def _spelt(name: str) -> str:
    return f"MY.{name[1:]}" if name.startswith("+") else name
