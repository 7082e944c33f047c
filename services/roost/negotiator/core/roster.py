"""The machines that are heard from, and which of them the picture of the pool is behind on."""

from collections.abc import Iterable

from roost.wire.machines import ABSENT_SECONDS, Offer


class Roster:
    def __init__(self, now: float) -> None:
        self.offers: dict[str, Offer] = {}
        self.unread: dict[str, None] = {}
        self._heard_at: dict[str, float] = {}
        self._now = now
        # No machine can have been silent for too long before then.
        self._absence_at = now

    def note(self, name: str, offer: Offer, now: float) -> None:
        # A heartbeat that says nothing new is no reason for a pass. One that asks may be of a restart.
        if offer.asks_if_movable or self.offers.get(name) != offer:
            self.offers[name], self.unread[name] = offer, None
        self._advance(now)
        self._heard_at[name] = now

    def drop(self, name: str) -> None:
        self.offers.pop(name, None)
        self._heard_at.pop(name, None)
        self.unread[name] = None

    def reread(self, names: Iterable[str]) -> None:
        self.unread |= dict.fromkeys(names)

    def excuse_all(self, now: float) -> None:
        self._now, self._heard_at = now, dict.fromkeys(self._heard_at, now)

    def silent(self, now: float) -> list[str]:
        self._advance(now)
        if 0 < self._absence_at - now <= ABSENT_SECONDS:
            return []
        recent = (at for at in self._heard_at.values() if now - at <= ABSENT_SECONDS)
        self._absence_at = min(recent, default=now) + ABSENT_SECONDS
        return [name for name, at in self._heard_at.items() if now - at > ABSENT_SECONDS]

    def _advance(self, now: float) -> None:
        if now < self._now:
            self._heard_at = {name: at - (self._now - now) for name, at in self._heard_at.items()}
        self._now = now
