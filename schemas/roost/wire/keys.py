"""A pool's one secret. Control hosts that share it agree on every password and signing key unasked."""

import base64
import binascii
import hmac
import os
from typing import TYPE_CHECKING, NamedTuple, Self

from roost.wire.addresses import Address

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

KEY_BYTES = 32
_ACCOUNT_KEY_PREFIX = b"\0"


class PoolKey(NamedTuple):
    secret: bytes

    @classmethod
    def random(cls) -> Self:
        return cls(os.urandom(KEY_BYTES))

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self.secret, purpose.encode(), "sha256")

    def password(self, login: Address) -> str:
        return self.derive(f"login {login.tokens}").hex()

    def signer(self, purpose: str) -> "Ed25519PrivateKey":
        # Slow to import, and a personal pool signs nothing.
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        return Ed25519PrivateKey.from_private_bytes(self.derive(f"signer {purpose}"))

    def issuer(self) -> str:
        """The public half of the key that signs logins, in NATS's notation."""
        public = _ACCOUNT_KEY_PREFIX + self.signer("logins").public_key().public_bytes_raw()
        return base64.b32encode(public + binascii.crc_hqx(public, 0).to_bytes(2, "little")).decode()
