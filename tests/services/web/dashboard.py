"""`roost web` as a process, a browser on it, and a pool busy enough to fill every page."""

import json
import shutil
import signal
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from tests.pools import until

_BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
_TRAINING = """for epoch in 1 2 3 4 5 6 7 8; do echo "epoch $epoch  loss 0.$((900 / epoch))"; done
echo "warning: no checkpoint found, starting afresh" >&2
exec sleep 10000"""
_PIPELINE = """
JOB fetch ok.sub
JOB index ok.sub
JOB check_reads ok.sub
JOB check_adapters bad.sub
JOB trim ok.sub
JOB call_snps slow.sub
JOB call_indels slow.sub
JOB report ok.sub
RETRY check_adapters 1
PARENT fetch CHILD index check_reads check_adapters
PARENT check_adapters CHILD trim
PARENT index CHILD {quick}
PARENT {quick} CHILD call_snps call_indels
PARENT call_snps call_indels check_reads CHILD report
"""


class Dashboard:
    def __init__(self, pool, *arguments):
        self.process = pool.spawn("web", "--json", "--port", 0, *arguments)
        announced = json.loads(self.process.stdout.readline() or self.process.stderr.read())
        self.url, self.link = announced["url"], announced["link"]
        self.port = urlsplit(self.url).port
        self.token = self.link.partition("=")[2]
        self.metrics_token = Path(announced["metrics_token_file"]).read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        assert self.process.communicate(timeout=30) == ("", "")

    def ask(self, path, body=None, **headers):
        """The status and the text. It is logged in and from our own origin, unless a header is None."""
        usual = {"authorization": f"Bearer {self.token}", "origin": self.url}
        headers = {name: value for name, value in (usual | headers).items() if value is not None}
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def page(self, path):
        status, text = self.ask(path)
        assert status == 200, text
        return text


def launch_browser(playwright):
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_BROWSER_FLAGS)


def make_busy(pool):
    """For three workers of eight cores. Gives the clusters by name."""
    sdk, made = pool.sdk, {}

    def submit(name, script, count, **commands):
        pool.script(f"{name}.sh", script)
        made[name] = pool.submit(f"{name}.sh", count, batch_name=name, **commands)
        return made[name]

    sdk.wait(submit("unit-tests", "test $1 != 7", 12, arguments="$(Process)"))
    files = {"output": "train.$(Process).out", "error": "train.$(Process).err"}
    needs = {"request_cpus": 4, "request_memory": "12G", "accounting_group": "vision"}
    submit("train-resnet", _TRAINING, 3, arguments="--seed $(Process)", **files, **needs)
    for name, program in (("ok", "true"), ("bad", "false"), ("slow", "sleep")):
        lines = f"executable = /bin/{program}\narguments = 10000\naccounting_group = genomics\nqueue"
        pool.write(f"{name}.sub", lines)
    quick = [f"align_{number}" for number in range(40)]
    pool.write(
        "variants.dag",
        "".join(f"JOB {name} ok.sub\n" for name in quick) + _PIPELINE.format(quick=" ".join(quick)),
    )
    made["dag"] = pool.json("dag", "submit", "variants.dag")["cluster"]
    until(lambda: sdk.dags(made["dag"])[0].nodes.done == 43, 40)
    render = submit(
        "render-frames", "test $1 -lt 84 || exec sleep 10000", 120, arguments="$(Process)", hold=True
    )
    sdk.release(render, constraint="ProcId < 86")
    until(lambda: sdk.progress(render).succeeded == 84)
    submit("fit-huge-model", "true", 2, request_memory="2T")
    script = "test $1 -lt 900 || exec sleep 10000; test $(($1 % 30)) != 3"
    sweep = submit(
        "monte-carlo", script, 2000, arguments="$(Process)", accounting_group="physics", request_memory="2G"
    )
    until(lambda: (progress := sdk.progress(sweep)).succeeded + progress.failed == 900, 120)
    return made
