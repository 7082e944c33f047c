"""HyperQueue as its Python package embeds it, with no journal. Its own wait looks only once a second."""

import time
from contextlib import contextmanager

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig
from hyperqueue.ffi.protocol import ResourceRequest

from contenders import work
from contenders.work import STAMP, TRUE, fresh, read_stamp, timed

_SILENT = {"stdout": None, "stderr": None}


class Contender(work.Contender):
    @contextmanager
    def pool(self, slots):
        with LocalCluster(str(fresh().absolute()), WorkerConfig(cores=slots)) as cluster:
            self.client = cluster.client()
            yield

    def batch(self, jobs, folder):
        began, job = time.time(), Job()

        def files(number):
            return {"stdout": f"{folder}/{number}.out", "stderr": f"{folder}/{number}.err"}

        tasks = [job.program([TRUE], **(files(number) if folder else _SILENT)) for number in range(jobs)]
        return self._end_with_stamp(job, tasks, fresh(".stamp")) - began

    def stamp(self, path):
        self._end_with_stamp(Job(), [], path)

    def dag(self, parents):
        began, job, tasks = time.time(), Job(), []
        for own in parents[:-1]:
            tasks.append(job.program([TRUE], deps=[tasks[parent] for parent in own], **_SILENT))
        return self._end_with_stamp(job, [tasks[parent] for parent in parents[-1]], fresh(".stamp")) - began

    def queue(self, arguments):
        def submit():
            job, too_much = Job(), ResourceRequest(cpus=999)
            for argument in arguments:
                job.program([TRUE, "--input", argument], resources=too_much, **_SILENT)
            self.client.submit(job)

        yield "submit", timed(submit)

    def _end_with_stamp(self, job, parents, path):
        """It runs only if they all succeed."""
        job.program(STAMP, deps=parents, stdout=str(path), stderr=None)
        self.client.submit(job)
        return read_stamp(path)
