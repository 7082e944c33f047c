"""What the shadow makes of a batch of steps."""

import pytest

from roost.classad import Expr, evaluate
from roost.formats.dag import Progress, read_dag
from roost.formats.errors import FormatError
from roost.formats.submit import SubmitContext
from roost.shadow.workflow_jobs import jobs_for
from roost.wire.steps import Action, Loaded, Task


def describe(folder, submit, values, batched, place="", **fields):
    (folder / "n.sub").write_text(f"executable = /bin/true\n{submit}\n")
    (folder / "w.dag").write_text(
        "".join(f'JOB n{n} n.sub\nVARS n{n} {place} x="{x}"\n' for n, x in enumerate(values))
    )
    loaded = Loaded(read_dag(["w.dag"], folder)[0], {})
    steps = [(Task(n, Action.JOB, Progress(1), n, **fields), 10 + n) for n in range(len(values))]
    found = {}
    for batch in [steps] if batched else ([step] for step in steps):
        found |= jobs_for(loaded, batch, SubmitContext(folder, {}, "alice", 0))
    return [str(jobs) if isinstance(jobs, FormatError) else jobs.table for _, jobs in sorted(found.items())]


@pytest.mark.parametrize(
    ("submit", "values"),
    [
        ("arguments = $(x) $(JOB) $(Cluster).$(Process) $(Step)\noutput = $(JobId).out", ["a", "$(JOB)", ""]),
        ("request_memory = $(x)\n+Size = $INT(x) * 2", ["100", "2048"]),
        ("if $(x)\nrequest_gpus = 1\nendif", ["true", "false", "true"]),
        ("universe = $(x)", ["vanilla", "local"]),
        ("queue $(x)", ["1", "3"]),
        ("arguments = $(item) $(Row)\nqueue item in $(x)", ["a", "b"]),
        ("request_cpus = $(x)", ["1", "1 +", "2"]),
        ("x = $(x) more\narguments = $(x)", ["a", "b"]),
        ("x = fixed\narguments = $(x)", ["a", "b"]),
        ("arguments = [$(x)]", ["a", "$(x)b", "c", " d ", "e\\\\", "f"]),
        ("$(x) = 7\narguments = $(a:0) $(b:0)", ["a", "b"]),
        ("include command : /bin/echo arguments = $(x)", ["a", "b"]),
        ("transfer_input_files = $(x)", ["large", "n.sub"]),
    ],
)
@pytest.mark.parametrize("place", ["PREPEND", "APPEND"])
def test_nodes_get_the_same_jobs_in_a_batch_as_alone(tmp_path, submit, values, place):
    (tmp_path / "large").write_bytes(bytes(3 << 20))
    together = describe(tmp_path, submit, values, True, place)
    assert together == describe(tmp_path, submit, values, False, place)
    assert place == "APPEND" or not isinstance(together[0], str)


def test_a_retry_asks_for_no_less_memory_than_was_learnt(tmp_path):
    tables = describe(
        tmp_path, "request_memory = $(x)", ["100", "9000", "Base + 1"], True, least_memory_mb=512
    )
    small, large, computed = (table.common["RequestMemory"] for table in tables)
    assert (small, large) == (512, 9000)
    assert isinstance(computed, Expr) and evaluate(computed.text.replace("Base", "1")) == 512
