"""Send a file from ``stopwise ask`` to OpenAI's Batch API, wait, and print the files to tell.

Usage: python send_batch.py requests-1.jsonl
"""

import sys
import time
from pathlib import Path

from openai import OpenAI

ENDED = ("completed", "expired", "cancelled", "failed")

client = OpenAI()
upload = client.files.create(file=Path(sys.argv[1]), purpose="batch")
batch = client.batches.create(
    input_file_id=upload.id, endpoint="/v1/chat/completions", completion_window="24h"
)
print("Waiting for", batch.id, file=sys.stderr)
while (batch := client.batches.retrieve(batch.id)).status not in ENDED:
    time.sleep(60)
for file_id in filter(None, [batch.output_file_id, batch.error_file_id]):
    client.files.content(file_id).write_to_file(f"{file_id}.jsonl")
    print(f"{file_id}.jsonl")
if batch.status == "failed":
    sys.exit(f"The batch failed: {batch.errors}")
