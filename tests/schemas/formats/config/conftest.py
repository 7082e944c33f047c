import pytest

from roost.formats.config import load_config


@pytest.fixture
def load(tmp_path):
    def load(text, environ=None, **options):
        path = tmp_path / "roost.conf"
        path.write_bytes(text.encode())
        return load_config(path, environ=environ or {}, **options)

    return load
