import os

from condorpy import Job, Node, Templates, Workflow


def note(name):
    job = Job(name, Templates.base, executable=os.path.abspath("note"), working_directory=os.getcwd())
    job.arguments = f"{name} {os.getcwd()}/order"
    return job


if __name__ == "__main__":
    alone = note("alone")
    alone.submit()
    alone.wait()
    first, second = Node(note("first")), Node(note("second"))
    second.add_parent(first)
    workflow = Workflow("chain", config=None, max_jobs=None, working_directory=os.getcwd())
    workflow.add_node(second)
    workflow.submit()
    workflow.wait()
    print(alone.status, workflow.status, workflow.statuses["Completed"])
