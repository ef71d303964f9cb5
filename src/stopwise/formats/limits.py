"""How much is read before a file is refused. The package's docstring lists these limits."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zlib import error as DeflateError  # noqa: N812

from stopwise.data.errors import InputError

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

GIB = 2**30

FILE_BYTES = 8 * GIB
ARCHIVE_BYTES = 64 * GIB
"""An archive is read a member at a time, so it may hold more than one file could."""
EXPANSION = 500
EXPANSION_FROM_BYTES = GIB // 4
NESTING = 200
COLUMNS = 100_000
CELLS = 2_000_000_000
PARSED_CELLS = 200_000_000
"""For tables that are read a cell at a time: JSON and workbooks."""
FOLDER_FILES = 1_000_000

Archive = zipfile.ZipFile


def check_limit(where: object, what: str, found: int, limit: int) -> None:
    if found > limit:
        raise InputError(f"{where}: this is past the limit of {limit:,} {what}. Split it up.")


def most_unpacked(packed: int, ceiling: int) -> int:
    """Return how many bytes `packed` bytes may expand to."""
    return min(ceiling, max(EXPANSION_FROM_BYTES, EXPANSION * packed))


def check_expansion(where: object, packed: int, unpacked: int, ceiling: int) -> None:
    if unpacked > (limit := most_unpacked(packed, ceiling)):
        raise InputError(
            f"{where}: {packed:,} bytes expand past the limit of {limit:,}. "
            "If the file is sound, split it or save it without compression."
        )


def too_deep(where: object) -> InputError:
    return InputError(f"{where}: values are nested past the limit of {NESTING}. Flatten them.")


def check_nesting(where: object, value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(NESTING):
        children = (parent.values() if isinstance(parent, dict) else parent for parent in level)
        level = [child for group in children for child in group if type(child) in (dict, list)]
        if not level:
            return
    raise too_deep(where)


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Open a ZIP whose stated sizes are within limits. Reading never goes past those sizes."""
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = [member.file_size for member in archive.infolist()]
            packed = path.stat().st_size
            check_expansion(path, packed, sum(sizes), ARCHIVE_BYTES)
            check_expansion(path, packed, max(sizes, default=0), FILE_BYTES)
            yield archive
    except (zipfile.BadZipFile, DeflateError, ZstdError, EOFError, RuntimeError, OSError) as error:
        raise InputError(
            f"{path}: the archive cannot be read ({error}). Copy or save it again."
        ) from error
