"""Failures that a person can act on. Their text is the whole report: no traceback goes with it."""


class RoostError(Exception):
    pass


class RefusedError(RoostError):
    """A service understood the request and said no. Nothing changed."""


class UnreachableError(RoostError):
    """The bus or a service did not answer."""


class NoPoolError(UnreachableError):
    """Nothing listens at the pool's address."""


def require_format(stored: object, found: int, newest: int) -> None:
    """`stored` names the data, such as by its path."""
    if found > newest:
        raise RoostError(f"{stored} has format {found}, from a later release of Roost; upgrade this one")
