# Real HTCondor clients for the `clients` tests: Python ones in an environment of their own, and Makeflow.
(
    set -eu
    clients=.venv/clients
    pinned=tests/clients/condor/real-clients.txt
    if ! cmp -s "$pinned" "$clients/installed.txt"; then
        .venv/bin/python -m venv --clear --without-pip "$clients"
        .venv/bin/python -m pip --python "$clients/bin/python" install --quiet --no-deps --requirement "$pinned"
        cp "$pinned" "$clients/installed.txt"
    fi
    if ! command -v makeflow >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends coop-computing-tools
    fi
)
