"""A chat model behind an OpenAI-compatible endpoint."""

import copy
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from stopwise.data.errors import InputError, check_between, warn
from stopwise.data.fingerprint import fingerprint
from stopwise.data.metrics import CALL_METRICS, COST, LATENCY, REFUSED, TOKENS
from stopwise.data.outcome import LIST_PRICED, UNKNOWN, Outcome
from stopwise.data.templates import Template
from stopwise.data.tool_calls import ResponseText, calls_of
from stopwise.formats.retries import DEFAULT_ATTEMPTS
from stopwise.scorers.base import Scorer
from stopwise.scorers.chat import PATH, Chat
from stopwise.scorers.connection import DEFAULT_TIMEOUT, Connection
from stopwise.scorers.cut_prompts import check_read_whole
from stopwise.scorers.faults import CallError, Fault, broken_reply
from stopwise.scorers.messages import (
    check_messages,
    check_tools,
    templated_messages,
    text_length,
    tools_to_send,
)
from stopwise.scorers.preflight import once
from stopwise.scorers.prices import Bill, Pricing
from stopwise.scorers.providers import check_sampling, provider_named
from stopwise.scorers.quotes import CHARACTERS_PER_TOKEN, Quote, quote
from stopwise.scorers.streams import STREAM_FIELDS

# Reading a chat completion: its text, why it ended, and the tokens that it used.

_FINISHED = frozenset({
    "", "stop", "eos", "eos_token", "end_turn", "end", "complete", "completed", "finished",
    "stop_sequence", "tool_calls", "function_call", "tool_use",
})  # fmt: skip
_BROKEN_OFF = re.compile(r"^(error|abort|aborted|cancell?ed|network_error)$|system_resource")
_FILTERED = re.compile(
    r"filter|safety|recitation|blocklist|prohibited|spii|sensitive|guardrail|toxic|moderat"
)
_CUT_OFF = re.compile(r"length|max_(output_|completion_)?tokens|context_window|token_limit")


def read_choice(choice: Any) -> tuple[str, str | None, str | None]:
    """Return a reply's text and, if it is no full answer, the kind of failure with a reason."""
    finish = str(choice.get("finish_reason") or "").lower()
    said = f"finish reason {finish[:60]!r}"
    if _BROKEN_OFF.search(finish):
        raise broken_reply(choice.get("error") or said)
    message = choice["message"] if finish in _FINISHED else choice.get("message") or {}
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    if not isinstance(text, str):
        raise TypeError("the content is not text")
    text = ResponseText(text, calls_of(message))
    if _FILTERED.search(finish):
        return text, "filtered", f"the provider's content filter stopped the reply ({said})"
    if message.get("refusal") or finish == "refusal":
        return str(message.get("refusal") or text), "refused", "the model declined to answer"
    if _CUT_OFF.search(finish):
        return text, "truncated", "the reply reached the limit on its tokens"
    if finish not in _FINISHED:
        return text, "unfinished", f"the reply may not be whole: it has the unknown {said}"
    if not (text.strip() or text.tool_calls):
        return text, "empty", "the reply holds no text"
    return text, None, None


def reported_tokens(usage: Any) -> tuple[int, int] | None:
    """Return the tokens sent and received, if the server counted them."""
    try:
        sent, received = int(usage["prompt_tokens"]), int(usage["completion_tokens"])
        # Some servers count a model's reasoning only in the total, and bill it as output.
        received = max(received, int(usage.get("total_tokens") or 0) - sent)
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    return (sent, received) if min(sent, received) >= 0 and sent + received else None


# A chat model behind an OpenAI-compatible endpoint.

_REFUSALS = ("refused", "filtered")
_NOT_FOR_SAMPLING = ("model", "messages", "stream", "n", "api_key")

Fetch = Callable[[Callable[[Any], Outcome]], Outcome]
"""Hands a completion's JSON to the reader that it is given, or raises `CallError`."""


