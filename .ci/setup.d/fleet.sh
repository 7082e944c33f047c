# For hosts in namespaces, one of them with a wrong clock; for Docker's name service; and for the MPI example.
if ! (for program in nft ip faketime iptables mpicc mpirun; do command -v "$program" || exit 1; done) >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        nftables iproute2 faketime iptables openmpi-bin libopenmpi-dev gcc libc6-dev
fi
