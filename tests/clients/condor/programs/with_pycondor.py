import os

from pycondor import Dagman, Job

if __name__ == "__main__":
    folders = dict.fromkeys(("submit", "log", "output", "error"), "pycondor")
    dag = Dagman("diamond", submit="pycondor")
    jobs = {
        name: Job(name, "note", arguments=f"{name} {os.getcwd()}/order", dag=dag, retry=1, **folders)
        for name in ("top", "left", "right", "bottom")
    }
    jobs["top"].add_children([jobs["left"], jobs["right"]])
    jobs["bottom"].add_parents([jobs["left"], jobs["right"]])
    dag.build_submit(fancyname=False)
