import pickle

import pytest

from roost.condor.bindings import classad2, htcondor2
from tests.pools import until


@pytest.fixture
def schedd(shared, monkeypatch):
    monkeypatch.setenv("ROOST_HOME", str(shared.home))
    monkeypatch.chdir(shared.work)
    return htcondor2.Schedd()


def test_an_ad_holds_python_values_and_expressions():
    ad = classad2.ClassAd(
        {"A": 2, "List": [1, "x", None], "Inner": {"b": 1.5}, "Sum": classad2.ExprTree("a+1")}
    )
    assert (ad["a"], ad["list"], ad["Inner"]["B"]) == (2, [1, "x", classad2.Value.Undefined], 1.5)
    assert (str(ad["Sum"]), ad.eval("Sum"), str(ad.lookup("A")), ad.get("Absent")) == ("a + 1", 3, "2", None)
    assert classad2.parseOne(ad.printOld()) == classad2.ClassAd(repr(ad)) == ad
    assert classad2.unquote(classad2.quote('a "\\')) == 'a "\\'
    assert ad.matches(classad2.ClassAd("Requirements = TARGET.A == 2"))
    with pytest.raises(classad2.ClassAdException):
        classad2.ExprTree("1 +")


def test_a_submit_is_a_mapping_with_a_queue_statement():
    submit = htcondor2.Submit('# note\nA = 1\n+B = "x"\na = $(A) \\\n2\nqueue 3')
    assert (dict(submit), submit.getQArgs()) == ({"a": "1 2", "MY.B": '"x"'}, "3")
    assert str(submit) == 'a = 1 2\nMY.B = "x"\nqueue 3\n'
    with pytest.raises(ValueError, match="NAME = value"):
        htcondor2.Submit("include : other.sub")


async def test_jobs_are_submitted_edited_released_and_followed_from_inside_an_event_loop(schedd):
    submit = htcondor2.Submit(
        {"executable": "/bin/sh", "arguments": "\"-c 'exit $(code)'\"", "log": "b.log"}, hold=True
    )
    result = schedd.submit(submit, itemdata=iter([{"code": "0"}, {"code": "3"}]))
    assert (result.num_procs(), result.clusterad()["Cmd"]) == (2, "/bin/sh")
    log = htcondor2.JobEventLog("b.log")
    assert [event.proc for event in log.events(0) if event.type == htcondor2.JobEventType.SUBMIT] == [0, 1]

    assert schedd.edit([f"{result.cluster()}.1"], "Note", classad2.quote("hi")) == 1
    (ad,) = schedd.query('Note == "hi"', ["JobStatus"])
    assert dict(ad) == {"JobStatus": htcondor2.JobStatus.HELD, "ClusterId": result.cluster(), "ProcId": 1}
    assert schedd.act(htcondor2.JobAction.Hold, result.cluster())["TotalAlreadyDone"] == 2
    assert schedd.act(htcondor2.JobAction.Release, "JobStatus == 5")["TotalSuccess"] == 2

    codes = {}
    for event in pickle.loads(pickle.dumps(log)).events(30):
        assert event.type != htcondor2.JobEventType.SUBMIT
        if event.type == htcondor2.JobEventType.JOB_TERMINATED:
            codes[event.proc] = event["ReturnValue"]
        if len(codes) == 2:
            break
    assert codes == {0: 0, 1: 3}
    until(lambda: not schedd.query())
    assert [dict(ad) for ad in schedd.history("ExitCode > 0", ["Note"], since=1_800_000_000)] == [
        {"Note": "hi"}
    ]


def test_a_queue_statement_makes_its_jobs_and_mistakes_raise(schedd):
    submit = htcondor2.Submit("executable = /bin/true\nhold = true\n+N = $(n)\nqueue 2 n from (\n4\n5\n)")
    schedd.submit(submit)
    schedd.submit(submit, count=1)
    assert schedd.query(projection=["N"], callback=lambda ad: ad["N"]) == [4, 4, 5, 5, 4, 5]
    with pytest.raises(htcondor2.HTCondorException, match="absent"):
        schedd.submit(htcondor2.Submit(executable="absent"))
    assert schedd.act(htcondor2.JobAction.Remove, [])["TotalSuccess"] == 0


def test_the_collector_has_slots_and_the_queue(schedd):
    collector = htcondor2.Collector()
    (slot,) = collector.query(htcondor2.AdType.Startd, "PartitionableSlot", ["TotalCpus"])
    assert (slot["TotalCpus"], slot["MyType"]) == (4, "Machine")
    assert htcondor2.Schedd(collector.locate(htcondor2.DaemonType.Schedd)).query() == []
    with pytest.raises(htcondor2.HTCondorException, match="ROOST_HOME"):
        htcondor2.Collector("elsewhere.example")
