import math
import os

import htcondor2
from joblib import Parallel, delayed, parallel_config
from joblib_htcondor import register_htcondor

if __name__ == "__main__":
    register_htcondor()
    requests = {"request_cpus": 1, "request_memory": "256MB", "request_disk": "1MB"}
    with parallel_config(backend="htcondor", n_jobs=2, poll_interval=1, initial_dir=os.getcwd(), **requests):
        print(Parallel()(delayed(math.factorial)(n) for n in (3, 4, 5)), htcondor2.__name__)
