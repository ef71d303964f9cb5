"""Which key and which of the SDK's headers an address gets."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from stopwise.data.errors import InputError, listed
from stopwise.scorers.credentials import check_key_variable, read_key
from stopwise.scorers.providers import OPENAI, Provider

# The SDK adds headers from OPENAI_ORG_ID, OPENAI_CUSTOM_HEADERS and the like, whatever the
# address. A list of what may stay also covers the variables that it may read in the future.
_PLAIN_HEADERS = frozenset({
    "accept", "accept-encoding", "connection", "content-length", "content-type", "host",
    "transfer-encoding", "user-agent",
})  # fmt: skip
_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Access:
    """What an address is sent. It names the key's variable, and never holds the key.

    Attributes
    ----------
    key_variable
        Empty if the address gets no key.
    gets_sdk_headers
        Whether it gets the headers that the OpenAI SDK takes from the environment.
    """

    url: str
    key_variable: str
    needs_key: bool
    gets_sdk_headers: bool

    def key(self) -> str | None:
        return read_key(self.key_variable, required=self.needs_key)

    def header_filter(self, key: str | None) -> Callable[[Any], None]:
        """Return a hook for the HTTP client, which runs on each request and on each redirect."""

        def restrict(request: Any) -> None:
            is_intended = _is_same_server(self.url, str(request.url))
            if is_intended and self.gets_sdk_headers:
                return
            for name in set(request.headers) - _PLAIN_HEADERS:
                del request.headers[name]
            if is_intended and key:
                request.headers["Authorization"] = f"Bearer {key}"

        return restrict

    def remedy(self) -> str:
        """Say how to give this address another key."""
        return (
            "name that variable with --api-key-env, beside any --base-url. When you resume a run, "
            f"add --api-key-env {_host(self.url)}=VARIABLE"
        )


def access_to(url: str, provider: Provider, api_key_env: str | None) -> Access:
    """Apply the rule: without `api_key_env`, a key goes only to its provider and to loopback."""
    if named := _NAMED_KEYS.get(None):
        api_key_env = named.variable_for(url) or api_key_env
    variable, is_home = api_key_env or "", is_home_of(provider, url)
    if api_key_env is None and (is_home or is_loopback(url)):
        variable = next((v for v in provider.key_variables if os.environ.get(v, "").strip()), "")
        if not variable and provider.owns(url):
            raise InputError(
                f"The environment variable {' or '.join(provider.key_variables)} is not set. Put "
                f"your key for {_host(url)} in it, or give the --base-url of a server that needs "
                "none."
            )
        variable = variable or provider.key_variables[-1]
    gets_sdk_headers = variable in OPENAI.key_variables or (provider is OPENAI and is_home)
    needs_key = provider.owns(url) if api_key_env is None else bool(api_key_env)
    return Access(url, variable, needs_key, gets_sdk_headers)


def is_home_of(provider: Provider, url: str) -> bool:
    """Say whether `url` is the provider's own, or for OpenAI the one in OPENAI_BASE_URL."""
    if provider is OPENAI:
        with suppress(InputError):  # A bad value matters only to the models that would use it.
            # One gateway may serve several providers, each under a path of its own.
            if _parts(url) == _parts(provider.address()):
                return True
    return provider.owns(url)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified  # 0.0.0.0 leads to this machine too.


def _parts(url: str) -> tuple[str, str | None, int | None, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _PORTS.get(parts.scheme), parts.path


def _is_same_server(base_url: str, url: str) -> bool:
    first, now = _parts(base_url)[:3], _parts(url)[:3]
    is_upgrade = (first[0], first[2]) == ("http", 80) and now == ("https", first[1], 443)
    return first == now or is_upgrade


def _host(url: str) -> str:
    return urlsplit(url).netloc.lower()


class NamedKeys:
    """The keys that are named for a stored run, each as ``VARIABLE`` or ``HOST=VARIABLE``."""

    def __init__(self, words: Iterable[str]) -> None:
        self._by_host: dict[str, str] = {}
        self._hosts: list[str] = []
        for word in words:
            host, _, variable = word.rpartition("=")
            check_key_variable(variable)
            self._by_host[_host(host if "://" in host else f"//{host}")] = variable

    def variable_for(self, url: str) -> str | None:
        if (host := _host(url)) not in self._hosts:
            self._hosts.append(host)
        others = [other for other in self._hosts if other not in self._by_host]
        if "" in self._by_host and len(others) > 1:
            raise InputError(
                f"This run calls several servers, among them {listed(others)}. Say whose key it "
                f"is, as in --api-key-env HOST={self._by_host['']}"
            )
        return self._by_host.get(host) or self._by_host.get("")

    def unused(self) -> list[str]:
        """Return the variables that no endpoint has taken."""
        taken = {*self._hosts, ""} if self._hosts else set()
        return [variable for host, variable in self._by_host.items() if host not in taken]


_NAMED_KEYS: ContextVar[NamedKeys] = ContextVar("keys that were named for a stored run")


@contextmanager
def naming_keys(words: Iterable[str]) -> Iterator[NamedKeys]:
    """Give keys to the endpoints that are made in this block, wherever their options stand."""
    keys = NamedKeys(words)
    token = _NAMED_KEYS.set(keys)
    try:
        yield keys
    finally:
        _NAMED_KEYS.reset(token)
