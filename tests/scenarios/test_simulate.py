"""`roost simulate` as an admin would use it."""

TRACE = "; MaxNodes: 1\n; MaxProcs: 2\n" + "1 0 0 3600 2 -1 -1 2 -1 -1 1 1 1 -1 -1 -1 -1 -1\n" * 2


def test_a_trace_needs_no_pool(pool):
    pool.write("t.swf", TRACE)
    lines = pool.roost("simulate", "t.swf", "--plot", "t.svg").stdout.splitlines()
    assert lines[0].startswith("2 jobs of 1 user on 1 machine with 2 cores")
    assert [line.split()[:4] for line in lines[3:]] == [
        [policy, "100.0%", "30m", "0s"] for policy in ("current", "fifo", "easy")
    ]
    assert "t.swf: 2 jobs" in (pool.work / "t.svg").read_text()
    assert "lost.swf: cannot read it" in pool.roost("simulate", "lost.swf", code=1).stderr
    assert "such as 16x8" in pool.roost("simulate", "t.swf", "--machines", "0x1", code=2).stderr
    assert not pool.processes()


def test_history_is_replayed_on_the_pools_own_machines_with_what_its_jobs_asked_for(pool):
    pool.up(workers=2, cpus=1, config='node2.STARTD_ATTRS = Colour\nnode2.Colour = "red"')
    asks = {"requirements": 'Colour == "red"', "log": "jobs.log", "periodic_remove": "time() > 2e9"}
    assert pool.sdk.wait(pool.submit("/bin/sleep", 2, arguments="1", **asks)).ok
    pool.sdk.remove(pool.submit("/bin/true", hold="true"))

    def longest_wait(*options):
        result = pool.json("simulate", "--history", "--try", "current", *options)
        assert (result["jobs"], result["left_out"]) == (2, {"that never started": 1})
        assert result["policies"][0]["finished"] == 2
        return result["policies"][0]["longest_wait_seconds"]

    assert longest_wait() >= 1
    assert longest_wait("--machines", "2x1") < 0.5
    assert pool.json("simulate", "--history", "--skip", 1, "--jobs", 1)["jobs"] == 1
