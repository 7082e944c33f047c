import pytest

from roost.formats.dag import Options, read_dag


@pytest.fixture
def read(tmp_path):
    """Reads `text` as w.dag among `files`; the last warnings are in `read.warnings`."""

    def read(text, files=None, *, also=(), environ=None, site=None, **options):
        for name, content in {"w.dag": text, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode())
        dag, read.warnings = read_dag(
            ["w.dag", *also], tmp_path, Options(**options), environ=environ or {}, site=site
        )
        return dag

    return read
