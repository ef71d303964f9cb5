"""The docstrings that stand for tables in the code say what those tables do."""

import pytest

from stopwise import formats
from stopwise.formats import logs, proeval
from stopwise.formats.columns import USUAL_NAMES


@pytest.mark.parametrize("role", USUAL_NAMES)
def test_every_usual_name_is_listed_in_its_group(role):
    groups = "; ".join(", ".join(group.split()) for group in USUAL_NAMES[role])
    assert f"``{role}`` {groups} ``" in " ".join(formats.__doc__.split())


@pytest.mark.parametrize("reader", [*logs.READERS, proeval], ids=lambda reader: reader.__name__)
def test_every_reader_says_what_it_gives(reader):
    fields = [line.split(":")[1] for line in reader.__doc__.splitlines() if line.startswith(":")]
    assert fields == ["Give", "Model", "Task", "Item id", "Metrics"]
