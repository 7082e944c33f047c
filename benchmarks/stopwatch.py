"""Times work, with the schedd's CPU time and the longest that another client waited for it meanwhile."""

import multiprocessing
import time

from temporary import cpu_seconds, daemon, timed, until

from roost.client import Pool


def bystander(home, longest):
    with Pool(home) as pool:
        while True:
            waited = timed(pool.switch_queue)
            longest.value = max(longest.value, waited)
            time.sleep(0.02)


class Stopwatch:
    def __init__(self, pool):
        self.schedd = daemon(pool, "schedd")
        context = multiprocessing.get_context("spawn")
        self.longest = context.Value("d", 0.0, lock=False)
        self.process = context.Process(target=bystander, args=(pool.home.root, self.longest), daemon=True)

    def __enter__(self):
        self.process.start()
        until(lambda: self.longest.value)
        return self

    def __exit__(self, *_):
        self.process.kill()

    def __call__(self, name, work, *arguments):
        self.longest.value, cpu = 0.0, cpu_seconds(self.schedd)
        seconds = timed(work, *arguments)
        time.sleep(0.1)
        cpu = cpu_seconds(self.schedd) - cpu
        print(f"{name:<34}{seconds:6.2f} s   schedd {cpu:5.2f} s   stall {self.longest.value * 1000:4.0f} ms")
