"""A real nats-server on loopback, set up as the master sets one up."""

import socket
import subprocess
from contextlib import suppress

from roost.master.program import find_nats_server
from roost.master.server import ServerSetup
from tests.pools import until


class Server:
    def __init__(self, folder, logins):
        self.setup = ServerSetup(folder)
        self.setup.write(logins)
        self.credentials = self.setup.credentials
        self.start()

    def start(self):
        command = [find_nats_server(print), "--config", self.setup.config_file]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        until(self._listens)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        with suppress(OSError), socket.create_connection(self.setup.address):
            return True
