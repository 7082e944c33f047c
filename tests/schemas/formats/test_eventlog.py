import json
import re
from typing import get_args
from xml.etree import ElementTree

import msgspec
import pytest

from roost.formats import eventlog as log

UTC = log.LogFormat(utc=True)
JOB = (7, 1, 86_400.25)
RUN = log.Usage(90_061, 2, 10, 20)


def every_event(text):
    """One of each kind, with `text` wherever there is room for any."""
    for kind in get_args(log.LogEvent):
        fields = {}
        for field in msgspec.structs.fields(kind):
            if field.type is str:
                fields[field.name] = text
            elif field.required:
                fields[field.name] = (*get_args(field.type), 1)[0]
        yield kind(**fields)


def test_a_termination_is_written_with_its_usage_and_resources():
    resources = (log.Resource("Cpus", 0.5, 1, 1), log.Resource("Memory", 12, 100, 128))
    assert log.format_event(log.Terminated(*JOB, 3, run=RUN, total=RUN, resources=resources), UTC) == (
        "005 (007.001.000) 1970-01-02 00:00:00Z Job terminated.\n"
        "\t(1) Normal termination (return value 3)\n"
        "\t\tUsr 1 01:01:01, Sys 0 00:00:02  -  Run Remote Usage\n"
        "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage\n"
        "\t\tUsr 1 01:01:01, Sys 0 00:00:02  -  Total Remote Usage\n"
        "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Total Local Usage\n"
        "\t10  -  Run Bytes Sent By Job\n"
        "\t20  -  Run Bytes Received By Job\n"
        "\t10  -  Total Bytes Sent By Job\n"
        "\t20  -  Total Bytes Received By Job\n"
        "\tPartitionable Resources :    Usage  Request Allocated \n"
        "\t   Cpus                 :     0.50        1         1 \n"
        "\t   Memory (MB)          :    12         100       128 \n"
        "\n\tJob terminated of its own accord at 1970-01-02T00:00:00Z with exit-code 3.\n"
        "...\n"
    )


@pytest.mark.parametrize(
    ("event", "number", "start"),
    [
        (log.Submitted(*JOB, "<h>", dag_node="A"), 0, "Job submitted from host: <h>\n    DAG Node: A\n..."),
        (log.Executing(*JOB, "<h>", "s@h"), 1, "Job executing on host: <h>\n\tSlotName: s@h\n\tCpus = 1\n"),
        (log.Held(*JOB, "why", 3, 4), 12, "Job was held.\n\twhy\n\tCode 3 Subcode 4\n..."),
        (log.NodeExecuting(*JOB, "<h>", node=2), 14, "Node 2 executing on host: <h>\n"),
        (
            log.NodeTerminated(*JOB, signal=9, node=2),
            15,
            "Node 2 terminated.\n\t(0) Abnormal termination (signal 9)\n\t(0) No core file\n",
        ),
        (
            log.PostScriptTerminated(*JOB, 1, dag_node="B"),
            16,
            "POST Script terminated.\n\t(1) Normal termination (return value 1)\n    DAG Node: B\n...",
        ),
        (log.FileTransfer(*JOB, "output", "finished"), 40, "Finished transferring output files\n..."),
    ],
)
def test_an_event_has_the_number_and_words_that_readers_expect(event, number, start):
    assert log.format_event(event, UTC).startswith(f"{number:03} (007.001.000) 1970-01-02 00:00:00Z {start}")


@pytest.mark.parametrize("text", ["a\n...\n005 (001.000.000) forged", "...", "a\r\u2028...", "\ud800\0"])
def test_no_text_can_end_an_event_or_begin_another(text):
    for event in every_event(text):
        first, *middle, last = log.format_event(event).encode().decode().splitlines()
        assert last == "..."
        assert not [line for line in (first, *middle) if line.rstrip().endswith("...")]
        assert not [line for line in middle if re.match(r"\S", line)]


def test_xml_and_json_carry_the_same_attributes():
    for event in every_event('<a> & "é"'):
        as_json = json.loads(log.format_event(event, log.log_format("json")))
        as_xml = {
            a.get("n"): a[0] for a in ElementTree.fromstring(log.format_event(event, log.log_format("xml")))
        }
        assert list(as_xml) == list(as_json)
        assert all(as_xml[name].text == value for name, value in as_json.items() if isinstance(value, str))
        assert (as_json["EventTypeNumber"], as_json["MyType"]) == (event.number, event.ad_type)


def test_every_event_crosses_the_bus():
    events = list(every_event("text"))
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(events), type=list[log.LogEvent]) == events


@pytest.mark.parametrize(
    ("options", "stamp"),
    [("UTC, sub_second", "1970-01-02 00:00:00.250Z"), ("json !JSON !iso_date utc", "01/02 00:00:00Z")],
)
def test_options_choose_the_time_stamp(options, stamp):
    assert f") {stamp} Job" in log.format_event(log.Unsuspended(*JOB), log.log_format(options))


def test_an_unknown_option_is_refused():
    with pytest.raises(ValueError, match="'yaml' is not one of"):
        log.log_format("YAML")
