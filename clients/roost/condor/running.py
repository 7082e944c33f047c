"""condor_who, condor_tail and condor_ssh_to_job"""

import time

from roost.classad import unparse
from roost.cli.connection import with_pool
from roost.client.master import Master
from roost.condor.ads import Row, rows
from roost.condor.flags import CommandLine
from roost.condor.printers import FORMS, printer_for, wide
from roost.condor.tables import elapsed, line_width, print_lines, table
from roost.formats.home import Home

_WHO = ("clusterid", "procid", "user", "globaljobid", "remotehost", "jobcurrentstartdate", "jobpid", "cmd")


def who_command(arguments: list[str]) -> int:
    line = CommandLine(
        "condor_who [FLAG]...", {"dae|mons": "list this host's daemons instead", **FORMS}, arguments
    )
    if line.words:
        raise line.misuse("it takes no argument")
    printer, processes = printer_for(line), Master(Home.locate()).processes()
    if "daemons" in line:
        cells = [[process.role.title(), process.name, "yes", str(process.pid)] for process in processes]
        print_lines(table(("Daemon", "Name", "Alive", ">PID"), cells))
        return 0
    workers = ", ".join(unparse(process.name) for process in processes if process.role == "startd")
    if printer:
        here = f"JobId =!= undefined && member(Machine, {{{workers}}})"
        printer.add(with_pool(lambda pool: pool.slots(constraint=here, attributes=printer.attributes)))
        printer.close()
        return 0
    here = f"RemoteHost =!= undefined && member(splitSlotName(RemoteHost)[1], {{{workers}}})"
    if jobs := rows(with_pool(lambda pool: pool.jobs(constraint=here, attributes=_WHO))):
        headings = ("OWNER", "CLIENT", "SLOT", "JOB", ">RUNTIME", "PID", "PROGRAM")
        print_lines(["", *table(headings, list(map(_who_row, jobs)))], line_width(wide(line)))
    return 0


def _who_row(job: Row) -> list[str]:
    return [
        *(job.text("user"), job.text("globaljobid").partition("#")[0]),
        *(job.text("remotehost").partition("@")[0].removeprefix("slot"), job.id),
        *(elapsed(int(time.time()) - job.whole("jobcurrentstartdate")), str(job.whole("jobpid") or "")),
        job.text("cmd"),
    ]
