"""The files of OpenAI's Batch API, which vLLM's ``run-batch`` reads and writes too."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stopwise.data.errors import InputError
from stopwise.formats.files import File

MOST_REQUESTS = 50_000
MOST_BYTES = 200_000_000

# Files of requests.


def request_line(custom_id: str, body: Mapping[str, Any]) -> bytes:
    request = {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions"}
    # Escaped to ASCII, since some readers end a line at a Unicode line separator.
    return json.dumps(request | {"body": body}).encode() + b"\n"


def within_limits(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Part one model's requests, in order, into files that the Batch API takes."""
    part: list[bytes] = []
    size = 0
    for line in lines:
        if part and (len(part) == MOST_REQUESTS or size + len(line) > MOST_BYTES):
            yield part
            part, size = [], 0
        part.append(line)
        size += len(line)
    if part:
        yield part


# Files of results: the output file and the error file have one form.


@dataclass(frozen=True, kw_only=True)
class BatchResult:
    """What became of one request.

    Attributes
    ----------
    place
        The file and the line, for messages.
    status
        The HTTP status, or None if there was no response, as when the batch expired.
    body
        The response's JSON, or else the error as a response would hold it.
    """

    custom_id: str
    place: str
    status: int | None
    body: Any


def read_results(path: Path) -> list[BatchResult]:
    """Read a file of results. One bad line refuses all of it, so that it can be told again."""
    file = File(path)
    if file.kind != "json" and file.head.strip():
        raise InputError(f"{path}: this is not JSON Lines. Give a batch's output or error file.")
    try:
        records = list(file.values())
    except InputError:
        if not path.is_file() or path.read_bytes().rstrip().endswith(b"}"):
            raise
        raise InputError(
            f"{path}: the file is cut off in its last line. Fetch it again, or delete that line."
        ) from None
    return [_result(record, f"{path}, line {line}") for line, record in records]


def _result(record: Any, place: str) -> BatchResult:
    fields = record if isinstance(record, dict) else {}
    custom_id, response, error = (fields.get(key) for key in ("custom_id", "response", "error"))
    if "body" in fields and "custom_id" in fields and not (response or error):
        raise InputError(
            f"{place}: this is a request, not a result. Have the requests run as a batch, and "
            "tell its output and error files."
        )
    if not isinstance(custom_id, str) or not (error or (response and isinstance(response, dict))):
        raise InputError(
            f"{place}: this is not a result of a batch, which has a custom_id and a response or an "
            "error. Give the batch's output and error files as they were written."
        )
    response = response if isinstance(response, dict) else {}
    status, body = response.get("status_code"), response.get("body")
    if not body and error:
        # vLLM gives a status without a body, and as the error either text or a whole body.
        body = error if isinstance(error, dict) and "error" in error else {"error": error}
    if not isinstance(status, int):
        status = 200 if response.get("body") else None
    return BatchResult(custom_id=custom_id, place=place, status=status, body=body)
