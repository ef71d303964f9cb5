"""How a result names its models, its benchmark and its date."""

import re
from collections.abc import Mapping
from typing import Any

LABELS = ("Model", "Models", "New model", "Old model", "Helpers", "Benchmark", "Step", "Date")

_MOST_NAMES = 8
_SECRET = r"(?:key|token|secret|passw(?:or)?d|auth(?:orization)?|credentials?)"
_ARGUMENT = re.compile(
    rf"((?<!\S)--(?:[\w-]*[_-]|api)?{_SECRET}\s+|(?<![^\W_])(?:api)?{_SECRET}(?:=|:\s+))"
    r"(?:(?:Bearer|Basic)\s+)?(?:\[hidden[ \w]*\]|'[^']*'|[^\s'\"]+)",
    re.IGNORECASE,
)
_URL_USER = re.compile(r"(?<=://)[^/\s]*@")
_URL_QUERY = re.compile(r"(://[^\s?#]*)[?#][^\s'\"]*")


def without_credentials(text: str) -> str:
    """Drop the user, password and query of each URL, and the value of an argument like a key."""
    text = _URL_QUERY.sub(r"\1", _URL_USER.sub("", text))
    return _ARGUMENT.sub(r"\1[hidden]", text)


def is_comparison(values: Mapping[str, Any]) -> bool:
    """Say whether a result, given as its fields, is about a new model minus an old one."""
    return "margin" in values


def is_over_phrasings(values: Mapping[str, Any]) -> bool:
    """Say whether a result, given as its fields, averages over the wordings of each item."""
    return "phrasings" in values


def naming_facts(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Put a result's `model_names`, `benchmark`, `step` and `date` into words."""
    names = dict(values["model_names"])
    if not names:  # Ask and tell knows neither the models nor the clock.
        return []
    # In a result that tabulates any number of models, they have names and no roles.
    if values.keys() & {"candidates", "cells", "rows"}:
        both = [own if own == name else f"{own} ({name})" for own, name in names.items()]
        facts = [("Models", some_of(both))]
    else:
        labels = {"model": "Model"}
        if is_comparison(values):
            labels = {"model": "New model", "against": "Old model"}
        facts = [(label, names.pop(role)) for role, label in labels.items() if role in names]
        names.pop("target", None)  # In generate, the model again, on the written questions.
        if names:
            facts.append(("Helpers", ", ".join(f"{role} {name}" for role, name in names.items())))
    facts.append(("Benchmark", values["benchmark"] or "not recorded"))
    if values["step"] is not None:
        facts.append(("Step", f"{values['step']:,}"))
    return [*facts, ("Date", values["date"] or "not recorded")]


def some_of(names: list[str]) -> str:
    """List the first few names, and count the rest."""
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
