import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.classad import parse_ad
from roost.formats.errors import FormatError
from roost.formats.late import escape_late, expand_late

JOB = parse_ad("[RequestCpus = 2]")
MACHINE = parse_ad('[Arch = "X86_64"; Memory = 4096; Half = Memory / 2; Odd = "$$(Arch)"]')


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("run.$$(arch) $$(Half)", "run.X86_64 2048"),
        ("$$(Nope:a b) $$(Arch:other)", "a b X86_64"),
        ("$$([TARGET.Memory / MY.RequestCpus])M", "2048M"),
        ('$$([strcat("a", {1, 2}[1])])', "a2"),
        ("$$(Odd)", "$$(Arch)"),
        ("$$ $(Arch) $$(", "$$ $(Arch) $$("),
    ],
)
def test_the_machine_fills_in_values(text, expected):
    assert expand_late(text, JOB, MACHINE) == expected


@pytest.mark.parametrize("text", ["$$(Nope)", "$$([Nope + 1])", "$$([1 +])"])
def test_a_substitution_without_a_value_is_named(text):
    with pytest.raises(FormatError) as caught:
        expand_late(f"x {text}", JOB, MACHINE)
    assert text in str(caught.value)


@given(st.lists(st.sampled_from(["$", "$$(", "(", ")", "[", "]", ":", "Arch", "DOLLARDOLLAR"])).map("".join))
def test_escaped_text_comes_back_exactly(text):
    assert expand_late(escape_late(text), JOB, MACHINE) == text
