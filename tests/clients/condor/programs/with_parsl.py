import os
import sys

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import CondorProvider


@parsl.python_app
def square(n):
    import os

    return n * n, "_CONDOR_JOB_AD" in os.environ


if __name__ == "__main__":
    provider = CondorProvider(worker_init=f"export PATH={os.path.dirname(sys.executable)}:/usr/bin:/bin")
    executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
    with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
        squares, in_job = zip(*[future.result() for future in map(square, range(20))], strict=True)
        jobs = list(provider.resources)
        print(sum(squares), all(in_job), provider.status(jobs)[0].state.name, provider.cancel(jobs))
