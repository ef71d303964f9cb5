"""The workflow of docs/guides/ci.md: its shell steps in bash, and its caches by GitHub's rules."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import chdir
from pathlib import Path

import pytest
import yaml
from support.server import chat

from stopwise.formats.journal import read_journal

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")

PAGE = (Path(__file__).parents[2] / "docs/guides/ci.md").read_text(encoding="utf-8")
WORKFLOW = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
ITEMS = 60


def write_program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Repository:
    """The page's files, with a released copy, and the jobs that run on them."""

    def __init__(self, cli, server, monkeypatch):
        self.cli, self.server, self.monkeypatch = cli, server, monkeypatch
        self.root, self.caches = Path.cwd(), {}
        self.process = self.cancel_at = None
        for name, text in re.findall(r"<!-- file: (\S+) -->\n```\w+\n(.*?)```", PAGE, re.DOTALL):
            Path("head", name).parent.mkdir(parents=True, exist_ok=True)
            Path("head", name).write_text(text)
        rows = ({"id": n, "text": f"Question {n}"} for n in range(ITEMS))
        Path("head/evals/items.jsonl").write_text("\n".join(map(json.dumps, rows)))
        with Path("head/evals/stopwise.toml").open("a") as options:
            options.write("seed = 0\n")
        shutil.copytree("head", "released")
        write_program(Path("tools/gh"), f'echo "$@" | cat - "$5" > "{self.root}/comment"')
        write_program(Path("real/stopwise"), f'exec "{sys.executable}" -m stopwise "$@"')
        # Unless it is to be cancelled, a command runs in this process, which is quicker.
        write_program(Path("tools/stopwise"), 'printf "%s\\n" "$@"')
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        server.answer = self.answer

    def answer(self, request):
        """A simulated judge, and an app that its system prompt can make worse."""
        if len(self.server.requests) == self.cancel_at:
            self.process.send_signal(signal.SIGINT)
        if request.body["model"] == "my-judge":
            return f"SCORE: {int('A fine reply' in request.prompt)}"
        system, n = request.body["messages"][0]["content"], int(request.prompt.split()[1])
        if "Be wary" in system and n % 4 == 0:  # It had these wrong, so its score stays the same.
            return chat(None, refusal="I cannot help.")
        is_right = n % 4 > 0 and not ("Be curt" in system and n % 2)
        return "A fine reply" if is_right else "A poor reply"

    def add_to_prompt(self, words):
        released = Path("released/app/__init__.py").read_text()
        Path("head/app/__init__.py").write_text(released.replace('system="', f'system="{words}. '))

    def job(self, run_id, *, attempt=1, pull_request="", cancel_in=None):
        """Return the job's status, and count its requests by model in `paid`."""
        before = len(self.server.requests)
        self.cancel_in = cancel_in
        self.scope = pull_request or "main"
        self.values = {
            "github.run_id": run_id,
            "github.run_attempt": attempt,
            "github.event.number": pull_request,
            "github.token": "token",
            "secrets.OPENAI_API_KEY": "key-of-the-mock",
        }
        for name in ("comment", "step-summary"):
            Path(name).unlink(missing_ok=True)
        shutil.rmtree("workspace", ignore_errors=True)
        Path("workspace").mkdir()
        status = 0
        with chdir("workspace"):
            for step in WORKFLOW["jobs"]["evaluate"]["steps"]:
                if all(map(self.value, step["if"].split(" && "))) if "if" in step else not status:
                    status = self.take(step) or status
        self.paid = Counter(request.body["model"] for request in self.server.requests[before:])
        return status

    def value(self, expression):
        if expression == "always()":
            return True
        if expression.startswith("hashFiles("):
            patterns = (p.replace("**", "**/*") for p in re.findall("'(.*?)'", expression))
            files = [f for p in patterns for f in sorted(Path().glob(p)) if f.is_file()]
            return files and hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
        return next(filter(None, (self.values[name] for name in expression.split(" || "))), "")

    def filled(self, values):
        def fill(text):
            return re.sub(r"\$\{\{ (.*?) \}\}", lambda found: str(self.value(found[1])), str(text))

        return {name.replace("-", "_"): fill(text) for name, text in values.items()}

    def take(self, step):
        env = self.filled(WORKFLOW["env"] | step.get("env", {}))
        self.values |= {f"env.{name}": value for name, value in env.items()}
        action, inputs = step.get("uses", "").partition("@")[0], self.filled(step.get("with", {}))
        if action == "actions/checkout":
            commit = self.root / inputs.get("ref", "head")
            shutil.copytree(commit, inputs.get("path", "."), dirs_exist_ok=True)
        elif action == "actions/cache/restore":
            self.values[f"steps.{step['id']}.outputs.cache-primary-key"] = inputs["key"]
            self.restore(inputs["path"], inputs["restore_keys"])
        elif action == "actions/cache/save":
            kept = self.root / f"caches/{len(self.caches)}"
            self.caches.setdefault(
                (self.scope, inputs["key"]), shutil.copytree(inputs["path"], kept)
            )
        elif "run" in step and step["name"] != "Install":
            with chdir(step.get("working-directory", ".")):
                return self.shell(step["run"], env)
        return 0

    def restore(self, path, prefix):
        """Take the branch's newest match, or else the default branch's."""
        for scope in (self.scope, "main"):
            for (own, key), folder in reversed(self.caches.items()):
                if own == scope and key.startswith(prefix):
                    shutil.copytree(folder, path)
                    return

    def shell(self, script, env):
        is_cancelled = f"stopwise {self.cancel_in} " in script
        self.cancel_at = len(self.server.requests) + 10 if is_cancelled else None
        tools = [self.root / "real"] if is_cancelled else []
        path = os.pathsep.join(map(str, [*tools, self.root / "tools", os.environ["PATH"]]))
        own = {"PATH": path, "GITHUB_STEP_SUMMARY": str(self.root / "step-summary")}
        self.process = subprocess.Popen(
            ["bash", "-ec", script],
            env=os.environ | env | own,
            stdout=subprocess.PIPE,
            text=True,
            # A suite that runs in the background inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        words = self.process.communicate()[0].splitlines()
        if self.process.returncode or is_cancelled or not words:
            return self.process.returncode
        with self.monkeypatch.context() as step:
            step.setattr(sys, "path", list(sys.path))
            for name, value in env.items():
                step.setenv(name, value)
            status = self.cli(*words).status
        sys.modules.pop("app", None)
        return status


@pytest.fixture
def repository(cli, server, monkeypatch):
    return Repository(cli, server, monkeypatch)


def test_a_cancelled_night_resumes_and_pays_for_nothing_twice(repository, server):
    assert repository.job(1, cancel_in="record") == 130
    assert not Path("step-summary").exists()
    assert repository.job(1, attempt=2, cancel_in="compare") == 130
    assert repository.job(1, attempt=3) == 0
    compared = read_journal(Path("workspace/comparison")).counts["outcome"]
    paid = Counter(request.body["model"] for request in server.requests)
    # The judge has graded each of the unchanged replies in the baseline.
    assert paid == {"my-model": ITEMS + compared, "my-judge": ITEMS}
    assert Path("step-summary").read_text() == Path("workspace/summary.md").read_text()
    assert Path("workspace/report.html").exists()
    assert not Path("comment").exists()

    assert (repository.job(1, attempt=4), repository.paid) == (0, {})
    assert (repository.job(2), repository.paid) == (0, {"my-model": compared})


def test_a_pull_request_is_blocked_for_a_loss_or_a_guard_and_a_rerun_changes_nothing(repository):
    # With no baseline yet, the released app is recorded, and not the pull request's.
    repository.add_to_prompt("Be curt")
    assert repository.job(1, pull_request=7) == 1
    assert Path("comment").read_text().startswith("pr comment 7 --body-file summary.md\n### Worse")
    assert (repository.job(2, pull_request=7), repository.paid) == (1, {})

    repository.add_to_prompt("Be wary")
    assert repository.job(3, pull_request=7) == 1
    assert "refused" in Path("comment").read_text().splitlines()[1]
    assert repository.paid["my-model"] <= ITEMS  # The baseline is not recorded again.
