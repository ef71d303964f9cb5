"""Run the examples of each page of the manual, in order, beside the demo's files.

The line before a block may say ``<!-- not run: REASON -->`` or ``<!-- file: NAME -->``. A page
that says ``<!-- needs: MODULE -->`` is skipped without that module.
"""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stopwise.cli.demo.files import write_inputs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(?:^<!-- ([^\n]*) -->\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def demo_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_inputs(folder)
    return folder


@pytest.fixture
def beside_demo_files(demo_files, tmp_path, monkeypatch):
    shutil.copytree(demo_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__", "")).startswith(str(tmp_path)):
            del sys.modules[name]


def run_commands(block, cli):
    for line in block.replace("\\\n", " ").splitlines():
        # As in a shell, and unlike in shlex, a # inside a word starts no comment.
        words = shlex.split(re.sub(r"(^|\s)#.*", "", line))
        if words[:1] == ["stopwise"] and not {"|", ">", "&&", "||"} & set(words):
            ran = cli(*words[1:])
            assert ran.status in (0, 1, 3), f"{line}\n{ran.err}"
        elif words:
            done = subprocess.run(line, shell=True, capture_output=True, text=True, check=False)
            assert done.returncode == 0, f"{line}\n{done.stderr}"


@each_page
@pytest.mark.usefixtures("beside_demo_files")
@pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")
def test_the_examples_run(page, cli):
    text = page.read_text(encoding="utf-8")
    for module in re.findall(r"<!-- needs: (\S+) -->", text):
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"{module} is not installed")
    names = {"__name__": "example"}
    for marker, language, block in BLOCK.findall(text):
        if marker.startswith("file: "):
            path = Path(marker.removeprefix("file: "))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block, encoding="utf-8")
        elif marker.startswith("not run: "):
            continue
        elif language == "python":
            exec(compile(block, str(page), "exec"), names)
        elif language == "sh":
            run_commands(block, cli)


@each_page
def test_the_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
            assert anchor in slugs, f"{target}#{anchor}"
