import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopwise.data.errors import InputError
from stopwise.formats.scores import parse_score, parse_scores


@pytest.mark.parametrize(
    ("cells", "scores"),
    [
        (["TRUE", "false", "Pass.", " fail ", "WAHR", "✅"], [1, 0, 1, 0, 1, 1]),
        (["C", "P", "I", "N"], [1, 0.5, 0, 0]),
        (["P", "F"], [1, 0]),
        (["7.3%", "12,5 %", "0"], [0.073, 0.125, 0]),
        (["0,5", "1,250", "0,125"], [0.5, 1.25, 0.125]),
        (["1.250", "5E-1", "０．５", "−2", "85"], [1.25, 0.5, 0.5, -2, 85]),
        (["", "n/a", "NaN", "-"], [None] * 4),
    ],
)
def test_spellings(cells, scores):
    assert parse_scores(cells, str) == scores


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1", "1,250"], "decimal or thousands"),
        (["0,5", "1.250"], "decimal or thousands"),
        (["85%", "70"], "among percentages"),
        (["1", "P"], "pass or partial"),
        (["1", "1e999"], "not a score"),
        (["1", "1_0"], "not a score"),
    ],
)
def test_ambiguity_is_refused_with_its_place(cells, cause):
    with pytest.raises(InputError, match=f"^cell 1: .*{cause}"):
        parse_scores(cells, lambda at: f"cell {at}")


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_number_comes_back(number):
    assert parse_score(repr(number), "here") == number
