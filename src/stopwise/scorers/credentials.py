"""Keeping keys in the environment, and out of journals and messages."""

import os
import re
from urllib.parse import urlsplit

from stopwise.data.errors import InputError

DEFAULT_VARIABLE = "OPENAI_API_KEY"

_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
# Shorter values are stand-ins such as "x", which would blot out ordinary words.
_SHORTEST_SECRET = 8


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


def read_key(variable: str, *, required: bool) -> str | None:
    """Read a key from the environment."""
    key = os.environ.get(variable, "").strip()
    if not key and required:
        if not re.fullmatch("[A-Z_][A-Z0-9_]*", variable):  # It may be the key itself.
            raise InputError(
                "--api-key-env takes the name of an environment variable that is set, "
                "such as MY_API_KEY, and never the key itself."
            )
        raise InputError(
            f"The environment variable {variable} is not set. Put the endpoint's key in it, "
            "or give the --base-url of a server that needs none."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has. Copy the key again.")
    return key or None


def redacted(text: str, *keys: str | None) -> str:
    """Blot out `keys`, and the value of any environment variable that is named like a secret."""
    named = (value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))
    for secret in (*filter(None, keys), *map(str.strip, named)):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[hidden]")
    return text
