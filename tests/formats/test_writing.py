import csv
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopwise import Item, read_items, read_results
from stopwise.data.errors import InputError
from stopwise.formats.tables import read_table
from stopwise.formats.writing import write_items, write_table

STORED = Path(__file__).parent / "stored"
TEXT = st.text(alphabet="'=+-@ \t\r\n,;\"a1é", min_size=1, max_size=6)


@pytest.mark.parametrize("ending", [".csv", ".jsonl", ".parquet"])
@given(texts=st.lists(TEXT, min_size=1, max_size=4))
def test_text_comes_back_unchanged(tmp_path_factory, ending, texts):
    path = tmp_path_factory.mktemp("out") / f"table{ending}"
    write_table([{"id": "007", "text": text} for text in texts], path)
    assert read_table(path, ["id", "text"]).prose("text") == texts


def test_csv_holds_no_formula(tmp_path):
    texts = ["=1+1", " @SUM(A1)", "\t+cmd", "-2+3", "-2.5"]
    write_table([{"=name": text} for text in texts], path := tmp_path / "table.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        first = [row[0] for row in csv.reader(file)]
    assert first == ["'=name", "'=1+1", "' @SUM(A1)", "'\t+cmd", "'-2+3", "-2.5"]


@pytest.mark.parametrize("ending", [".jsonl", ".parquet"])
def test_items_come_back_with_their_fields(tmp_path, ending):
    items = [
        Item("007", task="t", text="One?", answer="1", fields={"tags": ["a"], "size": 1.5}),
        Item("008", task="t", text="Two?", fields={"tags": [], "size": None}),
    ]
    write_items(items, path := tmp_path / f"items{ending}")
    assert list(read_items(path)) == items


@pytest.mark.parametrize("name", ["table.xls", "absent/table.csv"])
def test_a_bad_destination_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="give"):
        write_table([{"id": 1}], tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["version-1.csv", "version-1.parquet"])
def test_stored_tables_stay_readable(name):
    assert read_results(STORED / name).table.rows() == [
        ("a", "sums", "007", 0.5, None, "=2", " What is 1 + 1?", "-2"),
        ("a", "sums", "008", None, "polite", None, "'-' or '+'?", None),
    ]


def test_a_later_version_is_refused(tmp_path, saved):
    table = pl.DataFrame({"model": ["a"], "item": ["1"], "score": [1]})
    table.write_parquet(parquet := tmp_path / "new.parquet", metadata={"stopwise_format": "2"})
    for path in (parquet, saved("model,item,score,stopwise_format\na,1,1,2\n")):
        with pytest.raises(InputError, match="Upgrade stopwise"):
            read_results(path)
