import pytest

from roost.formats.arguments import split_arguments
from roost.formats.config import load_config
from roost.formats.errors import FormatError
from roost.formats.submit import SubmitContext, read_submit


class Folder:
    """A folder to submit from. Line 1 of every file names run.sh as the executable."""

    def __init__(self, path):
        self.path = path
        self.environ = {"PATH": "/usr/bin:/bin", "HOME": "/home/ann"}
        self.settings = {"ARCH": "X86_64"}
        self.dry_run = False
        self.write("run.sh", "#!/bin/sh\n")

    def write(self, name, text=""):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())

    @property
    def context(self):
        config = load_config(None, overrides=self.settings, environ={})
        return SubmitContext(self.path, self.environ, "ann", 1_700_000_000, config, self.dry_run)

    def submit(self, text, **options):
        return read_submit(f"executable = run.sh\n{text}", "job.sub", self.context, **options).jobs(7)

    def jobs(self, text, **options):
        table = self.submit(text, **options).table
        return [table.row(index) for index in range(table.count)]

    def job(self, text, **options):
        (job,) = self.jobs(text, **options)
        return job

    def argv(self, text, **options):
        return [split_arguments(job["Arguments"]) for job in self.jobs(text, **options)]

    def warnings(self, text, **options):
        return self.submit(text, **options).warnings

    def error(self, text, **options):
        with pytest.raises(FormatError) as caught:
            self.submit(text, **options)
        return str(caught.value)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
