"""The shadow's side of a workflow, between a dagman and a schedd that the test plays on a real bus."""

import asyncio

from roost.formats.dag import Options, Progress, read_dag
from roost.formats.home import Home
from roost.runtime import turnstile
from roost.runtime.daemon import Daemon
from roost.shadow.workflows import Workflows
from roost.wire.addresses import DAGMAN, SCHEDD, Address, Role
from roost.wire.bus import Bus, Envelope
from roost.wire.queue import Accepted, ClusterReserved
from roost.wire.steps import Action, Answer, Answers, Loaded, Task, Tasks
from roost.wire.tracking import EachAnswered, ReserveClusters, SubmitEach
from tests.servers import Server

SHADOW = Address(Role.SHADOW, "alice")


async def test_a_request_that_a_crowded_schedd_turns_away_is_made_again(tmp_path, monkeypatch):
    """An earlier copy may still be waiting there, so to give the step up could run its node twice."""
    monkeypatch.setattr(turnstile, "MAX_WAITING", 0)
    (tmp_path / "a.dag").write_text("JOB A {\nexecutable = /bin/true\n}\n")
    loaded = Loaded(read_dag(["a.dag"], tmp_path, Options())[0], {})
    server, heard = Server(tmp_path / "nats", [SCHEDD, DAGMAN, SHADOW]), asyncio.Queue()
    daemon = Daemon(server.credentials(SHADOW), Home(tmp_path), None, {}, print)
    schedd, dagman = [await Bus.connect(server.credentials(login)) for login in (SCHEDD, DAGMAN)]
    workflows = Workflows(daemon)
    tasks = [asyncio.create_task(work()) for work in (daemon.link.maintain, workflows.run)]
    try:
        for bus, kinds in ((schedd, ReserveClusters | SubmitEach), (dagman, Answers)):
            await bus.listen(bus.address, {Role.SHADOW: kinds}, heard.put_nowait)
            await bus.echoes(5)
        workflows.take(Envelope(DAGMAN, Tasks(1, [Task(1, Action.JOB, Progress(1), 0, "key")], loaded)))
        async with asyncio.timeout(20):
            for reply in (ClusterReserved(7), EachAnswered([Accepted(7, 1)])):
                _, (refusal,) = turnstile.Turnstile(bool).admit([await heard.get()], 1, 0)
                await schedd.send(*refusal)
                await schedd.send((await heard.get()).reply_to, reply)
            assert (await heard.get()).message == Answers(1, [Answer(1, 7)])
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await asyncio.gather(schedd.close(), dagman.close())
        server.kill()
