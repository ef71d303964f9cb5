"""The package as users get it: built, installed alone, and run far from this checkout."""

import os
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest

import stopwise as sw
from stopwise.cli.demo.tour import TOUR
from stopwise.data.errors import needs_extra

ROOT = Path(__file__).parents[1]
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_the_demo_shows_the_everyday_verbs_on_two_screens(cli):
    lines = cli("demo").out.splitlines()
    shown = [line.split()[2] for line in lines if line.startswith("$ stopwise ")]
    assert shown == ["estimate", "certify", "gate", "compare", "select"]
    assert sum("Calls:" in line for line in lines) == len(shown)
    assert len(lines) <= 48


def test_the_whole_demo_tours_every_verb_and_leaves_what_it_ran(cli):
    ran = cli("demo", "--all")
    verbs = {stop.command.split()[0] for stop in TOUR}
    assert ran.status == 0
    assert "simulated" in ran.out
    functions = {name for name in sw.__all__ if name.islower() and callable(getattr(sw, name))}
    assert verbs == functions - {"read_items", "read_results", "read_space", "report_runs", "run"}
    assert {page.stem for page in Path("stopwise-demo/reports").iterdir()} == verbs
    assert Path("stopwise-demo/commands.sh").read_text().count("\nstopwise ") == len(verbs)
    assert "has files in it" in cli("demo", "stopwise-demo").err


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(sw.StopwiseError, match=r'pip install "\.\[dask\]"'), needs_extra("dask"):
        __import__("a_package_that_is_not_installed")


@pytest.mark.skipif(not os.environ.get("STOPWISE_TEST_INSTALL"), reason="set STOPWISE_TEST_INSTALL")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_the_demo_in_an_empty_environment(source, tmp_path, monkeypatch):
    def run(*command):
        return subprocess.check_output(list(map(str, command)), cwd=tmp_path, text=True)

    monkeypatch.delenv("PYTHONPATH", raising=False)  # It could lead back to this checkout.
    uv = [sys.executable, "-m", "uv"]
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(*uv, "build", "--out-dir", "dist", ROOT)  # The wheel is built from the sdist.
        (requirement,) = (tmp_path / "dist").glob("*.whl")
        check_contents(requirement, *(tmp_path / "dist").glob("*.tar.gz"))
    run(*uv, "venv", "--python", sys.executable, "empty")
    run(*uv, "pip", "install", "--python", "empty", requirement)
    command = tmp_path / "empty" / "bin" / "stopwise"
    assert run(command, "--version").strip() == VERSION
    assert "Better" in run(command, "demo")
    assert (tmp_path / "stopwise-demo" / "reports" / "compare.html").exists()


def check_contents(wheel, sdist):
    """The wheel holds the package's files and no others, and the sdist what builds and tests it."""
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file())
    package = {path.relative_to(ROOT / "src").as_posix() for path in files if path.suffix != ".pyc"}
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    metadata = f"stopwise-{VERSION}.dist-info/"
    assert {name for name in names if not name.startswith(metadata)} == package
    assert {"stopwise/py.typed", f"{metadata}licenses/LICENSE"} <= names
    with tarfile.open(sdist) as archive:
        tops = {name.split("/")[1] for name in archive.getnames()}
    assert {"src", "tests", "conftest.py", "docs", "LICENSE", "README.md", "CHANGELOG.md"} <= tops
