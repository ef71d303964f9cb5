"""The site, which `docs/build` builds. Its source folder is the repository's root."""

import shutil
import sys
from importlib import metadata
from pathlib import Path

from pygments.lexers import TextLexer

sys.path.append(str(Path(__file__).parent / "sphinx"))


def _in(folder, names):
    return [f"docs/{folder}/{name}" for name in names.split()]


# Every page must be here. A section without a caption stands on its own.
NAVIGATION = [
    ("", ["Tutorial <docs/tutorial>", "Concepts <docs/concepts>"]),
    ("Guides", _in("guides", "score gate ci agents select failures phrasings leaderboard")),
    ("Inputs", _in("inputs", "items results models graders harnesses")),
    ("Running", _in("running", "runs cost rounds reports")),
    ("Methods", _in("methods", "estimate certify select discover hunt phrasing predict")),
    ("", ["Figures <benchmarks/README>"]),
    ("Reference", _in("reference", "commands python results scorers data formats")),
    ("Project", ["CHANGELOG", "CONTRIBUTING", "ARCHITECTURE", "JOURNAL"]),
]

project = "stopwise"
release = metadata.version(project)
root_doc = "README"
source_suffix = ".md"
include_patterns = ["*.md", "docs/**.md", "benchmarks/**.md"]
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "command_reference",
    "python_reference",
]

myst_heading_anchors = 6
myst_enable_extensions = ["deflist", "strikethrough"]
# It would turn the two hyphens of a flag into a dash.
smartquotes = False
highlight_language = "text"

default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_google_docstring = False
napoleon_attr_annotations = False
napoleon_use_param = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"
add_module_names = False

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["sphinx/site.css"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False


def _add_navigation(app, name, source):
    """Give the front page the toctrees, which would read badly in the repository."""
    if name == root_doc:
        for caption, pages in NAVIGATION:
            options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
            source[0] += "\n".join(["", "```{toctree}", *options, "", *pages, "```", ""])


def _add_index(app, error):
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", _add_navigation)
    app.connect("build-finished", _add_index)
