"""The rules of a focused crawl: which URLs to ask for, which responses to read, and which pages to keep."""

import mimetypes
import re
import unicodedata
from urllib.parse import unquote

from lakecrawl.settings.schema import FocusSettings

PAGE_EXTENSIONS = frozenset(
    "html htm shtml shtm xhtml jhtml phtml php php3 php5 asp aspx ashx jsp jspx jsf do action cfm cgi pl psp".split()  # noqa: SIM905
)
FILE_EXTENSIONS = frozenset(
    """zip rar 7z gz tgz bz2 xz zst tar jar war iso dmg exe msi apk deb rpm bin whl torrent
    jpg jpeg png gif bmp webp avif svg ico tif tiff psd heic mp3 wav wma ogg flac aac m4a mp4 m4v avi mov wmv flv mkv
    mpg mpeg webm rm rmvb swf ts m3u8 pdf doc docx xls xlsx xlsm ppt pptx pps ppsx odt ods odp rtf wps et dps caj ofd
    epub mobi chm ps eps dwg csv tsv txt md json xml ics css js woff woff2 ttf otf eot""".split()  # noqa: SIM905
)
_LINKING_TYPES = ("", "text/html", "application/xhtml+xml")
_UNSPACED = r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]"
_SPACE_INSIDE_WORD = re.compile(rf"(?<={_UNSPACED}) (?={_UNSPACED})")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200d\u2060\ufeff]")
# Letters of scripts that put spaces between words. Korean attaches particles, so it is matched like Chinese.
_SPACED_LETTER = r"[0-9a-z\u00c0-\u024f\u0370-\u052f]"


def fold(text: str) -> str:
    """Without differences of case, width or invisible characters."""
    if text.isascii():
        return text.lower()
    return _SPACE_INSIDE_WORD.sub("", _INVISIBLE.sub("", unicodedata.normalize("NFKC", text).casefold()))


def extension_of(url: str) -> str | None:
    name = url.partition("?")[0].rpartition("/")[2].partition(";")[0]
    return name.rpartition(".")[2].lower() if "." in name else None


class Focus:
    def __init__(self, settings: FocusSettings) -> None:
        self.settings = settings
        self._url_words = [fold(word) for word in settings.url_keywords]
        self._extensions = {extension.lower().lstrip("*.") for extension in settings.extensions}
        # Such a page is read for its links, and not kept.
        self.unkept_extensions = (PAGE_EXTENSIONS | FILE_EXTENSIONS) - self._extensions if self._extensions else set()
        self._kept_types = {mimetypes.guess_type(f"x.{extension}")[0] for extension in self._extensions}
        self._words = {word: _word_pattern(word) for word in settings.keywords}

    def url_refusal(self, url: str) -> str | None:
        if self._url_words and not any(word in fold(unquote(url)) for word in self._url_words):
            return "focus_url_keywords"
        if self._extensions and (found := extension_of(url)) in FILE_EXTENSIONS and found not in self._extensions:
            return "focus_extensions"
        return None

    @property
    def reads_headers(self) -> bool:
        return bool(self._extensions or self.settings.content_types or self.settings.max_bytes)

    def header_refusal(self, url: str, media_type: str, length: str) -> str | None:
        """Why the body is not worth reading. HTML always is, for its links."""
        if self.settings.max_bytes and length.isdecimal() and float(length) > self.settings.max_bytes:
            return "focus_max_bytes"
        if media_type in _LINKING_TYPES:
            return None
        if not self._has_wanted_type(media_type):
            return "focus_content_types"
        named_as_file = extension_of(url) in self._extensions - PAGE_EXTENSIONS
        # Such as download.php?id=3
        return (
            "focus_extensions"
            if self._extensions and not named_as_file and media_type not in self._kept_types
            else None
        )

    def keeps(self, url: str, media_type: str | None) -> bool:
        return extension_of(url) not in self.unkept_extensions and self._has_wanted_type(media_type or "text/html")

    def matched(self, text: str) -> list[str]:
        folded = fold(text) if self._words else ""
        return [word for word, pattern in self._words.items() if pattern.search(folded)]

    def is_match(self, matched: list[str]) -> bool:
        return len(matched) == len(self._words) or (self.settings.match == "any" and bool(matched))

    def _has_wanted_type(self, media_type: str) -> bool:
        wanted = self.settings.content_types
        return not wanted or any(media_type.startswith(kind.lower().rstrip("*")) for kind in wanted)


def _word_pattern(keyword: str) -> re.Pattern[str]:
    """Whole words where the script has spaces, so that "art" is not found in "party". A final * allows any ending."""
    word = fold(" ".join(keyword.split()))
    pattern = r"\s+".join(map(re.escape, word.removesuffix("*").split()))
    # The look-behind comes after the first letter, which lets the search skip ahead to that letter.
    if re.match(_SPACED_LETTER, word):
        pattern = f"{pattern[0]}(?<!{_SPACED_LETTER}.){pattern[1:]}"
    return re.compile(pattern + (f"(?!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, word[-1]) else ""))
