"""Write files so that a failed export leaves the old ones whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from lakecrawl.errors import CrawlError


def folder_at(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CrawlError(f"cannot make the folder {path}: {error.strerror}") from None
    return path


@contextmanager
def replacing(path: Path, mode: str = "w", encoding: str = "utf-8") -> Iterator[IO[Any]]:
    if path.is_dir():
        raise CrawlError(f"{path} is a folder, and this export is one file", fix="give a file name")
    options: dict[str, Any] = {} if "b" in mode else {"encoding": encoding, "newline": ""}
    if path.exists() and not path.is_file():  # such as /dev/stdout
        with path.open(mode, **options) as file:
            yield file
        return
    draft = folder_at(path.parent) / f".{path.name}.draft"
    try:
        with draft.open(mode, **options) as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
