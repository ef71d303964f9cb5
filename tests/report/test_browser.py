"""The pages as headless Chromium shows them."""

import html
import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")

# The pages run no script, so one from the same origin frames them all and looks inside.
PROBE = """<!DOCTYPE html><link rel="icon" href="data:,">FRAMES<pre id="found"></pre><script>
const outside = (text) => {
  const box = text.getBoundingClientRect(), chart = text.closest("svg").getBoundingClientRect();
  return box.left < chart.left - 20 || box.right > chart.right + 20;
};
const describe = (page) => ({
  text: page.body.innerText,
  title: page.title,
  active: page.querySelectorAll("script, img, a, iframe, object, form").length,
  charts: [...page.querySelectorAll("svg")].map((svg) => svg.getBoundingClientRect().height),
  labels: [...page.querySelectorAll("svg text")].map((text) => text.textContent),
  cut_off: [...page.querySelectorAll("svg text")].filter(outside).length,
  too_wide: page.documentElement.scrollWidth > page.documentElement.clientWidth,
});
onload = () => found.textContent = JSON.stringify(Object.fromEntries(
  [...document.querySelectorAll("iframe")].map((f) => [f.name, describe(f.contentDocument)])));
</script>"""
INJECTED = '<script>document.title = "ran"</script><img src="fetched.png">'


class Handler(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.paths.add(self.path.lstrip("/"))


@pytest.fixture(scope="module")
def shown(pages, tmp_path_factory):
    """What the browser made of each page, and the paths that it asked for."""
    folder = shutil.copytree(pages, tmp_path_factory.mktemp("browser") / "site")
    sound = (folder / "gate.html").read_text(encoding="utf-8")
    (folder / "tampered.html").write_text(sound.replace("<main>", INJECTED), encoding="utf-8")
    names = [path.stem for path in folder.iterdir()]
    frames = "".join(f'<iframe name="{n}" src="{n}.html" width="900"></iframe>' for n in names)
    (folder / "probe.html").write_text(PROBE.replace("FRAMES", frames))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.paths = set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            dom = _dom_of(f"http://127.0.0.1:{server.server_port}/probe.html", folder.parent)
        finally:
            server.shutdown()
    found = json.loads(html.unescape(re.search('<pre id="found">(.*)</pre>', dom, re.DOTALL)[1]))
    return found, server.paths


def _dom_of(url, scratch):
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [
        CHROMIUM, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
        "--disable-background-networking", "--disable-component-update", "--disable-sync",
        "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={scratch / 'profile'}", *["--no-sandbox"] * is_root, "--dump-dom", url,
    ]  # fmt: skip
    return subprocess.run(command, capture_output=True, check=True, timeout=180).stdout.decode()


def sound_pages(shown):
    return {verb: page for verb, page in shown[0].items() if verb != "tampered"}


def test_every_verb_has_a_visible_chart_that_fits(shown):
    for verb, page in sound_pages(shown).items():
        assert page["charts"], verb
        assert min(page["charts"]) > 100, verb
        assert (page["cut_off"], page["too_wide"]) == (0, False), verb


def test_hostile_text_stays_text(shown):
    found = sound_pages(shown)
    assert {page["active"] for page in found.values()} == {0}
    for verb in ("estimate", "compare", "discover", "hunt", "predict", "sensitivity"):
        assert "<script>alert(1)</script><img src=x.png> $\\frac{$" in found[verb]["text"]
    assert any("</text>" in label and "漢字" in label for label in found["estimate"]["labels"])


def test_nothing_is_fetched_or_run_even_from_a_tampered_page(shown):
    found, paths = shown
    assert paths == {f"{name}.html" for name in (*found, "probe")}
    assert found["tampered"]["active"] == 2
    assert found["tampered"]["title"] != "ran"
