"""condor_drain, condor_off, condor_on, condor_reconfig and condor_reschedule"""

from roost.classad import unparse
from roost.cli.connection import with_pool
from roost.cli.control import report_silence
from roost.cli.output import plain, tell
from roost.cli.status import machine_names
from roost.client.master import Master
from roost.client.pool import AsyncPool
from roost.condor.flags import THIS_POOL, CommandLine, is_this_host, require_this_host
from roost.condor.selecting import all_of, checked
from roost.formats.home import Home
from roost.formats.memberships import read_membership
from roost.formats.settings.sources import last_launch
from roost.wire.errors import RefusedError
from roost.wire.jobs import Haste
from roost.wire.machines import Ordered

_POOL = {"p|ool HOST": "accepted if it is this host; ROOST_HOME chooses the pool"}
_DAEMONS = {
    "st|artd": "the worker",
    "sc|hedd": "the queue",
    "m|aster": "everything on the host; the default",
    "dae|mon,su|bsystem NAME": "one of those three",
    "n|ame HOST": "the same as HOST",
    **_POOL,
}


def drain_command(arguments: list[str]) -> int:
    flags = {
        "g|raceful": "let running jobs finish, however long they take; the default",
        "q|uick": "vacate them now",
        "f|ast": "kill them now",
        "rea|son TEXT": "shown as DrainReason",
        "ex|it-on-completion": "turn the machine off instead",
        "ch|eck EXPR": "refuse unless this is true of every slot",
        "c|ancel": "let it take jobs again",
        **_POOL,
    }
    line = _parse("condor_drain [FLAG]... MACHINE", flags, arguments)
    if len(line.words) != 1:
        raise line.misuse("must specify one target machine")
    if "cancel" in line and (other := {flag.name for flag in line.given} - {"cancel", "pool"}):
        raise line.misuse(f"cannot use -{min(other)} with -cancel")
    speed, check = line.choice("graceful", "quick", "fast"), all_of(checked(line.values("check")))
    haste = {"quick": Haste.SOFT, "fast": Haste.FAST}.get(speed or "", Haste.PEACEFUL)
    name = line.words[0].rpartition("@")[2]

    async def drain(pool: AsyncPool) -> Ordered:
        if "cancel" in line:
            return await pool.undrain([name])
        if check and await pool.slots([name], constraint=f"({check}) =!= true", attributes=["Name"]):
            raise RefusedError(f"the -check expression is not true of every slot of {name}")
        if "exit-on-completion" in line:
            return await pool.turn_off(haste, [name])
        reason = line.value("reason") or "by command"
        ordered = await pool.drain([name], reason=reason, deadline=None if haste is Haste.PEACEFUL else 0)
        if haste is Haste.FAST:
            await pool.vacate(constraint=f"splitSlotName(RemoteHost)[1] == {unparse(name)}", fast=True)
        return ordered

    ordered = with_pool(drain)
    print(plain(f"Sent request to {'cancel draining on' if 'cancel' in line else 'drain the startd'} {name}"))
    report_silence(ordered.silent)
    return int(bool(ordered.silent))


def off_command(arguments: list[str]) -> int:
    flags = {
        "pe|aceful,dr|ain": "let running jobs finish, however long they take; the default",
        "g|raceful": "vacate them once their retirement time is over",
        "fa|st": "kill them now",
        "al|l": "the whole pool, or with -startd every worker",
        "con|straint EXPR": "workers for which this is true",
        **_DAEMONS,
    }
    line = _parse("condor_off [FLAG]... [MACHINE]...", flags, arguments)
    haste = Haste[(line.choice("peaceful", "graceful", "fast") or "peaceful").upper()]
    daemon, names = _daemon(line), [name.rpartition("@")[2] for name in line.words + line.values("name")]
    constraint, master = all_of(checked(line.values("constraint"))), Master(Home.locate(), tell)
    sent = f'Sent "Daemon-Off-{haste.name.title()}" command to'
    here = not ("all" in line or constraint) and all(map(is_this_host, names))
    if "all" in line and (names or constraint):
        raise line.misuse("can't mix -all with names or constraints")
    if daemon == "schedd":
        if haste is not Haste.PEACEFUL or not (here or "all" in line):
            raise line.misuse("the pool has one schedd, which waits for its running jobs")
        with_pool(lambda pool: pool.stop_queue())
        print(sent, "local schedd")
        return 0
    if here and daemon == "master":
        master.stop(haste)
        print(sent, "local master")
        return 0

    async def turn_off(pool: AsyncPool) -> Ordered:
        if "all" in line and daemon == "master":
            return await pool.turn_off(haste)
        chosen = (
            [process.name for process in master.processes() if process.role == "startd"] if here else names
        )
        if constraint or "all" in line:
            chosen = machine_names(
                await pool.slots(names or None, constraint=constraint, attributes=["Machine"])
            )
        if not chosen:
            raise RefusedError("no worker matches")
        return await pool.turn_off(haste, chosen)

    ordered = with_pool(turn_off)
    for name in ordered.machines:
        print(sent, "startd", plain(name))
    report_silence(ordered.silent)
    return int(bool(ordered.silent))


def on_command(arguments: list[str]) -> int:
    home = _this_host("on", arguments)
    Master(home, tell).bring_up(last_launch(home))
    print('Sent "Daemons-On" command to local master')
    return 0


def reconfig_command(arguments: list[str]) -> int:
    Master(_this_host("reconfig", arguments), tell).reconfigure()
    print('Sent "Reconfig" command to local master')
    return 0


def reschedule_command(arguments: list[str]) -> int:
    """Roost matches whenever anything changes, so all there is to do is to see that the queue answers."""
    line = CommandLine("condor_reschedule [FLAG]...", {"al|l": "every queue", **THIS_POOL}, arguments)
    for name in line.words:
        require_this_host(name)
    with_pool(lambda pool: pool.switch_queue())
    print('Sent "Reschedule" command to local schedd')
    return 0


def _parse(usage: str, flags: dict[str, str], arguments: list[str]) -> CommandLine:
    line = CommandLine(usage, flags, arguments)
    for host in line.values("pool"):
        require_this_host(host)
    return line


def _daemon(line: CommandLine) -> str:
    chosen = line.choice("startd", "schedd", "master", "daemon") or "master"
    if (daemon := (line.value("daemon") or chosen).lower()) not in ("startd", "schedd", "master"):
        raise line.misuse("the daemon must be startd, schedd or master")
    return daemon


def _this_host(name: str, arguments: list[str]) -> Home:
    """A master is reached only from its own host, and acts on all of its daemons."""
    line, home = _parse(f"condor_{name} [FLAG]... [HOST]", _DAEMONS, arguments), Home.locate()
    _daemon(line)
    workers = last_launch(home).workers
    local = {f"node{number}" for number in range(1, workers + 1) if workers > 1}
    if membership := read_membership(home.worker_file):
        local.add(membership.credentials.address.name)
    for host in line.words + line.values("name"):
        if not (host in local or is_this_host(host)):
            raise RefusedError(f"{host} is not on this host; run condor_{name} there")
    return home
