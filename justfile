# The tests that the README names.
test *ARGUMENTS:
    ./run pytest {{ARGUMENTS}}

# Hosts in namespaces, containers, browsers and other projects' clients. Most need root; .ci/setup.d installs the rest.
test-slow *ARGUMENTS:
    ./run pytest -m slow --numprocesses=0 {{ARGUMENTS}}

lint:
    ./run ruff check .
    ./run ruff format --check .
    ./run lint-imports
    ./run python tools/contract.py --check

typecheck:
    ./run mypy --strict

# Roost beside its peers. It needs root, for their namespaces.
bench *ARGUMENTS:
    ./run python benchmarks/peers.py {{ARGUMENTS}}

# Moves requirements.txt to the newest versions that pyproject.toml allows.
pin:
    #!/bin/sh
    set -eu
    fresh=$(mktemp -d) && python3 -m venv "$fresh"
    "$fresh/bin/pip" install --quiet --editable '.[dev]' hatchling editables
    { head -n 1 requirements.txt; "$fresh/bin/pip" freeze --exclude-editable; } > "$fresh/pins"
    mv "$fresh/pins" requirements.txt && rm -r "$fresh"
