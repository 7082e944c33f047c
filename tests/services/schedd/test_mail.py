from email import message_from_bytes

import pytest

from roost.classad import Expr
from roost.formats.settings.queue import MailSettings
from roost.schedd.postman import compose
from roost.wire import queue as wire
from tests.simulation.world import World

SENDMAIL, MAIL = MailSettings(["sendmail"], True, "example.org"), MailSettings(["mail"], False, "example.org")


@pytest.mark.parametrize(
    ("notification", "expected"),
    [
        (0, []),
        (1, ["0 succeeded", "1 failed", "2 held"]),
        (2, ["0 succeeded", "1 failed"]),
        (3, ["1 failed", "2 held"]),
        (4, ["0 started", "1 started", "2 started", "3 started"]),
    ],
)
def test_notification_chooses_the_occasions(notification, expected):
    world = World()
    cluster = world.submit(4, JobNotification=notification, Code=[0, 1, 2, 0], OnExitHold=Expr("Code == 2"))
    world.run(1)
    world.control(wire.VacateJobs, cluster, 0)
    world.control(wire.HoldJobs, cluster, 3)
    world.run(20)
    assert sorted(f"{letter.job.proc} {letter.what}" for letter in world.replayed().letters) == expected


@pytest.mark.parametrize(
    ("notify_user", "to"),
    [
        ("ana@example.com, ben", ["ana@example.com", "ben@example.org"]),
        *[
            (text, ["sim@example.org"])
            for text in ("a@example.com\nBcc: b@example.com", "-oQ/tmp", "|cat", "/tmp/file", "<your email>")
        ],
    ],
)
def test_users_text_stays_text(notify_user, to):
    world = World()
    text = "x\n~!touch file\r\n.\nBcc: b@example.com"
    world.submit(JobNotification=2, NotifyUser=notify_user, Arguments=text, EmailAttributes="Note", Note=text)
    world.run(20)
    letters = world.schedd.queue.letters
    command, raw = compose(letters, SENDMAIL)
    message = message_from_bytes(raw)
    assert (command, message["To"], message["Bcc"]) == (["sendmail", "-i", *to], ", ".join(to), None)
    command, body = compose(letters, MAIL)
    assert command == ["mail", "-s", "[Roost] Job 1.0: succeeded", *to]
    assert b"Note = " in body and all(line[:2] in (b"", b"  ", b"Jo") for line in body.splitlines())


def test_a_sweep_makes_one_mail_that_leads_with_its_failures():
    world = World(machines=["NUM_CPUS = 64"])
    world.submit(150, JobNotification=2, Code=[0] * 149 + [1])
    world.run(40)
    command, body = compose(world.schedd.queue.letters, MAIL)
    assert command[2] == "[Roost] Jobs: 149 succeeded, 1 failed"
    assert body.startswith(b"Job 1.149: failed") and b"50 others" in body
