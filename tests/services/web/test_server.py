import ssl
import stat
import subprocess
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.pools import RealPool, free_port, until
from tests.services.web.dashboard import Dashboard

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def web(_module_pool):
    with Dashboard(_module_pool) as dashboard:
        yield dashboard


def samples(web):
    status, text = web.ask("/metrics", authorization=f"Bearer {web.metrics_token}", origin=None)
    assert status == 200
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_without_the_token_there_is_only_the_empty_frame(web, shared):
    cluster = shared.waiters(hold=True, batch_name="private")
    assert "private" in web.page("/")
    for token in (None, "Bearer ", "Bearer é", f"Bearer {web.metrics_token}", web.token):
        assert web.ask("/", authorization=token)[0] == 401
        assert web.ask("/do/remove", {"target": str(cluster)}, authorization=token)[0] == 401
    assert web.ask("/metrics", authorization=None, accept="text/html")[0] == 401
    status, frame = web.ask(f"/batch/{cluster}", authorization=None, accept="text/html")
    assert status == 200 and "<main>" in frame and "private" not in frame
    assert web.ask("/static/../gate.py", authorization=None)[0] == 404
    assert shared.ad(cluster)["JobStatus"] == 5
    for name in ("link", "metrics.token"):
        assert stat.S_IMODE((shared.home / "web" / name).stat().st_mode) == 0o600


def test_other_hosts_and_origins_are_refused_even_with_the_token(web, shared):
    order = {"target": str(shared.waiters(hold=True))}
    for host in ("elsewhere.invalid", f"localhost.elsewhere.invalid:{web.port}", ""):
        assert web.ask("/", host=host, origin=None)[0] == 421
    for origin in (None, "null", "http://elsewhere.invalid", f"http://127.0.0.1:{web.port + 1}"):
        assert web.ask("/do/remove", order, origin=origin)[0] == 403
    assert web.ask("/", origin="http://elsewhere.invalid")[0] == 403
    assert web.ask("/do/remove")[0] == 405
    # As through `ssh -L`, with another port at the near end.
    assert web.ask("/do/remove", order, host="localhost:1", origin="http://localhost:1") == (
        200,
        "Removed 1 job.",
    )


def test_it_listens_on_loopback_alone_unless_told_how_to_be_safe(web, shared):
    assert web.url.startswith("http://127.0.0.1:")
    assert "in the clear" in shared.roost("web", "--bind", "0.0.0.0", code=1).stderr
    assert (
        f"port {web.port}: Address already in use" in shared.roost("web", "--port", web.port, code=1).stderr
    )
    assert (
        "cannot use the certificate"
        in shared.roost("web", "--port", 0, "--certificate", "waiter", code=1).stderr
    )


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/job/999.0", 404, "no job 999.0"),
        ("/job/x", 404, "not a job id"),
        ("/batch/999", 404, "no cluster 999"),
        ("/batch/99999999999", 404, "not a job id"),
        ("/machines/%3Cb%3E", 404, "no machine named &#39;&lt;b&gt;"),
        ("/nowhere", 404, "No such page"),
        ("/?offset=-1", 404, "whole number"),
        ("/?offset=999999999999999999", 200, "Nothing is queued"),
        ("/history?constraint=((", 200, "not a ClassAd expression"),
        ("/history?cursor=999999999999999999&state=x", 200, "Finished jobs"),
        ("/users?period=x&offset=7", 200, "the last hour"),
    ],
)
def test_a_bad_address_is_explained(web, path, status, words):
    answer = web.ask(path)
    assert answer[0] == status and words in answer[1]


def test_a_bad_order_is_explained(web):
    assert web.ask("/do/hold", {"target": "999"}) == (409, "Held 0 jobs. 999 is no longer in the queue.")
    assert web.ask("/do/hold", {"target": "1", "reason": "x" * 20_000})[0] == 413
    for verb, order in [
        ("hold", {"target": ""}),
        ("hold", [1]),
        ("vanish", {"target": "1"}),
        ("drain", {"target": "x"}),
    ]:
        assert web.ask(f"/do/{verb}", order)[0] == 400


def test_whatever_a_user_puts_in_a_job_stays_text(web, shared):
    shared.script("say", f"echo '{MARKUP}'; exit 1")
    odd = dict.fromkeys(("my_MemoryUsage", "my_RequestGPUs", "my_DAGNodeName", "my_Note"), f'"{MARKUP}"')
    done = shared.submit("say", 2, arguments=MARKUP, batch_name=MARKUP, output="out.$(Process)")
    shared.sdk.wait(done)
    held = shared.waiters(2, batch_name=MARKUP, hold=True, **odd)
    shared.sdk.release(held), shared.sdk.hold(held, reason=f"`{MARKUP}`")
    for path in (
        "/",
        "/history",
        *(f"/{kind}/{n}" for n in (done, held) for kind in ("batch", "job")),
        "/?owner=%22%3E%3Cimg",
    ):
        page = web.page(path)
        assert "&lt;img" in page and "<img" not in page, path


