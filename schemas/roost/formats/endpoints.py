"""HOST:PORT, as people write it."""

import re
from typing import NamedTuple, Self

DEFAULT_PORT = 4222
_ENDPOINT = re.compile(r"(?:(?:nats|tls)://)?(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?", re.ASCII | re.I)
# Control hosts talk to each other this far above the port that they listen on.
_ROUTE_OFFSET = 2000


class Endpoint(NamedTuple):
    host: str
    port: int

    @classmethod
    def read(cls, text: str, port: int = DEFAULT_PORT) -> Self:
        found = _ENDPOINT.fullmatch(text.strip())
        if not found or not 0 < int(found[3] or port) < 65536:
            raise ValueError(f"{text!r} is not HOST or HOST:PORT (write an IPv6 address in brackets)")
        return cls((found[1] or found[2]).lower(), int(found[3] or port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"nats://{self}"

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    @property
    def route(self) -> Self:
        return self._replace(port=self.port + _ROUTE_OFFSET)
