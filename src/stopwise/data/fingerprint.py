"""Short digests that tell whether a run's inputs have changed."""

import hashlib
import json


def fingerprint(*parts: object) -> str:
    """Digest bytes and JSON-like values."""
    digest = hashlib.sha256()
    for part in parts:
        if not isinstance(part, bytes):
            part = json.dumps(part, sort_keys=True, default=str).encode()
        digest.update(len(part).to_bytes(8, "big"))
        digest.update(part)
    return digest.hexdigest()[:24]
