import pytest

from roost.formats.settings.registry import RegistrySettings
from roost.registrar.core.requests import MAX_MEMBERS, decide
from roost.registrar.core.roster import Member, Roster, apply
from roost.wire import membership as wire
from roost.wire.addresses import Address, Role
from roost.wire.errors import RefusedError
from roost.wire.logins import Trust


def test_the_last_place_in_a_pool_is_given_and_the_next_is_refused():
    roster, token = Roster(), wire.digest_of("token")
    settings = RegistrySettings(key=b"", servers=[], trust=Trust(), uid_domain="example.org")
    roster.members["worker"] = dict.fromkeys(map(str, range(MAX_MEMBERS - 1)), Member())

    def ask(caller, request):
        for event in decide(roster, settings, caller, request, 0.0)[0]:
            apply(roster, event)

    ask(Address(Role.ADMIN, "root"), wire.Invite("worker", "fleet", token, reusable=True))
    ask(wire.guest_of(token), wire.Enrol(name="last", digest=wire.digest_of("one")))
    with pytest.raises(RefusedError, match="100,000 workers, which is the limit"):
        ask(wire.guest_of(token), wire.Enrol(name="extra", digest=wire.digest_of("two")))
    assert len(roster.members["worker"]) == MAX_MEMBERS
