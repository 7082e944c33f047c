#!/bin/sh
# Runs an Open MPI program across the nodes of a parallel job, without ssh: mpirun.sh PROGRAM [ARGUMENT]...
#
# Node 0 runs mpirun. Where mpirun would log in to another node, it leaves the command in a file instead, and
# that node runs it. So every process belongs to the job, and is suspended, counted and ended with it.
# The job's initialdir must be on a file system that the nodes share.
set -eu

if [ "$1" = --leave-for ]; then
    node=${2#roost-node-}
    shift 2
    printf '%s\n' "$*" >"$ROOST_MPI_POST/$node.new"
    exec mv "$ROOST_MPI_POST/$node.new" "$ROOST_MPI_POST/$node"
fi

export PATH="${PATH:-/usr/local/bin:/usr/bin:/bin}" HOME="${HOME:-$_CONDOR_SCRATCH_DIR}"
export ROOST_MPI_POST="$PWD/.mpi.$ROOST_ATTEMPT" TMPDIR="$_CONDOR_SCRATCH_DIR"
(umask 077 && mkdir -p "$ROOST_MPI_POST")

if [ "$_CONDOR_PROCNO" != 0 ]; then
    until ls "$ROOST_MPI_POST" 2>/dev/null | grep -qx "$_CONDOR_PROCNO"; do sleep 0.1; done
    exec sh "$ROOST_MPI_POST/$_CONDOR_PROCNO"
fi

trap 'rm -rf "$ROOST_MPI_POST"' EXIT
cpus=$(sed -n 's/^Cpus = //p' "$_CONDOR_MACHINE_AD")
hosts=localhost:$cpus
for node in $(seq 1 $((_CONDOR_NPROCS - 1))); do hosts=$hosts,roost-node-$node:$cpus; done
# Two nodes may be on one host, so each keeps its shared memory in its own scratch folder.
mpirun --host "$hosts" --bind-to none -x OMP_NUM_THREADS=1 \
    --mca plm_rsh_agent "$0 --leave-for" --mca plm_rsh_no_tree_spawn 1 \
    --mca orte_leave_session_attached 1 --mca if_base_do_not_resolve 1 \
    sh -c 'OMPI_MCA_btl_vader_backing_directory=$_CONDOR_SCRATCH_DIR exec "$@"' rank "$@"
