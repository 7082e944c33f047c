import sqlite3
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.client import RoostError
from roost.web import chart, graph
from roost.web.usage import Spells, UsageLog


@settings(max_examples=60, deadline=None)
@given(st.data(), st.integers(2, 120))
def test_every_node_is_in_one_box_and_no_child_is_left_of_its_parent(data, count):
    node = st.integers(0, count - 1)
    edges = [
        sorted(pair) for pair in data.draw(st.lists(st.sets(node, min_size=2, max_size=2), max_size=200))
    ]
    names = [f"{'abc'[index % 3]}{index}" for index in range(count)]
    layout = graph.lay_out(names, [[up] for up, _ in edges], [[down] for _, down in edges])
    assert sorted(index for box in layout.boxes for index in box.nodes) == list(range(count))
    left = {index: box.x for box in layout.boxes for index in box.nodes}
    assert all(left[up] < left[down] for up, down in edges)
    for one, other in combinations(layout.boxes, 2):
        assert one.x != other.x or abs(one.y - other.y) >= graph.BOX_HEIGHT
    assert all(0 <= box.y <= layout.height - graph.BOX_HEIGHT for box in layout.boxes)


def test_crossed_pairs_are_uncrossed_and_the_final_node_comes_last():
    a, b, c, d, last = graph.lay_out(list("abcde"), [[0], [1]], [[3], [2]], final=[4]).boxes
    assert (a.y, b.y) == (d.y, c.y) and last.x > d.x


def test_wide_and_long_dags_are_drawn_with_few_boxes():
    fits = range(1, 5001)
    wide = graph.lay_out(["split", *(f"fit_{n}" for n in fits), "sum"], [[0], fits], [fits, [5001]])
    assert ([box.label for box in wide.boxes], len(wide.edges)) == (["split", "fit_*", "sum"], 2)
    chain = graph.lay_out([f"step{n}" for n in range(5001)], [[n - 1] for n in fits], [[n] for n in fits])
    assert (len(chain.boxes), len(chain.edges)) == (40, 39)
    assert chain.boxes[0].label == "step0 … step125"


def test_use_is_kept_at_each_resolution_and_never_counted_twice(tmp_path):
    now = 7200 * 1000 + 12
    spells = Spells(0, now)
    spells.add("a", now - 12, now + 50, cores=4)
    spells.add("b", now - 22, now - 14.5, cores=2)
    spells.add("old", now - 40 * 86400, now - 32 * 86400, cores=1)
    for _ in range(2):
        UsageLog(tmp_path / "use").record(spells)
    log = UsageLog(tmp_path / "use")
    assert log.series(5, 5) == {"a": [0, 0, 4, 4, 4], "b": [2, 1, 0, 0, 0]}
    assert log.series(21600, 120).keys() == {"a", "b"}
    for period in chart.PERIODS.values():
        drawn = chart.stack(log.series(period.step_seconds, period.columns), period, now)
        assert [one.core_hours * 3600 for one in drawn.series] == pytest.approx([48, 15])
    log.record(Spells(now, now + 40 * 86400))
    assert sqlite3.connect(tmp_path / "use").execute("SELECT count(*) FROM use").fetchone() == (0,)


def test_a_record_from_a_later_release_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "use").execute("PRAGMA user_version = 99")
    with pytest.raises(RoostError, match="later release"):
        UsageLog(tmp_path / "use")


def test_a_chart_sums_the_lesser_submitters():
    period = chart.Period("", 3600, 2, 1)
    drawn = chart.stack({f"user{n}": [0.0, n] for n in range(10)}, period, 0)
    assert (drawn.series[-1].name, drawn.series[-1].core_hours, drawn.levels[-1]) == (
        "(others)",
        3,
        (0, "48"),
    )
