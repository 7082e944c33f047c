import pytest
from structlog.testing import CapturingLogger

from roost.classad import Expr
from roost.formats.settings.machine import CronSettings
from roost.runtime.inbox import Inbox
from roost.startd.core.state import Publication
from roost.startd.cron import MAX_ATTRIBUTES, MAX_TAGS, Cron
from tests.services.startd.worker import PATIENCE_SECONDS, state_of


class Scripts:
    def __init__(self):
        self.inbox = Inbox()
        self.cron = Cron(self.inbox)

    async def run(self, script, **settings):
        await self.cron.configure([CronSettings("probe", ["/bin/sh", "-c", script], **settings)])

    async def published(self, count):
        found = []
        while len(found) < count:
            more = await self.inbox.take(PATIENCE_SECONDS)
            assert more
            found += [(each.tag, each.publication) for each in more]
        return found[:count]


@pytest.fixture
async def scripts():
    scripts = Scripts()
    yield scripts
    await scripts.cron.configure([])


@pytest.fixture
def said(monkeypatch):
    monkeypatch.setattr("roost.startd.cron.log", log := CapturingLogger())
    return log.calls


async def test_output_is_read_as_people_write_it_and_bad_lines_are_skipped(scripts):
    text = r"\357\273\277A = 1\r\n\r\n# note\nwhat?\nB = (\n  C=A + 1\nD = \"x\""
    await scripts.run(f'printf "{text}"', mode="oneshot")
    assert await scripts.published(1) == [("", Publication([], {"A": 1, "C": Expr("A + 1"), "D": "x"}))]


async def test_a_lasting_script_publishes_at_each_dash_and_ends_with_its_setting(scripts):
    await scripts.run(
        "echo Pid = $$; echo -; echo SlotID = 2; echo Hot = true; echo - two; sleep 60", mode="waitforexit"
    )
    (_, first), second = await scripts.published(2)
    assert second == ("two", Publication([2], {"Hot": True}))
    await scripts.cron.configure([])
    assert state_of(first.ad["Pid"]) is None


async def test_a_late_script_is_killed_and_run_again(scripts):
    await scripts.run("echo Pid = $$; echo -; sleep 60", period_seconds=0.2, kill_when_late=True)
    (_, first), (_, second) = await scripts.published(2)
    assert first != second and state_of(first.ad["Pid"]) is None


async def test_a_script_that_fails_without_a_word_withdraws_nothing(scripts, tmp_path):
    script = "echo >> runs; [ $(wc -l < runs) -gt 2 ] && echo Runs = 3"
    await scripts.run(script, period_seconds=0.01, cwd=str(tmp_path))
    assert await scripts.published(1) == [("", Publication([], {"Runs": 3}))]


@pytest.mark.parametrize("extra", [0, 1])
async def test_attributes_past_the_limit_are_left_out(scripts, said, extra):
    await scripts.run(f"seq -f 'A%g = 1' {MAX_ATTRIBUTES + extra}", mode="oneshot")
    ((_, publication),) = await scripts.published(1)
    assert list(publication.ad) == [f"A{number + 1}" for number in range(MAX_ATTRIBUTES)]
    assert [call.kwargs["cause"] for call in said] == ["it printed more than 1000 attributes"] * extra


@pytest.mark.parametrize("extra", [0, 1])
async def test_ads_past_the_limit_are_left_out_and_the_others_still_change(scripts, said, extra):
    await scripts.run(f"seq -f '- %g' {MAX_TAGS + extra}; echo A = 1; echo - 1", mode="oneshot")
    *first, last = await scripts.published(MAX_TAGS + 1)
    assert (len(dict(first)), last) == (MAX_TAGS, ("1", Publication([], {"A": 1})))
    assert [call.kwargs["cause"] for call in said] == [
        "it printed more than 256 differently named ads"
    ] * extra
