"""Node outcomes follow DAGMan's rules."""

from contextlib import chdir, closing

import pytest

from tests.pools import RealPool
from tests.scenarios.dag_cases import CASES, FILES, SCRIPTS, observe


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Every case, running side by side in one pool."""
    started = {}
    with closing(RealPool(tmp_path_factory.mktemp("pool"))) as pool:
        pool.up(config="PERIODIC_EXPR_INTERVAL = 1")
        for number, (name, case) in enumerate(CASES.items()):
            for file, text in FILES.items():
                pool.write(f"{number}/{file}", text)
            for file, text in SCRIPTS.items():
                pool.script(f"{number}/{file}", text)
            with chdir(folder := pool.write(f"{number}/case.dag", case.dag).parent):
                started[name] = folder, pool.sdk.submit_dag("case.dag").cluster
        yield pool, started


@pytest.mark.parametrize("name", CASES)
def test_as_in_dagman(runs, name):
    pool, started = runs
    folder, dag = started[name]
    assert pool.sdk.wait(dag, timeout=60).settled
    assert observe(folder, pool.ad(dag)["ExitCode"]) == CASES[name][1:]
    assert not pool.sdk.jobs(constraint=f"DAGManJobId == {dag}")
