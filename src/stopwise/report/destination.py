"""Where a report may be written."""

from pathlib import Path

from stopwise.data.errors import InputError

PAGE_ENDINGS = (".html", ".htm")
# A CI job's summary file has no ending.
MARKDOWN_ENDINGS = (".md", ".markdown", ".txt", "")


def check_destination(path: Path, endings: tuple[str, ...], *, coming: Path | None = None) -> None:
    """Refuse a path that cannot be written, or that may be a journal or an input.

    `coming` is a folder that will exist by the time of writing.
    """
    is_coming = coming is not None and coming.resolve().is_relative_to(path.parent.resolve())
    if path.is_dir() or not (path.parent.is_dir() or is_coming):
        raise InputError(f"{path}: give a file in a folder that exists.")
    if path.suffix.lower() not in endings:
        raise InputError(f"{path}: give the file the ending {endings[0]}.")


def write_text(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Choose another place.") from error
