"""Make the README's picture, from the recorded results that benchmarks/README.md describes.

Usage: python docs/images/report.py DATA
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import stopwise as sw

folder = Path(sys.argv[1]) / "helm_lite"
items = sw.read_items(folder / "items.parquet")
results = sw.read_results(folder / "scores.parquet")
new = sw.Replay(results, items, model="anthropic_claude-3-sonnet-20240229")
old = sw.Replay(results, items, model="anthropic_claude-2.1")

# Behind a function, each of the new model's scores counts as a call.
result = sw.compare(
    lambda item: new(item), old, items, margin=0.02, task_margin=0.1, rng=0,
    name="claude-3-sonnet", benchmark="HELM Lite",
)  # fmt: skip
print(result)

with tempfile.TemporaryDirectory() as scratch:
    page, picture = Path(scratch, "report.html"), Path(__file__).with_suffix(".png").resolve()
    sw.report.write_report(result, page)
    flags = ["--headless", "--hide-scrollbars", "--disable-background-networking"]
    flags += ["--window-size=1000,1160", f"--user-data-dir={scratch}", f"--screenshot={picture}"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    subprocess.run(["chromium", *flags, page.as_uri()], check=True, capture_output=True)
