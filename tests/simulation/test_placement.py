"""GPUs, and where a shared pool's local jobs run."""

from msgspec.structs import replace

from roost.classad import Expr
from roost.wire import queue as wire
from roost.wire.addresses import NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.machines import Offer
from roost.wire.placement import Proposals
from tests.simulation.world import World

GPU_MACHINE = "NUM_CPUS = 4\nMACHINE_RESOURCE_GPUs = 2"
LARGE = Expr("GlobalMemoryMb > 40")


def test_cores_beside_idle_gpus_are_taken_last_and_only_on_loan():
    world = World(machines=[GPU_MACHINE, "NUM_CPUS = 2"])
    world.submit(4, Seconds=1e6, Rank=Expr("GPUs"))
    world.run(1)
    assert [len(worker.processes) for worker in world.workers.values()] == [2, 2]
    borrowers = world.submit(10, Seconds=1e6)
    world.run(1)
    assert len(world.running()) == 6

    world.submit(3, RequestGPUs=1)
    world.run(1)
    assert len(world.running(RequestGPUs=1)) == 2 and not world.running(ClusterId=borrowers)
    world.run(30)
    assert len(world.running(ClusterId=borrowers)) == 2 and len(world.exits) == 3 and not world.evicted


def test_a_job_that_needs_the_whole_machine_is_not_kept_out_by_idle_gpus():
    world = World(machines=[GPU_MACHINE])
    for ad in ({"RequestCpus": 4}, {"JobUniverse": 11, "MinHosts": 4}):
        cluster = world.submit(**ad)
        world.run(1)
        world.submit(RequestGPUs=1, Seconds=1.0)
        world.run(15)
        assert (world.job(cluster)["JobStatus"], world.job(cluster)["TotalSuspensions"]) == (4, 0)


def test_a_shared_pools_local_jobs_run_only_on_their_owners_own_startd():
    world = World()
    world.negotiator.reconfigure(replace(world.negotiator.pool.settings, shared_pool=True))
    places = []
    world.on_message.append(
        lambda message: (
            isinstance(message, Proposals)
            and places.extend(place.machine for grant in message.grants for place in grant.places)
        )
    )
    ana = Address(Role.USER, "ana")
    world.submit(RequestCpus=4, Seconds=1e6)
    waiting, _ = world.submit(), world.submit(caller=ana, host="login2", JobUniverse=12)
    tempting = world.negotiator.pool.machines["node1"].offer
    for name in ("ben+login2", "ana+login1"):
        world.send(Address(Role.STARTD, name), NEGOTIATOR, tempting)
    world.run(2)
    assert places == ["node1"]
    world.control(wire.RemoveJobs, waiting)
    world.send(Address(Role.STARTD, "ana+login2"), NEGOTIATOR, Offer({}, []))
    world.run(2)
    assert places == ["node1", "ana+login2"]


def test_wide_jobs_that_waited_together_start_before_later_narrow_ones_fill_the_pool():
    world = World(machines=["NUM_CPUS = 1"] * 4)
    world.submit(Seconds=900)
    wide = [world.submit(JobUniverse=11, MinHosts=4, Seconds=900) for _ in range(2)]
    world.run(10)
    narrow = world.submit(JobUniverse=11, MinHosts=2, Seconds=5000, AcctGroupUser="ben")
    assert world.run(20000, lambda: len(world.exits) == 4)
    assert [job.cluster for job in world.exits][1:] == [*wide, narrow]


def test_a_short_jobs_claim_does_not_take_a_worse_job_ahead_of_a_better_one():
    world = World(machines=["NUM_CPUS = 1"])
    world.ask(SCHEDD, wire.SwitchQueue(paused=True))
    world.submit(2, JobPrio=[9, 0], Seconds=1e-4)
    world.submit(JobPrio=5, RequestMemory=256, Seconds=1e-4)
    # The negotiator hears of everything late.
    send = world.send
    world.send = lambda sender, to, message: world.at(
        world.now + (to == NEGOTIATOR), lambda: send(sender, to, message)
    )
    world.ask(SCHEDD, wire.SwitchQueue(paused=False))
    world.run(20)
    assert [str(job) for _, job in world.starts] == ["1.0", "2.0", "1.1"]


def with_unlike_gpus(config=""):
    """Two large GPUs, a and b, and two small ones."""
    world = World(config, ["NUM_CPUS = 16\nMACHINE_RESOURCE_GPUs = a b c d"])
    (slot,) = world.workers["node1"].machine.slots.values()
    slot.settings = replace(
        slot.settings, gpus={name: {"GlobalMemoryMb": 80 if name in "ab" else 16} for name in "abcd"}
    )
    world.run(11)
    return world


def test_a_job_for_both_large_gpus_starts_under_a_stream_that_takes_any():
    world = with_unlike_gpus()
    world.submit(500, RequestGPUs=1, Seconds=[world.random.uniform(5, 20) for _ in range(500)])
    world.run(30)
    picky = world.submit(RequestGPUs=2, RequireGPUs=LARGE)
    assert world.run(45, lambda: world.running(ClusterId=picky))
    assert world.running(ClusterId=picky)[0].run.devices == {"GPUs": ["a", "b"]}


def test_only_the_holder_of_a_suitable_gpu_is_vacated_for_it():
    world = with_unlike_gpus("PREEMPT_BY = jobprio\nPREEMPT_ACTION = vacate")
    large = world.submit(2, RequestGPUs=1, RequireGPUs=LARGE, JobPrio=1, Seconds=1e6)
    world.submit(RequestGPUs=1, Seconds=1e6)
    world.run(1)
    newcomer = world.submit(RequestGPUs=1, RequireGPUs=LARGE, JobPrio=2)
    world.run(5)
    assert world.running(ClusterId=newcomer) and [job.cluster for _, job in world.evicted] == [large]
