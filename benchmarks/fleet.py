"""One schedd with a very large number of running jobs, on simulated workers.

    ./run python benchmarks/fleet.py [--workers 5000] [--cores 20] [--processes 4] [--upset]

The pool is real, and so is each worker's startd, with its own login and connection. Only the starters are
stand-ins, whose jobs never end. All share this host's cores, so each daemon's CPU time is given too.
"""

import argparse
import multiprocessing
import resource
import time

import psutil
import structlog
from drain import StandInStarters
from simulated import run_startds
from temporary import cpu_seconds, daemon, roost, temporary_pool, timed, until

from roost.wire.machines import HEARTBEAT_SECONDS

PATIENCE_SECONDS = 900


def run_workers(home, names, cores):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    values = {
        "NUM_CPUS": cores,
        "MEMORY": 1024 * cores,
        "DISK": 10**8,
        "StandIn": "true",
        "STARTD_ATTRS": "StandIn",
    }
    run_startds(home, names, values, StandInStarters)


def measure(pool, hosts, workers, jobs):
    until(lambda: all_are_listed(pool, workers), PATIENCE_SECONDS, 1)
    schedd = daemon(pool, "schedd")
    parts = {role: [daemon(pool, role)] for role in ("schedd", "negotiator", "collector", "nats")}
    parts["startds"] = [psutil.Process(host.pid) for host in hosts]
    memory = schedd.memory_info().rss
    pool.switch_queue(paused=True)
    commands = {"executable": "/bin/true", "arguments": "$(Process)", "requirements": "StandIn"}
    cluster = pool.submit(commands, count=jobs).cluster
    cursor, started = pool.event_cursor(), 0
    before, began = {name: sum(map(cpu_seconds, some)) for name, some in parts.items()}, time.perf_counter()
    pool.switch_queue(paused=False)
    for page in pool.event_pages(cluster, kinds=["started"], after=cursor):
        if (started := started + len(page)) >= jobs or time.perf_counter() - began > PATIENCE_SECONDS:
            break
    seconds = time.perf_counter() - began
    print(f"Simulated: {started:,} jobs started on {workers:,} workers, {started / seconds:,.0f} a second")
    for name, some in parts.items():
        print(
            f"  {name}: {(sum(map(cpu_seconds, some)) - before[name]) / started * 1e6:.0f} us of CPU a start"
        )
    print(f"schedd memory for each running job: {(schedd.memory_info().rss - memory) / jobs / 1024:.1f} KiB")
    for command in (
        *("q", "q --each", "q --constraint ProcId==7", f"why {cluster}.7"),
        *("status", "status --constraint Memory<0"),
    ):
        earlier = {name: cpu_seconds(parts[name][0]) for name in ("schedd", "collector")}
        seconds = timed(roost, *command.split())
        spent = ", ".join(f"{name} {cpu_seconds(parts[name][0]) - at:.2f} s" for name, at in earlier.items())
        print(f"roost {command}: {seconds:.2f} s; {spent}")


def upset(pool, hosts, names):
    """What happens to the whole fleet at once. Each begins once the startds have dealt with the last."""

    def restart(role, is_back):
        daemon(pool, role).kill()
        until(is_back, PATIENCE_SECONDS, 0.2)

    def cores_in_use():
        return sum(share.in_use for share in pool.shares().submitters)

    def takes_a_job():
        return pool.submit(executable="/bin/true").wait(check=True)

    def freeze():
        for host in hosts:
            host.suspend()
        time.sleep(2 * HEARTBEAT_SECONDS)
        for host in hosts:
            host.resume()

    def remove():
        pool.remove(constraint="true")
        until(lambda: not cores_in_use(), PATIENCE_SECONDS, 0.2)

    def are_calm():
        before = sum(map(cpu_seconds, hosts))
        time.sleep(1)
        return sum(map(cpu_seconds, hosts)) - before < 0.9

    in_use = cores_in_use()
    for name, work in {
        "The negotiator restarts": lambda: restart("negotiator", lambda: cores_in_use() == in_use),
        "The schedd restarts": lambda: restart("schedd", takes_a_job),
        "The collector restarts": lambda: restart("collector", lambda: all_are_listed(pool, len(names))),
        "All are drained": lambda: pool.drain(names),
        "All are taken back": lambda: pool.undrain(names),
        "All fall silent for a while": freeze,
        "All jobs are removed": remove,
    }.items():
        until(are_calm, PATIENCE_SECONDS)
        print(f"{name}: {timed(work):.1f} s")


def all_are_listed(pool, workers):
    return len(pool.slots(constraint="StandIn && DynamicSlot =!= true", attributes=["Name"])) == workers


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in (("workers", 5000), ("cores", 20), ("processes", 4)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--upset", action="store_true", help="then restart, drain, freeze and empty it")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    names = [f"worker{number}" for number in range(options.workers)]
    shares = [names[first :: options.processes] for first in range(options.processes)]
    context = multiprocessing.get_context("spawn")
    with temporary_pool(f"EXTRA_WORKERS = {' '.join(names)}\n", cpus=1) as pool:
        hosts = [
            context.Process(target=run_workers, args=(pool.home, share, options.cores)) for share in shares
        ]
        for host in hosts:
            host.start()
        try:
            measure(pool, hosts, options.workers, options.workers * options.cores)
            if options.upset:
                upset(pool, [psutil.Process(host.pid) for host in hosts], names)
        finally:
            for host in hosts:
                host.kill()


if __name__ == "__main__":
    main()
