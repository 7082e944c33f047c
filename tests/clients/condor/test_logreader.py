import pytest

from roost.condor.logreader import LogReader
from roost.formats import eventlog as log
from roost.formats.errors import FormatError

HEAD = (1234, 5, 1_700_000_000)
USED = log.Usage(61, 2, 300, 40)
TABLE = (
    log.Resource("Cpus", 0.25, 1, 1),
    log.Resource("GPUs", None, None, 0),
    log.Resource("Memory", 9, 128, 256),
)
EVENTS = [
    log.Submitted(*HEAD, "<host>", "a note", "A"),
    log.Executing(*HEAD, "<host>", "slot1@host", "/scratch", 2, 128, 1024),
    log.Evicted(*HEAD, "drained", USED, TABLE),
    log.Terminated(*HEAD, 3, run=USED, total=USED, resources=TABLE),
    log.Terminated(*HEAD, signal=9, core_file="/core"),
    log.ImageSizeUpdated(*HEAD, 1, 2, 3),
    log.ShadowException(*HEAD, "broken", USED),
    log.Aborted(*HEAD, "000 (1.0.0) <&> C:\\x"),
    log.Suspended(*HEAD, 4),
    log.Unsuspended(*HEAD),
    log.Held(*HEAD, "Code red", 13, -2),
    log.Released(*HEAD),
    log.NodeExecuting(*HEAD, "<host>", "slot1@host", node=2),
    log.NodeTerminated(*HEAD, 1, node=2),
    log.PostScriptTerminated(*HEAD, 1, dag_node="A"),
    log.RemoteError(*HEAD, "slot1@host", "no file", 12, 2),
    log.Disconnected(*HEAD, "slot1@host", "<host>", "silent"),
    log.Reconnected(*HEAD, "slot1@host", "<host>"),
    log.ReconnectFailed(*HEAD, "slot1@host", "lease over"),
    log.FileTransfer(*HEAD, "output", "started", "<host>", 3),
    log.FileTransfer(*HEAD, "input", "queued"),
]


def read(path, form, newline="\n"):
    path.write_text(
        "".join(log.format_event(event, log.log_format(form)) for event in EVENTS), newline=newline
    )
    return [(entry.number, entry.job, entry.attributes()) for entry in LogReader(path).read()]


@pytest.mark.parametrize(("form", "newline"), [("", "\n"), ("", "\r\n"), ("xml", "\n")])
def test_every_form_gives_the_attributes_of_the_json_form(tmp_path, form, newline):
    expected = read(tmp_path / "json", "json")
    assert [(number, job) for number, job, _ in expected] == [
        (event.number, (1234, 5, 0)) for event in EVENTS
    ]
    assert read(tmp_path / "other", form, newline) == expected


@pytest.mark.parametrize("form", ["", "xml", "json"])
def test_an_event_is_given_once_and_only_when_it_is_whole(tmp_path, form):
    texts = [log.format_event(event, log.log_format(form)) for event in EVENTS[:4]]
    with open(tmp_path / "log", "w") as file:
        reader, found = LogReader(file.name), []
        for character in "".join(texts):
            print(character, end="", file=file, flush=True)
            found += reader.read()
    assert [entry.text for entry in found] == texts


@pytest.mark.parametrize(("line", "count"), [("queue\n", 1), ("1 2 3\n", 1_000_000)])
def test_a_file_that_is_no_log_is_refused(tmp_path, line, count):
    (tmp_path / "data").write_text(line * count)
    with pytest.raises(FormatError, match=r"not a job event log|no event ends"):
        list(LogReader(tmp_path / "data").read())
