import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.input.languages import LANGUAGES, confined

ODD = [
    "",
    "\n",
    "\r\n",
    "\\",
    '"',
    "'",
    "(",
    ")",
    "$(",
    "\0",
    "\ufeff",
    "\u2028",
    "²",
    "٣",
    "é",
    "İ",
    "-1",
    "1e999",
]
ODD += ["9" * 19, "9" * 20, "9" * 5000, "nan", "%", "{", "0"]
quick = settings(
    deadline=None,
    derandomize=True,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with confined():
        yield


def pieces(text):
    return re.findall(r"\w+|.", text, re.DOTALL)


@st.composite
def near(draw, samples):
    """A sample with a few of its words and signs replaced."""
    words = pieces(draw(st.sampled_from(samples)))
    others = st.sampled_from(ODD) | st.sampled_from(pieces("".join(samples))) | st.text(max_size=3)
    for _ in range(draw(st.integers(1, 3))):
        words[draw(st.integers(0, len(words) - 1))] = draw(others)
    return "".join(words)


@pytest.mark.parametrize("name", LANGUAGES)
def test_the_samples_are_accepted(name):
    language = LANGUAGES[name]
    for sample in language.samples:
        language.check(sample)
    assert any(map(language.read, language.samples))


@pytest.mark.parametrize("name", LANGUAGES)
@quick
@given(data=st.data())
def test_any_text_is_refused_with_a_cause_or_keeps_its_languages_promises(name, data):
    LANGUAGES[name].read(data.draw(near(LANGUAGES[name].samples)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("configuration", "LOCAL_CONFIG_DIR = .\nLOCAL_CONFIG_DIR_EXCLUDE_REGEXP = " + "(" * 5000),
        ("user_map", f"* /{'(' * 5000}/ a"),
        ("user_map", "* /((a{999}){999}){999}/ a"),
        ("transform", f"DELETE /{'(' * 5000}/"),
        ("macros", "A = $SUBSTR(x, " + '\\"' * 200_000 + ")"),
        ("late_substitution", f'$$([isError(regexp("^(a|aa)+$", "{"a" * 24}!"))])' * 2000),
    ],
    ids=lambda value: value[:20],
)
def test_texts_that_once_crashed_or_stalled_their_reader_are_refused(name, text):
    assert not LANGUAGES[name].read(text)
