/* Integrates 4 / (1 + x^2) from 0 to 1, each rank taking every size-th strip. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    const long strips = 10000000;
    int rank, size;
    double part = 0, pi;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("rank %d of %d is on node %s\n", rank, size, getenv("_CONDOR_PROCNO"));
    for (long strip = rank; strip < strips; strip += size) {
        double x = (strip + 0.5) / strips;
        part += 4 / (1 + x * x) / strips;
    }
    MPI_Reduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("pi is about %.8f\n", pi);
    return MPI_Finalize();
}
