from roost.classad import ClassAd, Expr, evaluate_attribute
from roost.runtime.turnstile import MAX_WAITING, MAX_WAITING_BYTES, Turnstile
from roost.wire.addresses import Address, Role, shadow_of
from roost.wire.bus import Envelope
from roost.wire.message import Done, Refusal

ANA, BEN, ADMIN = Address(Role.USER, "ana"), Address(Role.USER, "ben"), Address(Role.ADMIN, "root")
# Its value takes 600,000 steps to read ten times.
LONG = ClassAd({"Text": "x" * 960_000, "Size": Expr("size(Text)")})


def requests(sender, count):
    return [Envelope(sender, Done(), f"inbox.{n}") for n in range(count)]


def admit(turnstile, items, per_second, now, work=lambda item: None):
    admitted, refusals = turnstile.admit(items, per_second, now)
    return [work(item) or item for item in admitted], refusals


def evaluate_at_length(request):
    if request.sender == ANA:
        for _ in range(10):
            evaluate_attribute("Size", LONG)


def test_a_flood_waits_in_order_at_its_rate_and_delays_nobody_else():
    turnstile, flood = Turnstile(lambda _: False), requests(ANA, 100)
    others = requests(BEN, 5) + requests(ADMIN, 500) + ["a timer"]
    passed, refusals = admit(turnstile, flood + others, 10, now := 1000.0)
    assert not refusals and all(item in passed for item in others)
    passed = [item for item in passed if item not in others]
    assert 20 <= len(passed) <= 21
    while due_at := turnstile.due_at():
        passed += admit(turnstile, [], 10, now := due_at + 1e-6)[0]
    assert passed == flood and 7.5 < now - 1000 < 8.5


def test_costly_requests_take_turns_and_too_many_are_refused():
    turnstile = Turnstile(lambda _: True)
    passed, refusals = admit(turnstile, requests(ANA, MAX_WAITING + 3) + requests(BEN, 2), 1000, 0.0)
    assert [item.sender for item in passed] == [ANA, BEN]
    assert len(refusals) == 3 and "MAX_REQUESTS_PER_SECOND" in refusals[0].message.reason


def test_a_clock_set_back_locks_nobody_out():
    turnstile = Turnstile(lambda _: False)
    admit(turnstile, requests(ANA, 100), 10, 1e9)
    admit(turnstile, [], 10, 1000.0)
    assert turnstile.due_at() < 1001


def test_requests_that_turn_out_costly_end_their_senders_turn_and_are_paid_for():
    turnstile, waiting = Turnstile(lambda _: False), requests(ANA, 10)
    for _ in range(3):
        passed, _ = admit(turnstile, waiting + requests(BEN, 5), 1000, 0.0, evaluate_at_length)
        assert sorted(item.sender for item in passed) == [ANA] + [BEN] * 5
        waiting = []
    assert admit(turnstile, [], 1000, 0.0)[0] == []
    assert admit(turnstile, [], 1000, turnstile.due_at() + 1e-6)[0]


def test_a_question_answered_later_in_the_turn_is_paid_for_too():
    turnstile = Turnstile(lambda _: False)
    for question in turnstile.metered(admit(turnstile, requests(ANA, 4), 1000, 0.0)[0]):
        evaluate_at_length(question)
    passed, _ = admit(turnstile, requests(ANA, 1) + requests(BEN, 1), 1000, 0.0)
    assert [item.sender for item in passed] == [BEN]


def test_shadows_on_many_hosts_share_their_users_allowance():
    def passed(hosts):
        shadows = [shadow_of("ana", f"host{n % hosts}") for n in range(100)]
        return len(admit(Turnstile(lambda _: False), [requests(one, 1)[0] for one in shadows], 1, 0.0)[0])

    assert passed(hosts=100) == passed(hosts=1) < 25


def test_large_requests_cannot_pile_up():
    large = [Envelope(ANA, Refusal("x" * (MAX_WAITING_BYTES // 4)), "inbox")] * 6
    turnstile = Turnstile(lambda _: True)
    assert len(admit(turnstile, large, 1000, 0.0)[1]) == 2
    assert len(admit(turnstile, large, 1000, 0.0)[1]) == 5
