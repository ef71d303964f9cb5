"""Keeping keys in the environment, and out of journals and messages."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlsplit

from stopwise.data.errors import InputError
from stopwise.data.jsonable import jsonable
from stopwise.data.outcome import Outcome
from stopwise.methods.naming import without_credentials

_SECRET_VARIABLE = re.compile("KEY(?!BOARD|MAP)|TOKEN(?!S|IZER)|SECRET|PASSW(OR)?D", re.IGNORECASE)
# Shorter values are stand-ins such as "x", which would blot out ordinary words.
_SHORTEST_SECRET = 8
_PLAIN_WORD = re.compile(r"[A-Za-z]{,19}|\d{,19}")
_START_OF_A_KEY = re.compile(r"\w[\w+/=-]{15}")
"""Enough to know a key by, where a message has cut it short. A path or an address has none."""

_key_variables: set[str] = set()
"""The variables that keys were read from, whatever they are called."""


def checked_url(url: str, source: str = "The base URL") -> str:
    """Return a base URL that is safe to store. No message repeats it, in case it is not."""
    if any(mark in url for mark in "@?#"):
        raise InputError(
            f"{source} holds a user name, a password or a query, which a journal would store. "
            "Put the key in an environment variable, and name that with --api-key-env."
        )
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"{source} is not an address such as http://localhost:8000/v1.")
    return url.strip().rstrip("/")


def check_key_variable(variable: str) -> None:
    """Refuse a name that may be the key itself, without repeating it."""
    if not (read_key(variable, required=False) or re.fullmatch("[A-Z_][A-Z0-9_]*", variable)):
        raise InputError(
            "--api-key-env takes the name of an environment variable that is set, "
            "such as MY_API_KEY, and never the key itself."
        )


def read_key(variable: str, *, required: bool) -> str | None:
    """Read a key from the environment."""
    key = os.environ.get(variable, "").strip()
    if not key and required:
        check_key_variable(variable)
        raise InputError(
            f"The environment variable {variable} is not set. Put the endpoint's key in it, "
            "or give the --base-url of a server that needs none."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has. Copy the key again.")
    _key_variables.add(variable)
    return key or None


def redacted(text: str, *keys: str | None) -> str:
    """Blot out `keys`, and the value of any environment variable that is named like a secret."""
    secrets = _secrets(*keys)
    text = _without(text, secrets)
    for secret in secrets:
        if start := _START_OF_A_KEY.match(secret):
            text = re.sub(re.escape(start[0]) + r"[\w+/=-]*", "[hidden]", text)
    return text


def public_name(name: str) -> str:
    """Make the name of a model or a benchmark safe to store and to show."""
    return without_credentials(redacted(name))


def without_keys(outcome: Outcome) -> Outcome:
    """Blot the same values out of all that an outcome says."""
    if not (outcome.response or outcome.metrics or outcome.failure or outcome.message):
        return outcome
    # A password such as "postgres" is also a word that a model may rightly say.
    keys = [secret for secret in _secrets() if not _PLAIN_WORD.fullmatch(secret)]
    return replace(
        outcome,
        response=_without(outcome.response, keys),
        metrics=_without(outcome.metrics, keys),
        failure=_without(outcome.failure, keys),
        message=outcome.message and redacted(str(outcome.message)),
    )


def masked(value: Any) -> Any:
    """Put the name of its variable in place of each key, for options that will be read back."""
    names = {os.environ.get(name, "").strip(): name for name in _secret_variables()}
    keys = [secret for secret in _secrets() if not _PLAIN_WORD.fullmatch(secret)]
    if not keys:
        return value
    pattern = re.compile("|".join(map(re.escape, keys)))
    return _rewritten(value, lambda text: pattern.sub(lambda k: f"[hidden {names[k[0]]}]", text))


def unmasked(value: Any) -> Any:
    """Undo `masked`, from today's environment."""

    def key(found: re.Match[str]) -> str:
        if not (now := os.environ.get(found[1], "").strip()):
            raise InputError(
                f"This run's options used the environment variable {found[1]}. Set it again."
            )
        return now

    return _rewritten(value, lambda text: re.sub(r"\[hidden (\w+)\]", key, text))


def _secret_variables() -> list[str]:
    return [name for name in os.environ if name in _key_variables or _SECRET_VARIABLE.search(name)]


def _secrets(*keys: str | None) -> list[str]:
    values = {*filter(None, keys), *(os.environ.get(n, "").strip() for n in _secret_variables())}
    # The longest go first, in case one holds another.
    return sorted((v for v in values if len(v) >= _SHORTEST_SECRET), key=len, reverse=True)


def _without(value: Any, secrets: list[str]) -> Any:
    spellings = [spelling for secret in secrets for spelling in _spellings(secret)]

    def blotted(text: str) -> str:
        for spelling in spellings:
            text = text.replace(spelling, "[hidden]")
        return text

    return _rewritten(value, blotted) if secrets else value


def _spellings(secret: str) -> list[str]:
    """Write a secret as it is, as in a URL, and as in JSON."""
    raw, in_json = secret.encode(errors="replace"), json.dumps(secret)[1:-1]
    forms = [secret, quote(raw), quote(raw, safe=""), in_json, in_json.replace("/", "\\/")]
    return list(dict.fromkeys(forms))


def _rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return rewrite(value)
    if isinstance(value, Mapping):
        return {_rewritten(name, rewrite): _rewritten(v, rewrite) for name, v in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_rewritten(part, rewrite) for part in value)
    if value is None or isinstance(value, int | float):
        return value
    # Any other object is stored as `jsonable` writes it, and gives way only if that changes.
    stored = jsonable(value)
    rewritten = _rewritten(stored, rewrite)
    return value if rewritten == stored else rewritten
