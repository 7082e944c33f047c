import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def test_the_reference_is_current():
    written = runpy.run_path(str(CHECKOUT / "tools/reference.py"))["page"]()
    assert (CHECKOUT / "docs/reference.md").read_text() == written, "run `./run python tools/reference.py`"


def test_getting_started_works_as_written(pool):
    blocks = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/getting-started.md").read_text(), re.DOTALL)
    environment = pool.environment | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    command = ["sh", "-ec", "\n".join(blocks)]
    done = subprocess.run(
        command, cwd=pool.work, env=environment, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    for line in (
        b"42",
        b"one of them fails",
        b"4 squared is 16",
        b"check fails, and a rescue file is written",
    ):
        assert line in done.stdout.splitlines()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere_and_the_readme_lists_the_page(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()