class Endpoint(Scorer):
    """A chat model behind an OpenAI-compatible API, which answers an item with text.

    It serves as a judge, a writer or a paraphraser. As the model under test, wrap it in `Graded`,
    or the verb gives it the grader that `grader_for` chooses.

    Its metrics are ``latency`` (the seconds of the request that was answered), ``tokens``, ``cost``
    (if it has prices) and ``refused`` (1 if the API reports a refusal or a content filter).

    Parameters
    ----------
    model
        The name that the server knows the model by.
    provider
        ``openai``, ``anthropic``, ``gemini``, ``openrouter`` or ``ollama``. It sets the default
        address and key. A sampling option that the provider is known to ignore is refused; see
        the notes.
    base_url
        The server. By default the provider's, or that in ``OPENAI_BASE_URL`` or ``OLLAMA_HOST``.
        A URL with a password or a query is refused.
    api_key_env
        The environment variable that holds the key. By default the provider's own, whose key goes
        only to the provider, to ``OPENAI_BASE_URL`` for ``openai``, and to loopback. An empty name
        sends no key.
    system, prompt
        Templates in which ``{name}`` is a field of the item, and ``{{name}}`` is literal. The
        default prompt is the item's whole question, as `messages_of` gives it, and
        ``{full_question}`` stands for that. With a built-in grader, the default prompt also asks
        for a last line "Answer: ...", unless the items have a ``format_instruction``. Before the
        first call, every item is checked for the fields that a template needs.
    sampling
        Further fields of the request, such as ``{"temperature": 0, "max_tokens": 256}``.
    prices
        The cost of a million input tokens and of a million output tokens. By default, the cost that
        the service reports, or else its list prices, if it is known to sell this model. Those are
        known for OpenAI, Anthropic, Gemini, OpenRouter, Cerebras, DeepSeek, Fireworks, Groq,
        Mistral, Together and xAI. A resumed run keeps the costs that it has recorded.
    timeout
        The seconds that a request may take, to the end of its reply.
    stream
        Ask for the reply in chunks, since gateways cut a request that stays silent. Turn it off if
        a server's streams hold no token counts or no finish reason.
    attempts
        The most requests for one call, the first included.
    rate_limit
        The most requests a minute from one process, evenly spaced, retries included.
    name
        The model's name in journals and history, if it should differ from `model`.

    Notes
    -----
    **Ignored options.** These are refused, since the result would not be about them:

    - ``anthropic``: ``reasoning_effort``, ``seed``, ``response_format``, the two penalties,
      ``logprobs`` and a few others, and a temperature above 1. For thinking, give the sampling
      option ``thinking``, such as ``{"type": "enabled", "budget_tokens": 2000}``.
    - ``ollama``: ``tool_choice``, ``logit_bias``, ``max_completion_tokens``, ``user``, and native
      options such as ``num_ctx`` and ``top_k``, which belong in a Modelfile.

    **Keys.** A redirect to another server gets no key. The headers that the OpenAI SDK takes from
    ``OPENAI_ORG_ID``, ``OPENAI_PROJECT_ID`` and ``OPENAI_CUSTOM_HEADERS`` go only to OpenAI, to
    ``OPENAI_BASE_URL``, and where ``OPENAI_API_KEY`` goes. On the command line, an ``openai:``
    model whose own base URL is not the run's inherits no key, even on loopback. Keys of at least
    eight characters are blotted out of replies, metrics and messages, as are the values of
    variables named with ``KEY``, ``TOKEN``, ``SECRET`` or ``PASSWORD``. What your own code prints
    is left alone. ``stopwise resume --api-key-env`` gives a stored run a key. The journal does not
    keep that flag, so give it to each later ``resume``, ``ask`` or ``tell``.

    **Tokens** are those that the server reports, cached ones included. If it reports none, they
    are estimated at four characters each, with a warning.

    **Retries.** Only a request that was turned away is retried; `stopwise.Outcome` lists the kinds
    of failure. The first wait is up to half a second, and waits double to at most a minute. After
    HTTP 429 they grow faster, so that the default attempts outlast a limit per minute. They are at
    least as long as the server asks, in ``Retry-After`` or in the error's text. If it asks for over
    five minutes, the call is left to be asked later. Retries do not count toward the budget.

    **A refused request** is followed by a short test ("Reply with OK.") with the same options, and
    with a system prompt, an image or a tool if it had any. If the test is answered, that one prompt
    is a failed call. If not, these other forms are tried, and the first that works is kept:

    - ``/responses`` with ``store: false``, if the server points to the Responses API or has no chat
      completions. Messages, images, tools, the token limit, ``reasoning_effort``, ``verbosity`` and
      ``response_format`` are mapped, and other fields are sent as they are.
    - ``max_completion_tokens`` for the token limit, if the server asks for it, as Azure does.
      Otherwise only OpenAI gets that name, and others get ``max_tokens``.
    - No ``stream_options``, or no streaming, if the server refuses them.

    If none works, or every real prompt is rejected, `stopwise.StopwiseError` is raised with the
    server's words, as it is for a wrong key or model name. A wrong option that the server answers
    with HTTP 500 looks like an outage. Tests count toward tokens and cost once the model has
    answered a prompt.

    **A cut prompt.** Some servers, such as Ollama, cut a long prompt and answer all the same. The
    call fails as ``rejected`` if the server reports under 0.6 tokens for each word, or under one
    where its count is the size of a context, such as 4,096. A smaller cut, or a count below 500,
    goes unnoticed, so give the server a context that holds your longest prompt.
    """

    concurrency = 16
    gives_text = True

    def __init__(
        self,
        model: str,
        *,
        provider: str = "openai",
        base_url: str | None = None,
        api_key_env: str | None = None,
        system: str | None = None,
        prompt: str | None = None,
        sampling: Mapping[str, Any] | None = None,
        prices: Sequence[float] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        stream: bool = True,
        attempts: int = DEFAULT_ATTEMPTS,
        rate_limit: float | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(model, str) or not model.strip():
            raise InputError("The endpoint's model has no name. Give one, as in openai:NAME.")
        self.name = name or model
        self._model = model
        self._stream_fields = STREAM_FIELDS if stream else {}
        self._system = Template(system, "system prompt") if system else None
        self._prompt = None if prompt is None else Template(prompt, "prompt")
        if self._prompt is not None and not self._prompt.names:
            raise InputError(
                "The prompt uses no field, so every item would get the same one. "
                "Put {text}, in single braces, where the question belongs. "
                "On the command line, a file is given as @FILE."
            )
        self.has_default_prompt = prompt is None
        self._sampling = _checked_sampling(sampling or {})
        self.temperature = self._sampling.get("temperature")
        if self._sampling.get("seed") is not None:
            self.why_copies = (
                "has a fixed seed, which would give the same reply each time. Remove the seed"
            )
        self.prices = None if prices is None else _checked_prices(prices)
        service = provider_named(provider)
        self._connection = Connection(
            provider=service,
            base_url=base_url,
            api_key_env=api_key_env,
            timeout=timeout,
            attempts=attempts,
            rate_limit=rate_limit,
        )
        self._chat = Chat(self._connection)
        check_sampling(service, self._connection.base_url, self._sampling)
        self.pricing = Pricing(
            model,
            service,
            self._connection.base_url,
            self.prices,
            service_tier=self._sampling.get("service_tier"),
            is_batch=self.defers,
        )
        self.metric_names = tuple(
            name
            for name in CALL_METRICS
            if not ((name == COST and self.unpriced()) or (name == LATENCY and self.defers))
        )
        self.fingerprint = fingerprint(
            "openai", model, self._connection.base_url, system or None, prompt, self._sampling
        )

    def __call__(self, item: Any) -> Outcome:
        body = self.request(item)["body"]
        timings: list[float] = []
        tests: list[Any] = []
        fetch = partial(self._chat.complete, body, timings=timings, tests=tests)
        outcome = self.outcome_of(fetch, body["messages"])
        for reply in tests:
            test = self.outcome_of(partial(_handed_over, reply), [])
            tokens, cost = outcome.tokens + test.tokens, outcome.cost + test.cost
            outcome = replace(outcome, tokens=tokens, cost=cost)
        if REFUSED not in outcome.metrics:  # The time until an error is not the model's.
            return outcome
        return replace(outcome, metrics={LATENCY: round(timings[-1], 6), **outcome.metrics})

    def outcome_of(self, fetch: Fetch, messages: list[Any]) -> Outcome:
        """Read the reply to `messages` that `fetch` brings, with its tokens and cost."""
        billed: list[Bill] = []  # A reply that broke off may be billed too.
        try:
            outcome = fetch(lambda reply: self._outcome(reply, messages, billed))
        except CallError as error:
            outcome = error.as_fault() if error.kind == "rejected" else error.as_outcome()
        if isinstance(outcome, Fault) and outcome.blames_prompt and self._limit_outweighs(messages):
            outcome = replace(outcome, blames_prompt=False, blames_limit=True)
        tokens = sum(bill.sent + bill.received for bill in billed)
        costs = list(map(self.pricing.cost, billed))
        cost = sum((one.amount or 0.0 for one in costs), 0.0)
        metrics = dict(outcome.metrics)
        if billed:
            metrics[TOKENS] = tokens
        if billed and self.pricing.is_known:
            is_whole = all(one.amount is not None for one in costs)
            metrics |= {COST: cost} if is_whole else {UNKNOWN["cost"]: True}
        if any(one.is_listed for one in costs):
            metrics[LIST_PRICED] = True
        if outcome.failure in _REFUSALS or outcome.response is not None:
            metrics[REFUSED] = int(outcome.failure in _REFUSALS)
        return replace(outcome, tokens=tokens, cost=cost, metrics=metrics)

    def request(self, item: Any) -> dict[str, Any]:
        """Return the ``url`` and the JSON ``body`` that are sent for an item."""
        body = {
            "model": self._model,
            "messages": templated_messages(item, self._system, self._prompt),
            **tools_to_send(item, self._system, self._prompt),
            **self._stream_fields,
            **self._sampling,
        }
        return {"url": self._connection.base_url + PATH, "body": body}

    def check_items(self, items: Sequence[Any]) -> None:
        """Refuse items whose question would not be sent whole, or that lack a template's field."""
        texts = [template and template.text for template in (self._system, self._prompt)]
        once(lambda: check_messages(items, self._system, self._prompt), items, "messages", *texts)
        check_tools(items, self._system, self._prompt, self._sampling)

    def unpriced(self) -> list[str]:
        """Name the models whose calls cost an unknown amount."""
        return [] if self.pricing.is_known else [self.name]

    def quotes(self, items: Sequence[Any]) -> list[Quote]:
        bodies = (self.request(item)["body"] for item in items)
        lengths = [text_length(b["messages"]) + len(str(b.get("tools", ""))) for b in bodies]
        return [quote(self.name, self.pricing, lengths, self._token_limit)]

    @property
    def _token_limit(self) -> Any:
        return self._sampling.get("max_completion_tokens") or self._sampling.get("max_tokens")

    def _limit_outweighs(self, messages: list[Any]) -> bool:
        """Say whether the token limit takes more of the model's context than the prompt does."""
        limit = self._token_limit
        return isinstance(limit, int) and limit > _estimated_tokens(text_length(messages))

    def without_retries(self) -> "Endpoint":
        single = copy.copy(self)
        single._connection = self._connection.without_retries()
        single._chat = replace(self._chat, connection=single._connection)
        return single

    def stop_retrying(self) -> None:
        self._connection.close()

    def close(self) -> None:
        self._connection.close()

    def _outcome(self, reply: Any, messages: list[Any], billed: list[Bill]) -> Outcome:
        if used := reported_tokens(reply.get("usage")):
            billed.append(Bill(*used, reply))
            check_read_whole(messages, reply["usage"])
        text, failure, message = read_choice(reply["choices"][0])
        if used is None:
            warn(f"{self.name} reports no token counts, so they are estimated from the text.")
            sent = text_length(messages)
            billed.append(Bill(_estimated_tokens(sent), _estimated_tokens(len(text)), reply))
        outcome = Outcome(response=text, failure=failure, message=message)
        # Some servers give the finish reason "tool_calls" even if they cut the last call off.
        is_at_limit = used and isinstance(self._token_limit, int) and used[1] >= self._token_limit
        if not failure and is_at_limit and any(call.parsed is None for call in outcome.tool_calls):
            return replace(outcome, failure="truncated", message="a tool call was cut off")
        return outcome


def _handed_over(reply: Any, read: Callable[[Any], Outcome]) -> Outcome:
    return read(reply)


def _estimated_tokens(characters: int) -> int:
    return math.ceil(characters / CHARACTERS_PER_TOKEN)


def _checked_sampling(sampling: Mapping[str, Any]) -> dict[str, Any]:
    for name in _NOT_FOR_SAMPLING:
        if name in sampling:
            raise InputError(f"{name} cannot be set among the sampling options. Leave it out.")
    try:
        # A temperature of 0 and one of 0.0 must have the same fingerprint.
        return dict(json.loads(json.dumps(dict(sampling), allow_nan=False), parse_float=_plain))
    except (TypeError, ValueError) as error:
        raise InputError(f"The sampling options must fit in JSON ({error}).") from None


def _plain(digits: str) -> float:
    number = float(digits)
    return int(number) if number.is_integer() else number


def _checked_prices(prices: Sequence[float]) -> tuple[float, float]:
    try:
        price_in, price_out = (check_between("A price", p, 0, ends=True) for p in prices)
    except (TypeError, ValueError):
        raise InputError(
            f"prices is {prices!r}; give the cost of a million input tokens and of a million "
            "output tokens, each 0 or more."
        ) from None
    return price_in, price_out
