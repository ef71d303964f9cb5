"""The reference is generated from docstrings, so they must explain every field of a result."""

import inspect
import re
from dataclasses import is_dataclass
from importlib import import_module
from pkgutil import walk_packages
from typing import get_args, get_type_hints

import pytest

from stopwise import methods
from stopwise.methods.planning.calls import CallRange
from stopwise.methods.result import Promise, StopReason, VerbResult
from stopwise.report.runs import Drop


def records_in(kind):
    """Yield the classes of ours that a value of this type may hold, and their bases."""
    for part in get_args(kind):
        yield from records_in(part)
    if is_dataclass(kind) and kind.__module__.startswith(("stopwise.methods", "stopwise.report")):
        yield from filter(is_dataclass, kind.__mro__)
        for hint in get_type_hints(kind).values():
            yield from records_in(hint)


MODULES = [import_module(one.name) for one in walk_packages(methods.__path__, "stopwise.methods.")]
RESULTS = [kind for one in MODULES for name, kind in vars(one).items() if name.endswith("Result")]
RECORDS = {record for kind in (*RESULTS, CallRange, Drop) for record in records_in(kind)}


def test_the_nested_records_are_found():
    assert {"GuardVerdict", "Neighbour", "Example"} <= {record.__name__ for record in RECORDS}


@pytest.mark.parametrize("record", sorted(RECORDS, key=str), ids=lambda record: record.__name__)
def test_each_field_has_an_entry(record):
    section = inspect.cleandoc(record.__doc__).partition("Attributes\n----------\n")[2]
    entries = {name for line in re.findall(r"(?m)^\w.*", section) for name in line.split(", ")}
    assert entries == {name for name in inspect.get_annotations(record) if name[0] != "_"}


@pytest.mark.parametrize("value", [*get_args(StopReason), *get_args(Promise)])
def test_each_stop_reason_and_promise_is_explained(value):
    assert f'``"{value}"``' in VerbResult.__doc__
