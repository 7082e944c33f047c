"""A pool on a nats-server that the site runs, and a pool under the site's certificate."""

import socket
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from roost.master.program import find_nats_server, unfitness
from tests.pools import RealPool, free_port, until


@pytest.fixture
def certificate(tmp_path):
    """Its own authority, for 127.0.0.1."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=site"),
        datetime.now(UTC),
    )
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    signed = draft.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
    )
    (tmp_path / "site.pem").write_bytes(signed.sign(key, SHA256()).public_bytes(Encoding.PEM))
    (tmp_path / "site.key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return tmp_path / "site.pem", tmp_path / "site.key"


@pytest.fixture
def site(tmp_path, certificate):
    servers = []

    def start(accounts, sync="always"):
        port = free_port()
        (tmp_path / "nats.conf").write_text(
            f'listen: "127.0.0.1:{port}"\n'
            f'jetstream {{ store_dir: "{tmp_path}/{port}", sync_interval: "{sync}" }}\n'
            f'tls {{ cert_file: "{certificate[0]}", key_file: "{certificate[1]}" }}\n{accounts}'
        )
        command = [find_nats_server(print), "--config", tmp_path / "nats.conf"]
        servers.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        until(lambda: listens(port))
        return "--bus", f"127.0.0.1:{port}", "--ca", certificate[0]

    yield start
    for server in servers:
        server.kill()
        server.wait()


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def join_a_user(pool, folder):
    user = RealPool(folder / "user")
    user.roost("join", input=pool.json("user", "add", "alice")["token"])
    try:
        assert user.json("q") == []
        assert len({slot["Machine"] for slot in user.json("status")}) == 1
    finally:
        user.close()


@pytest.mark.slow
def test_a_sites_server_carries_the_pool_once_it_syncs_and_confines_logins(site, pool, tmp_path):
    accounts = pool.roost("bus").stdout
    assert "any subject" in pool.roost("up", "--detach", *site(""), code=1).stderr
    assert "does not sync" in pool.roost("up", "--detach", *site(accounts, sync="2m"), code=1).stderr
    pool.roost("up", "--detach", *site(accounts))
    assert "nats" not in {process["role"] for process in pool.json("ps")}
    held = pool.submit("/bin/true", hold=True)
    pool.kill("schedd")
    assert pool.ad(held)["JobStatus"] == 5
    pool.roost("rm", held)
    join_a_user(pool, tmp_path)


@pytest.mark.slow
def test_a_personal_pool_is_opened_under_the_sites_certificate_and_keeps_its_history(
    pool, certificate, tmp_path
):
    pool.up()
    assert pool.sdk.wait(done := pool.submit("/bin/true")).ok
    assert "personal pool" in pool.roost("user", "add", "alice", code=1).stderr
    pem, key = certificate
    pool.roost(
        "restart", "--listen", f"127.0.0.1:{free_port()}", "--cert", pem, "--cert-key", key, "--ca", pem
    )
    assert len(pool.json("history", done)) == 1
    join_a_user(pool, tmp_path)


@pytest.mark.parametrize(
    ("version", "personal", "shared"),
    [("2.9.10", False, False), ("2.10.27", True, True), ("2.11.14", True, False), ("2.12.6", True, True)],
)
def test_servers_that_do_not_sync_or_that_leak_subjects_are_refused(version, personal, shared):
    assert (unfitness(version, False) is None, unfitness(version, True) is None) == (personal, shared)
