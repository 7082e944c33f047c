import os
import sys

from dask_jobqueue import HTCondorCluster
from distributed import Client

if __name__ == "__main__":
    with (
        HTCondorCluster(
            cores=1,
            memory="1GB",
            disk="100MB",
            log_directory=os.path.abspath("dask-logs"),
            scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_extra_args=["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        ) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(2)
        client.wait_for_workers(2, timeout=120)
        print(sum(client.gather(client.map(lambda n: n * n, range(100)))), flush=True)
        input()
        cluster.scale(0)
        sys.stdin.read()
