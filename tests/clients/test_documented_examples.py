import json
import re
from pathlib import Path

import jsonschema
import nats
import pytest
from msgspec import msgpack

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def run_examples(shared, monkeypatch):
    monkeypatch.chdir(shared.work)
    monkeypatch.setenv("ROOST_HOME", str(shared.home))
    names = {"__name__": "__main__"}

    def run(page):
        text = (DOCS / page).read_text()
        examples = list(re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
        assert examples
        for example in examples:
            padding = "\n" * text.count("\n", 0, example.start(1))
            exec(compile(padding + example[1], DOCS / page, "exec"), names)

    yield run
    if "pool" in names:
        names["pool"].close()


def test_the_examples_of_the_sdk_work(run_examples):
    run_examples("sdk.md")


def test_a_client_that_knows_only_the_contract_runs_jobs(run_examples, monkeypatch):
    exchanges, request = [], nats.NATS.request

    async def recording(client, subject, body, **options):
        reply = await request(client, subject, body, **options)
        exchanges.append((subject, msgpack.decode(body), msgpack.decode(reply.data)))
        return reply

    monkeypatch.setattr(nats.NATS, "request", recording)
    run_examples("wire.md")
    contract = json.loads((DOCS / "wire.json").read_text())
    jsonschema.Draft202012Validator.check_schema(contract)

    def is_valid(message):
        return jsonschema.Draft202012Validator(contract | {"$ref": f"#/$defs/{message['type']}"}).is_valid(
            message
        )

    assert len(exchanges) == 4
    for subject, sent, received in exchanges:
        assert (
            received["type"]
            in contract["subjects"][re.sub(r"\.\w+\.[^.]+", ".{login}", subject, count=1)][sent["type"]]
        )
        assert is_valid(sent) and is_valid(received)
    assert not is_valid({"type": "WatchJobs", "targets": [[-1, None]], "seconds": 1})
