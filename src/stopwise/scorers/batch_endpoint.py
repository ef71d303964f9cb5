"""A chat model whose requests go out in files, for OpenAI's Batch API or vLLM's ``run-batch``."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, Literal, NoReturn

from stopwise.data.errors import InputError, StopwiseError, warn
from stopwise.formats.batch_files import request_line, within_limits
from stopwise.scorers.batch_results import BatchReading, record_order
from stopwise.scorers.endpoint import Endpoint
from stopwise.scorers.jobs import Job, JobScorer, Replies, Request, Returned, Told
from stopwise.scorers.providers import provider_named

_REQUESTS, _RESULTS = "requests", "results"
_QUOTED_ITEMS = 200


class BatchEndpoint(JobScorer, Endpoint):
    """An `Endpoint` whose calls go out as files for OpenAI's Batch API or vLLM's ``run-batch``.

    It makes no request and needs no key. The verb needs a ``run`` folder, and returns with the stop
    reason ``"waiting"``. The open requests are then in that folder's ``requests``. Have each file
    run as a batch, put its output and error files in the folder's ``results``, and call the verb
    again. No process need live in between.

    Parameters
    ----------
    model, provider, base_url, system, prompt, sampling, name
        As for `Endpoint`. The address is never called.
    prices
        What the batch charges for a million input and a million output tokens. No discount is
        taken off them. By default, the provider's list prices for a batch.
    by_hand
        Leave the files to ``stopwise ask`` and ``stopwise tell``, in a run that a command began.

    Notes
    -----
    Results may come in any order, in part, or twice. Give the error file too, or its requests go
    out again. Each line is taken as follows:

    - A reply is graded. One that is truncated, filtered, refused or empty means what it does live.
    - A request that expired, was cancelled, or met a rate limit or an overload goes out again. So
      does one that met a fault of the key, the credit, the model's name or an option.
    - A prompt that is filtered or too long is a failed call. If over a quarter of the batch is too
      long, that holds only once the batch has a reply.
    - A time-out, a server's error or a rejection for no known reason is a failed call, except in an
      outage: when no request of the batch was answered, or more failed in a row than chance
      explains. Those go out again, as do rejections that are over a quarter of the batch.
    - Of two replies to one request, the first stands.
    - A line of another run, a request, or a line that is cut off refuses the files.

    If all requests are rejected, nothing is taken, and the error has the server's words.
    """

    takes_rounds = True
    # One job for all such models, so that their results may be told together, or in one file.
    shared_job = "batch files"
    file_name = "requests.jsonl"
    what_goes_out = "the batch of requests"

    def __init__(
        self,
        model: str,
        *,
        provider: str = "openai",
        base_url: str | None = None,
        system: str | None = None,
        prompt: str | None = None,
        sampling: Mapping[str, Any] | None = None,
        prices: Sequence[float] | None = None,
        name: str | None = None,
        by_hand: bool = False,
    ) -> None:
        if not provider_named(provider).takes_batch_files:
            raise InputError(
                f"{provider}: does not take the files of OpenAI's Batch API. Leave --batch out, "
                "and the model is called live."
            )
        super().__init__(
            model,
            provider=provider,
            base_url=base_url,
            api_key_env="",
            system=system,
            prompt=prompt,
            sampling=sampling,
            prices=prices,
            stream=False,
            name=name,
        )
        self.served_as = (model, self._connection.base_url)
        self._by_hand = by_hand

    def __call__(self, item: Any) -> NoReturn:
        raise StopwiseError(
            f"{self.name} is a batch, which only a model under test can be. For a judge, a writer "
            "or a single call, use Endpoint."
        )

    def expected(self, job: Job, what: Literal["tokens", "cost"]) -> float:
        """Forecast from the replies so far, or before any from the prompts and the prices."""
        if from_replies := super().expected(job, what):
            return from_replies
        items = defaultdict(list)
        for request in job.requests:
            items[request.scorer].append(request.item)
        total = 0.0
        for scorer, own in items.items():
            [quote] = scorer.quotes(own[:_QUOTED_ITEMS])
            each = quote.cost if what == "cost" else quote.prompt_tokens + quote.reply_tokens
            total += (each or 0) * len(own)
        return total

    # By hand.

    def write(self, job: Job, path: Path) -> Sequence[Path]:
        if path.suffix.lower() != ".jsonl":
            raise InputError(f"{path}: requests are JSON Lines. Give --out the ending .jsonl.")
        written: list[Path] = []
        paths = _new_paths(path)
        try:
            for requests in _by_model(job.requests):
                for lines in within_limits(map(_line, requests)):
                    written.append(next(paths))
                    written[-1].write_bytes(b"".join(lines))
                record_order(job.folder, [request.ticket for request in requests])
        except BaseException:
            for part in written:  # A part of the round must not be taken for all of it.
                part.unlink(missing_ok=True)
            raise
        return written

    def how_to_answer(self, job: Job, written: Sequence[Path]) -> str:
        lines = [f"Requests: {len(job.requests):,}."]
        if len(written) > 1:
            models = [requests[0].scorer.served_as[0] for requests in _by_model(job.requests)]
            lines.append(f"Each file is for one model, in this order: {', '.join(models)}.")
        if any(request.scorer.prices for request in job.requests):
            lines.append("Costs are counted at --price, with no batch discount taken off.")
        bases = dict.fromkeys(request.scorer.pricing.basis for request in job.requests)
        lines += [f"Costs are counted at {basis}." for basis in bases if basis]
        files = "each file" if len(written) > 1 else "the file"
        tell = shlex.join(["stopwise", "tell", str(job.folder)])
        return " ".join([*lines, f"Have {files} run as a batch, then: {tell} OUTPUT [ERRORS]"])

    def read(self, job: Job, told: Told) -> Returned:
        reading = BatchReading(job, told.paths, only_asked=told.only_asked)
        if not told.give_up:
            reading.check_form()
        return Returned(reading.fresh, [reading.counts(), *reading.problems()])

    # From Python, through two folders of the run.

    @property
    def launches(self) -> bool:
        return not self._by_hand

    def collect(self, job: Job) -> Replies:
        for folder in (_REQUESTS, _RESULTS):
            (job.folder / folder).mkdir(exist_ok=True)
        reading = BatchReading(job, [job.folder / _RESULTS])
        reading.check_form()
        for problem in reading.problems():
            warn(problem)
        # They are written again if they are still open, and the run's caps allow them.
        for stale in (job.folder / _REQUESTS).glob("requests*.jsonl"):
            stale.unlink()
        return reading.fresh

    def launch(self, job: Job) -> Replies:
        self.write(job, job.folder / _REQUESTS / self.file_name)
        return {}


def _by_model(requests: Sequence[Request]) -> list[list[Request]]:
    groups = defaultdict(list)
    for request in requests:
        groups[request.scorer.served_as].append(request)
    return list(groups.values())


def _line(request: Request) -> bytes:
    return request_line(request.ticket, request.scorer.request(request.item)["body"])


def _new_paths(first: Path) -> Iterator[Path]:
    yield first
    for number in count(2):
        if not (path := first.with_stem(f"{first.stem}-part{number}")).exists():
            yield path
