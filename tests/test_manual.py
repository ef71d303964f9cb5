"""Run the examples of each page of the manual, in order, beside the demo's files.

A command must end with status 0, or with the one that its comment gives as ``# exit status N``.
A ``text`` block right after an example is what its last command or its code prints, and in it
``...`` stands for any text. The line before a block may say ``<!-- not run: REASON -->`` or
``<!-- file: NAME -->``. The site's strict build checks the links.
"""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stopwise.cli.app import build_app
from stopwise.cli.demo.files import write_inputs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(
    r"(?:^<!-- ([^\n]*) -->\n)?^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?",
    re.MULTILINE | re.DOTALL,
)


def each_page_with(pattern):
    pages = [page for page in PAGES if re.search(pattern, page.read_text(encoding="utf-8"))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def demo_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_inputs(folder)
    return folder


@pytest.fixture
def beside_demo_files(demo_files, tmp_path, monkeypatch):
    shutil.copytree(demo_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    # An example without a seed could end otherwise by chance.
    monkeypatch.setattr("secrets.randbelow", lambda limit: 0)
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__", "")).startswith(str(tmp_path)):
            del sys.modules[name]


def commands_in(block):
    """Yield each line, with its words and the status that it should end with."""
    for line in block.replace("\\\n", " ").splitlines():
        # As in a shell, and unlike in shlex, a # inside a word starts no comment.
        if words := shlex.split(re.sub(r"(^|\s)#.*", "", line)):
            status = re.search(r"# exit status (\d+)", line)
            yield line, words, int(status[1]) if status else 0


def run_commands(block, cli):
    for line, words, status in commands_in(block):
        if words[0] == "stopwise":
            ran = cli(*words[1:])
            assert ran.status == status, f"{line}\n{ran.out}\n{ran.err}"
            printed = ran.out
        else:
            done = subprocess.run(line, shell=True, capture_output=True, text=True, check=False)
            assert done.returncode == status, f"{line}\n{done.stdout}\n{done.stderr}"
            printed = done.stdout
    return printed


def shows(shown, printed):
    assert shown.strip(". \n"), "an output of nothing but dots checks nothing"
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


@each_page_with("```(sh|python)")
@pytest.mark.usefixtures("beside_demo_files")
@pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")
def test_the_examples_run_and_print_what_the_page_shows(page, cli, capsys):
    names = {"__name__": "example"}
    for marker, language, block, shown in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        printed = ""
        if marker.startswith("file: "):
            path = Path(marker.removeprefix("file: "))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block, encoding="utf-8")
        elif marker.startswith("not run: "):
            pass
        elif language == "python":
            exec(compile(block, str(page), "exec"), names)
            printed = capsys.readouterr().out
        elif language == "sh":
            printed = run_commands(block, cli)
        assert not shown or shows(shown, printed), f"{block}\nprints\n\n{printed}"


@each_page_with(r"not run: .*\n```sh\n(.+\n)*stopwise \w+ ")
def test_the_commands_that_cannot_run_here_have_real_flags(page):
    app = build_app()
    for _, language, block, _ in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        for line, words, _ in commands_in(block if language == "sh" else ""):
            if words[0] == "stopwise":
                arguments = app[words[1]].assemble_argument_collection()
                flags = {name for argument in arguments for name in argument.names}
                assert {word for word in words if word.startswith("--")} <= flags, line
