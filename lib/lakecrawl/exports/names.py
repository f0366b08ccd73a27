"""A readable path for a URL that is valid on Windows, macOS and Linux."""

import mimetypes
import re
import unicodedata
from contextlib import suppress
from urllib.parse import unquote

from xxhash import xxh64_hexdigest

MAX_NAME_BYTES = 80
MAX_FOLDERS_BYTES = 100

_RESERVED = re.compile(r"(?:con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]|conin\$|conout\$) *(?:\.|$)", re.I)


def parts_of(url: str, suffix: str) -> list[str]:
    """The host's folder, further folders, then the file. Different URLs may give the same parts."""
    address, _, query = url.partition("?")
    _, _, host, *folders, name = address.split("/")
    folders = [_safe(folder) for folder in folders if folder]
    while len("/".join(folders).encode()) > MAX_FOLDERS_BYTES:
        folders.pop()
    stem = name or "index"
    if stem.lower().endswith(suffix) and len(stem) > len(suffix):
        stem, suffix = stem[: -len(suffix)], stem[-len(suffix) :]
    elif suffix in (".md", ".txt"):
        stem = re.sub(r"(?<=.)\.html?$", "", stem, flags=re.I)
    return [_safe(host), *folders, _safe(stem + (f"@{query}" if query else "")) + suffix]


def suffix_for(url: str, media_type: str | None) -> str:
    """The URL's own where it suits the type, as a browser would choose."""
    own = re.search(r"\.[a-z0-9]{1,8}$", url.partition("?")[0].rpartition("/")[2].lower())
    usual = mimetypes.guess_all_extensions(media_type or "")
    if own and (own[0] in usual or not usual or media_type in ("application/octet-stream", "text/plain")):
        return own[0]
    return mimetypes.guess_extension(media_type or "") or ".bin"


def marked(name: str, key: str) -> str:
    """The name with a mark of `key`, for when it is taken."""
    stem, dot, suffix = name.rpartition(".")
    mark = xxh64_hexdigest(key.encode())[:10]
    return f"{stem}~{mark}.{suffix}" if dot else f"{name}~{mark}"


def folded(path: str) -> str:
    """Paths that a file system may take for the same are equal here."""
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", path).upper().casefold())


def _safe(part: str) -> str:
    with suppress(UnicodeDecodeError):  # not UTF-8, so its escapes stay
        part = unquote(part, errors="strict")
    name = "".join(c if c.isprintable() and c not in '<>:"/\\|?*' else "_" for c in part)
    name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    name = re.sub(r"^[. -]|[. ]$", "_", name)
    return "_" + name if _RESERVED.match(name) else name
