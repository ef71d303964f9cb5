import pytest
from support.reports import HOSTILE, results_of_every_verb

from stopwise.report import write_report


@pytest.fixture(scope="session")
def pages(tmp_path_factory):
    """A folder with a page for every verb, in which every user's text is hostile."""
    folder = tmp_path_factory.mktemp("pages")
    for verb, result in results_of_every_verb(HOSTILE).items():
        write_report(result, folder / f"{verb}.html")
    return folder
