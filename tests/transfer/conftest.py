import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.pools import until
from tests.remote import RemotePool

# A plugin for `vault://NAME`, which keeps its files beside itself.
PLUGIN = r"""#!/bin/sh
[ "$1" = -classad ] && printf 'MultipleFileSupport = true\nSupportedMethods = "vault"\n' && exit
sed 's/^. Url = "\(.*\)"; LocalFileName = "\(.*\)" .$/\1 \2/' "$2" | while read -r url path; do
  kept="$(dirname "$0")/${url#*://}"
  if [ "$5" = -upload ]; then cp "$path" "$kept"; else cp "$kept" "$path"; fi && ok=true || ok=false
  echo "[ TransferUrl = \"$url\"; TransferSuccess = $ok; TransferError = \"not in [the] vault\" ]" >> "$4"
done
"""


@pytest.fixture(scope="module")
def _remote(tmp_path_factory):
    pool = RemotePool(folder := tmp_path_factory.mktemp("remote"))
    (plugin := folder / "vault" / "plugin").parent.mkdir()
    plugin.write_text(PLUGIN)
    plugin.chmod(0o755)
    try:
        yield pool.up(FILETRANSFER_PLUGINS=plugin)
    finally:
        pool.close()


@pytest.fixture
def far(_remote):
    """Running, with an empty submit folder."""
    for path in _remote.work.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    yield _remote
    _remote.sdk.remove(constraint="true")
    until(lambda: not _remote.sdk.jobs())


@pytest.fixture
def own(tmp_path):
    """Not yet started."""
    pool = RemotePool(tmp_path)
    yield pool
    pool.close()


@pytest.fixture
def site():
    """A web server, with what has been PUT to it in `received`."""
    released, received = threading.Event(), {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/slow":
                server.waiting = True
                released.wait(60)
            self.send_response(404 if self.path.startswith("/absent") else 200)
            self.send_header("Content-Length", "99" if self.path == "/short" else "6")
            self.end_headers()
            self.wfile.write(b"served")

        def do_PUT(self):
            received[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(201)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        server.url, server.received, server.waiting = (
            f"http://127.0.0.1:{server.server_port}",
            received,
            False,
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        released.set()
        server.shutdown()
