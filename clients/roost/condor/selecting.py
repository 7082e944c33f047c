"""Which jobs a command line means: any of its ids and users, and all of its constraints."""

from collections.abc import Iterable, Sequence

from roost.classad import ParseError, parse, unparse
from roost.cli.output import tell
from roost.client.pool import AsyncPool
from roost.client.targets import target
from roost.wire.addresses import SCHEDD
from roost.wire.queue import CountJobs, JobCounts, Target


def is_id(word: str) -> bool:
    return word.replace(".", "").isdigit()


def owned_by(user: str) -> str:
    return f"Owner == {unparse(user.partition('@')[0])}"


def having_id(job: Target) -> str:
    return f"ClusterId == {job.cluster}" + ("" if job.proc is None else f" && ProcId == {job.proc}")


def all_of(constraints: Iterable[str | None]) -> str | None:
    return " && ".join(f"({constraint})" for constraint in constraints if constraint) or None


def checked(constraints: Sequence[str]) -> list[str]:
    """In canonical form, so that they can be joined. As in HTCondor, a backslash is literal."""
    canonical = []
    for text in constraints:
        try:
            canonical.append(unparse(parse(text, old_escapes=True)))
        except ParseError:
            tell(f'\n-- Parse error in constraint expression "{text}"')
            raise SystemExit(1) from None
    return canonical


def selected(words: Sequence[str], constraints: Sequence[str]) -> tuple[list[Target] | None, str | None]:
    """The `ids` and `constraint` of an SDK call."""
    ids = [target(word) for word in words if is_id(word)]
    users = [owned_by(word) for word in words if not is_id(word)]
    if not users:
        return ids or None, all_of(checked(constraints))
    return None, all_of([" || ".join([*users, *map(having_id, ids)]), *checked(constraints)])


def listed(ids: list[Target] | None) -> str | None:
    """A DAG's scripts are jobs only in Roost, and programs that count a DAG's jobs do not expect them."""
    return None if ids else "DAGScript =?= undefined"


async def counts_by_owner(pool: AsyncPool) -> dict[str, dict[int, int]]:
    return (await pool.session.ask(SCHEDD, CountJobs(), JobCounts)).owners


async def own_name(pool: AsyncPool) -> str:
    return (await pool.session.connect()).address.account
