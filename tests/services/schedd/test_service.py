from roost.runtime.inbox import Inbox
from roost.schedd.service import take_turn
from roost.wire.addresses import Address, Role
from roost.wire.bus import Envelope
from roost.wire.execution import AttemptStatus, Report
from roost.wire.jobs import AttemptId
from roost.wire.queue import CountJobs


async def test_a_flood_of_reports_is_taken_in_order_over_many_turns_and_a_question_overtakes_it():
    inbox = Inbox()
    reports = [
        Envelope(Address(Role.STARTD, f"node{n}"), Report([AttemptStatus(AttemptId(1, n, 1))] * 100))
        for n in range(12)
    ]
    question = Envelope(Address(Role.USER, "ana"), CountJobs(), "inbox.ana")
    for item in (*reports, question):
        inbox.put(item)
    turns = [await take_turn(inbox, 0) for _ in range(4)]
    assert turns == [[*reports[:5], question], reports[5:10], reports[10:], []]
