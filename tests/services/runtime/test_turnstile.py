from roost.runtime.turnstile import MAX_WAITING, Turnstile
from roost.wire.addresses import Address, Role
from roost.wire.bus import Envelope
from roost.wire.message import Done

ANA, BEN, ADMIN = Address(Role.USER, "ana"), Address(Role.USER, "ben"), Address(Role.ADMIN, "root")


def requests(sender, count):
    return [Envelope(sender, Done(), f"inbox.{n}") for n in range(count)]


def test_a_flood_waits_in_order_at_its_rate_and_delays_nobody_else():
    turnstile, flood = Turnstile(lambda _: False), requests(ANA, 100)
    others = requests(BEN, 5) + requests(ADMIN, 500) + ["a timer"]
    passed, refusals = turnstile.admit(flood + others, 10, now := 1000.0)
    assert not refusals and all(item in passed for item in others)
    passed = [item for item in passed if item not in others]
    assert 20 <= len(passed) <= 21
    while due_at := turnstile.due_at():
        passed += turnstile.admit([], 10, now := due_at + 1e-6)[0]
    assert passed == flood and 7.5 < now - 1000 < 8.5


def test_costly_requests_take_turns_and_too_many_are_refused():
    turnstile = Turnstile(lambda _: True)
    passed, refusals = turnstile.admit(requests(ANA, MAX_WAITING + 3) + requests(BEN, 2), 1000, 0.0)
    assert [item.sender for item in passed] == [ANA, BEN]
    assert len(refusals) == 3 and "MAX_REQUESTS_PER_SECOND" in refusals[0].message.reason


def test_a_clock_set_back_locks_nobody_out():
    turnstile = Turnstile(lambda _: False)
    turnstile.admit(requests(ANA, 100), 10, 1e9)
    turnstile.admit([], 10, 1000.0)
    assert turnstile.due_at() < 1001
