"""Options that say where scores come from."""

from pathlib import Path
from typing import Any

from stopwise.cli.kinds import MODEL_HELP, Kind, kind_of
from stopwise.cli.options import REQUIRED, Options, option
from stopwise.data.errors import InputError

Pairs = tuple[str, ...] | dict[str, Any]
"""``NAME=VALUE`` words, or a table of a TOML file."""


class ConnectionOptions(Options, section="Endpoints"):
    """How to reach a server. A run's endpoints inherit these; see `stopwise.cli.endpoints`."""

    base_url: str | None = option(
        "The address of an OpenAI-compatible server, such as `http://localhost:8000/v1`. By "
        "default OPENAI_BASE_URL, or the provider's own.",
        metavar="URL",
    )
    api_key_env: str | None = option(
        "The environment variable that holds the key. By default the provider's own, such as "
        "OPENAI_API_KEY, whose key goes only to that provider and to this machine.",
        metavar="VARIABLE",
    )
    timeout: float | None = option(
        "How long to wait for an endpoint's reply or a program (by default 600), or a function.",
        metavar="SECONDS",
    )
    attempts: int | None = option(
        "The most tries for one call. Only a request that the server turned away is tried again. "
        "By default 6.",
        metavar="N",
    )
    rate_limit: float | None = option("The most requests a minute.", metavar="N")
    no_stream: bool | None = option("Ask for each reply in one piece, not as a stream.")


class RequestOptions(Options, section="Endpoints"):
    system: str | None = option("The system prompt, or @FILE.", metavar="TEXT")
    prompt: str | None = option(
        "A template over the item's fields, such as 'Solve: {text}', or @FILE.", metavar="TEXT"
    )
    temperature: float | None = option(
        "The sampling temperature. By default, the server's.", metavar="T"
    )
    reply_tokens: int | None = option("The most tokens in one reply.", metavar="N")
    sampling: Pairs = option(
        "Another field of the request, such as top_p=0.9. May be repeated.",
        (),
        metavar="NAME=VALUE",
    )
    price: tuple[float, float] | None = option(
        "The cost of a million input tokens and of a million output tokens. By default, the "
        "provider's list prices, if they are known.",
        metavar="INPUT OUTPUT",
    )


class EndpointOptions(RequestOptions, ConnectionOptions, section="Model"):
    """What may follow ``openai:NAME``. Only the models under test inherit these."""

    name: str | None = option(
        "What results and reports call the model. By default, a name taken from --model.",
        metavar="NAME",
    )
    batch: bool | None = option(
        "Use batch files in place of live requests. `stopwise ask` writes each round for OpenAI's "
        "Batch API or vLLM, and `stopwise tell` reads the results. Give --price as the batch's."
    )

    def __post_init__(self) -> None:
        # A hunt has a --batch of its own, which is a number and no option of its model.
        if not isinstance(self.batch, bool):
            object.__setattr__(self, "batch", None)


class NamedModel(EndpointOptions):
    """A table ``[models.NAME]`` of a TOML file: a model with options of its own."""

    model: str = option(MODEL_HELP, REQUIRED)


class HarnessOptions(Options, section="Inspect and lm-eval"):
    task_arg: Pairs = option(
        "An argument of the task, such as num_fewshot=5. May be repeated.", (), metavar="NAME=VALUE"
    )
    model_arg: Pairs = option(
        "An argument of every model that the harness runs, such as device=cuda. May be repeated.",
        (),
        metavar="NAME=VALUE",
    )
    model_role: Pairs = option(
        "The model for a role in an Inspect task, such as grader=openai/gpt-4o. May be repeated.",
        (),
        metavar="ROLE=MODEL",
    )


class ModelOptions(HarnessOptions, EndpointOptions, section="Grading"):
    grader: str | None = option(
        "What marks each reply: exact, contains, number, choice, math, literal, tool-call, "
        "regex:PATTERN, python:MODULE:FUNCTION or judge:MODEL. By default, one is chosen to suit "
        "the expected answers.",
        metavar="GRADER",
    )
    rubric: str | None = option(
        "For a judge or for raters: what earns which score, or @FILE.", metavar="TEXT"
    )
    baseline: str | None = option(
        "Have the judge compare each response with the one in this column, in a random order. "
        "The score is then a win rate.",
        metavar="COLUMN",
    )
    on_reply: Pairs = option(
        "What to do with an unusual reply, as in truncated=0. KIND is truncated, filtered, "
        "refused, empty or tool_calls (that no grader reads). RULE is fail (a failed call, the "
        "default), grade, or a score. May be repeated.",
        (),
        metavar="KIND=RULE",
    )
    models: dict[str, NamedModel] = option("Models by name.", {}, form="file")
    texts: dict[str, str] = option("What each @FILE held when the run began.", {}, form="file")

    def named(self, model: str) -> tuple[str, EndpointOptions]:
        """Return what a model's name stands for, and the options that the name brings."""
        if (named := self.models.get(model)) is None:
            return model, EndpointOptions()
        return named.model, EndpointOptions.taken_from(named)

    def kind_of(self, model: str) -> Kind:
        return kind_of(self.named(model)[0])

    def text_of(self, value: str | None, flag: str) -> str | None:
        """Return an option's text. ``@FILE`` is read once, and then journaled with the options."""
        if value is None or not value.startswith("@"):
            return value
        if value not in self.texts:
            try:
                self.texts[value] = Path(value[1:]).read_text("utf-8-sig").removesuffix("\n")
            except OSError as error:
                raise InputError(f"{flag} {value}: {error.strerror}. Give a text file.") from error
            except UnicodeDecodeError:
                raise InputError(
                    f"{flag} {value}: this is not UTF-8 text. Save it as UTF-8."
                ) from None
        return self.texts[value]


class CandidateOptions(Options, section="Model"):
    prompts: Path | None = option(
        "Make a candidate of each endpoint under each of these prompt templates: one on each "
        "line, or a JSON or YAML list, or a mapping from names.",
        metavar="FILE",
    )


class CostOptions(Options):
    cost: Pairs = option(
        "A candidate's cost, in any one unit. May be repeated.", (), metavar="NAME=COST"
    )