def test_a_job_shows_the_end_of_its_output_as_a_terminal_would(web, shared):
    shared.script(
        "noisy", r"seq 100000; printf '10%%\r\033[32m99%%\033[0m\r\n\377'; echo oops >&2; exec sleep 999"
    )
    job = shared.submit("noisy", output="noisy.out", error="noisy.err", should_transfer_files="yes")
    page = until(lambda: "<pre>oops" in (page := web.page(f"/job/{job}.0")) and page)
    assert "\n100000\n99%\r\n\ufffd</pre>" in page and "\n50000\n" not in page


def test_large_lists_come_in_pages(web, shared):
    cluster = shared.waiters(4100, hold=True)
    first = web.page(f"/batch/{cluster}")
    assert first.count('<tr id="job-') == 50
    second = web.page(f"/batch/{cluster}?cursor={first.partition('cursor=')[2].partition(chr(34))[0]}")
    assert f'"job-{cluster}.50"' in second and f'"job-{cluster}.49"' not in second
    shared.sdk.release(f"{cluster}.4099")
    until(lambda: f'"job-{cluster}.4099"' in web.page(f"/batch/{cluster}?state=running"))
    for _ in range(51):
        shared.waiters(hold=True)
    assert [web.page(f"/?offset={offset}").count('<tr id="batch-') for offset in (0, 50)] == [50, 2]


def test_metrics_follow_the_pool(web, shared):
    before = samples(web)["roost_jobs_finished_total",]
    shared.sdk.wait(shared.submit("/bin/true", 3))
    job = shared.running_waiter(request_cpus=3, request_memory=1024)
    owner, machine = shared.ad(job)["Owner"], shared.sdk.machines()[0].name
    found = until(
        lambda: (now := samples(web))["roost_machine_claimed_memory_bytes", machine] == 2**30 and now
    )
    assert found["roost_jobs_finished_total",] == before + 3
    assert found["roost_jobs", owner, "running"] == found["roost_up", "schedd"] == 1
    assert found["roost_machine_claimed_cores", machine] == 3
    assert found["roost_submitter_cores", owner] == 3
    until(lambda: f"<b>{owner}</b>" in web.page("/users"))
    assert f'href="/job/{job}"' in web.page(f"/machines/{machine}")
    assert web.ask("/healthz", authorization=None, host="10.0.0.7")[0] == 200


@pytest.mark.slow
def test_it_outlives_its_pool_and_says_how_that_is(pool):
    assert "no pool" in pool.roost("web", "--port", 0, code=1).stderr.lower()
    pool.up().sdk.wait(pool.submit("/bin/sleep", arguments="0.5", accounting_group="earlier"))
    with Dashboard(pool) as web:
        until(lambda: "<b>earlier." in web.page("/users"))
        pool.roost("down")
        assert web.ask("/healthz") == (503, '{"schedd":false,"collector":false,"negotiator":false}')
        assert web.ask("/")[0] == 503 and samples(web)["roost_up", "schedd"] == 0
        pool.up()
        until(lambda: web.ask("/healthz")[0] == 200)
    with Dashboard(pool) as again:
        assert again.metrics_token == web.metrics_token and again.token != web.token


@pytest.mark.slow
def test_it_serves_https(shared):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=shared.work, check=True)
    with Dashboard(shared, "--certificate", "cert.pem", "--key", "key.pem") as web:
        trust = ssl.create_default_context(cafile=shared.work / "cert.pem")
        with urlopen(f"{web.url}/healthz", context=trust) as response:
            assert web.url.startswith("https:") and response.status == 200


@pytest.mark.slow
def test_an_ordinary_users_dashboard_has_only_their_rights(pool, tmp_path):
    pool.roost("up", "--detach", "--listen", f"127.0.0.1:{free_port()}")
    secret = {"batch_name": "secret", "my_Note": '"secret"', "output": "secret.out"}
    done, held = (pool.submit("/bin/echo", 2, arguments="secret", hold=True, **secret) for _ in range(2))
    pool.sdk.remove(done, reason="secret")
    pool.write("secret.dag", "JOB secret {\nexecutable = /bin/sleep\narguments = 999\n}\n")
    dag = pool.json("dag", "submit", "secret.dag")["cluster"]
    member, machine = RealPool(tmp_path / "member"), pool.sdk.machines()[0].name
    try:
        member.roost("join", "--no-start", input=pool.sdk.add_user("nobody"))
        with Dashboard(member) as web:
            batches = (f"/batch/{cluster}" for cluster in (done, held, dag))
            for path in (
                "/",
                "/history",
                "/users",
                "/machines",
                f"/machines/{machine}",
                f"/job/{done}.1",
                *batches,
            ):
                assert "secret" not in (page := web.page(path)) and "<button" not in page, path
            assert web.page(f"/batch/{done}").count('<tr id="job-') == 2
            assert web.ask("/do/remove", {"target": str(held)})[0] in (400, 409)
            assert web.ask("/do/drain", {"target": machine})[0] == 400
        assert pool.sdk.progress(held).held == 2
    finally:
        member.close()
