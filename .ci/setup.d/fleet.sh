# For hosts in namespaces, one of them with a wrong clock, and for the MPI example.
if ! { command -v nft && command -v ip && command -v faketime && command -v mpicc && command -v mpirun; } >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        nftables iproute2 faketime openmpi-bin libopenmpi-dev gcc libc6-dev
fi
