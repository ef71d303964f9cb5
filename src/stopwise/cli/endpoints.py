"""From ``openai:NAME [FLAGS]``, and the flags that it inherits, to an `Endpoint`."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from stopwise.cli.model_flags import ConnectionFlags, EndpointFlags
from stopwise.data.checks import check_between, check_count
from stopwise.data.errors import InputError, listed
from stopwise.scorers.command import split_words
from stopwise.scorers.connection import is_openai, resolved_url
from stopwise.scorers.endpoint import Endpoint


def inherited(flags: ConnectionFlags, group: type[ConnectionFlags]) -> EndpointFlags:
    """Keep only the flags that belong to `group`."""
    return EndpointFlags(**{field.name: getattr(flags, field.name) for field in fields(group)})


def load_endpoint(spec: str, shared: EndpointFlags) -> Endpoint:
    model, *words = split_words(spec) or [""]
    flags = overridden(shared, own_flags(f"openai:{model}", words)) if words else shared
    patience: dict[str, Any] = {"timeout": flags.timeout, "attempts": flags.attempts}
    return Endpoint(
        model,
        base_url=flags.base_url,
        api_key_env=flags.api_key_env,
        system=text_or_file(flags.system, "--system"),
        prompt=text_or_file(flags.prompt, "--prompt"),
        sampling=_sampling(flags),
        prices=flags.price,
        rate_limit=flags.rate_limit,
        name=flags.name,
        **{name: value for name, value in patience.items() if value is not None},
    )


def text_or_file(value: str | None, flag: str) -> str | None:
    """Return a flag's text, which ``@FILE`` reads from a file."""
    if value is None or not value.startswith("@"):
        return value
    try:
        return Path(value[1:]).read_text(encoding="utf-8-sig").removesuffix("\n")
    except OSError as error:
        raise InputError(f"{flag} {value}: {error.strerror}. Give a text file.") from error
    except UnicodeDecodeError:
        raise InputError(f"{flag} {value}: this is not UTF-8 text. Save it as UTF-8.") from None


def named_values(pairs: tuple[str, ...], flag: str, example: str) -> dict[str, Any]:
    """Read ``NAME=VALUE`` pairs. A value is JSON if it can be, and otherwise text."""
    values = {}
    for pair in pairs:
        name, sign, value = pair.partition("=")
        if not (name.strip() and sign):
            raise InputError(f"{flag} is {pair!r}; give a pair such as {example}.")
        try:
            values[name.strip()] = json.loads(value)
        except ValueError:
            values[name.strip()] = value
    return values


def own_flags(label: str, words: list[str]) -> EndpointFlags:
    """Parse the flags that follow a model's name. `label` names the model in messages."""

    def take(*, flags: EndpointFlags = EndpointFlags()) -> None: ...  # noqa: B008

    plain = Parameter(negative=(), json_dict=False, json_list=False)
    app = App(default_command=take, default_parameter=plain, help_flags=(), version_flags=())
    try:
        _, bound, _ = app.parse_args(words, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        names = (f"--{field.name.replace('_', '-')}" for field in fields(EndpointFlags))
        raise InputError(
            f"{label}: {error} After the name may come {listed(names, most=20)}."
        ) from None
    flags: EndpointFlags = bound.arguments.get("flags", EndpointFlags())
    return flags


def overridden(shared: EndpointFlags, own: EndpointFlags) -> EndpointFlags:
    """Lay a model's own flags over those of the command line."""
    if own.base_url is not None and resolved_url(own.base_url) != resolved_url(shared.base_url):
        # One provider's key must not be sent to another.
        shared = replace(shared, api_key_env=None if is_openai(own.base_url) else "")
    given = {name: value for name, value in vars(own).items() if value is not None}
    return replace(replace(shared, **given), sampling=shared.sampling + own.sampling)


def _sampling(flags: EndpointFlags) -> dict[str, Any]:
    sampling: dict[str, Any] = {}
    if flags.temperature is not None:
        sampling["temperature"] = check_between("--temperature", flags.temperature, 0, ends=True)
    if flags.reply_tokens is not None:
        # OpenAI's newer models refuse the older name, and many other servers know only that one.
        newer = is_openai(resolved_url(flags.base_url))
        name = "max_completion_tokens" if newer else "max_tokens"
        sampling[name] = check_count("--reply-tokens", flags.reply_tokens)
    sampling |= named_values(flags.sampling, "--sampling", "top_p=0.9")
    return {name: value for name, value in sampling.items() if value is not None}
