"""roost userprio"""

from roost.cli.connection import with_pool
from roost.cli.options import parser_for
from roost.cli.output import print_json, print_table
from roost.client.pool import AsyncPool
from roost.wire.sharing import Shares


def userprio_command(arguments: list[str]) -> int:
    parser = parser_for(
        "userprio",
        "Show fair shares. Each submitter's share goes as the inverse of its effective priority,\n"
        "which is its decayed usage times its factor.",
        "",
        "physics.ana --factor 500",
    )
    parser.add_argument("submitter", nargs="?", help="a user, or GROUP.USER")
    parser.add_argument(
        "--factor", type=float, help="set its factor; 1000 is usual, and half gives twice the share"
    )
    parser.add_argument("--reset", action="store_true", help="forget its usage")
    options = parser.parse_args(arguments)
    changes = options.factor is not None or options.reset
    if changes and not options.submitter:
        parser.error("name the submitter")
    if options.factor is not None and not 1 <= options.factor <= 1e15:
        parser.error("a factor is from 1 to 1e15")

    async def ask(pool: AsyncPool) -> Shares:
        if changes:
            return await pool.adjust_share(
                options.submitter, factor=options.factor, forget_usage=options.reset
            )
        return await pool.shares()

    shares = with_pool(ask)
    submitters = [row for row in shares.submitters if options.submitter in (None, row.name)]
    if options.json:
        print_json(Shares(submitters, shares.groups))
        return 0
    rows = [
        [
            *(
                row.name,
                f"{row.real_priority * row.factor:.2f}",
                f"{row.real_priority:.2f}",
                f"{row.factor:g}",
            ),
            *(f"{row.in_use:g}", f"{row.waiting_jobs:,}", f"{row.used_seconds / 3600:.2f}"),
        ]
        for row in submitters
    ]
    if rows:
        print_table(
            ("SUBMITTER", ">EFFECTIVE", ">REAL", ">FACTOR", ">IN USE", ">WAITING", ">HOURS USED"), rows
        )
    else:
        print("No usage is recorded.")
    if shares.groups:
        print()
        groups = [
            [g.name, f"{g.quota:g}", f"{g.in_use:g}", "yes" if g.accepts_surplus else "no"]
            for g in shares.groups
        ]
        print_table(("GROUP", ">QUOTA", ">IN USE", "SURPLUS"), groups)
    return 0
