"""The pool's own certificate authority. It follows from the pool's key, so control hosts agree on it."""

import ipaddress
import ssl
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from roost.runtime.files import replace_durably
from roost.wire.errors import RoostError
from roost.wire.keys import PoolKey
from roost.wire.logins import Trust

# The authority signs for this pool alone, so members check this name and may dial any address.
_SERVER_NAME = "roost"
# No host's clock can put it outside these, and no pool stops on the day that they end.
_VALID = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
_AUTHORITY = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Roost pool")])


def own_trust(key: PoolKey) -> Trust:
    return Trust(_authority(key).public_bytes(Encoding.DER), _SERVER_NAME)


def site_trust(authority_file: str, name: str = "") -> Trust:
    if not authority_file:
        return Trust(name=name)
    try:
        authorities = x509.load_pem_x509_certificates(Path(authority_file).read_bytes())
    except ValueError:
        raise RoostError(f"{authority_file} holds no certificate in PEM form") from None
    return Trust(b"".join(authority.public_bytes(Encoding.DER) for authority in authorities), name)


def check_site_certificate(certificate_file: str, key_file: str) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate_file, key_file, password="")
    except OSError as error:
        raise RoostError(
            f"{certificate_file} and {key_file} are not a certificate and its key: {error}"
        ) from None


def write_own_certificate(key: PoolKey, hosts: Iterable[str], folder: Path) -> dict[str, str]:
    """The files' paths, under nats-server's names for them. Its peers check the name of each host."""
    signer, own = key.signer("authority"), key.signer("server")
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    certificate = (
        _draft(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, _SERVER_NAME)]), own, 2)
        .add_extension(x509.SubjectAlternativeName(map(_name, (_SERVER_NAME, *hosts))), critical=False)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .sign(signer, None)
    )
    contents = {
        "ca_file": _authority(key).public_bytes(Encoding.PEM),
        "cert_file": certificate.public_bytes(Encoding.PEM),
        "key_file": own.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
    }
    for name, content in contents.items():
        replace_durably(folder / f"{name}.pem", content)
    return {name: str(folder / f"{name}.pem") for name in contents}


def _authority(key: PoolKey) -> x509.Certificate:
    signer = key.signer("authority")
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    return (
        _draft(_AUTHORITY, signer, 1)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(signer.public_key()), critical=False)
        .sign(signer, None)
    )


def _draft(subject: x509.Name, key: Ed25519PrivateKey, serial: int) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .issuer_name(_AUTHORITY)
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(serial)
        .not_valid_before(_VALID[0])
        .not_valid_after(_VALID[1])
    )


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
