"""What is known of a URL when it is fetched: the part of its crawldb row that tasks need."""

from dataclasses import dataclass
from enum import StrEnum

MAX_HOP_LETTERS = 50


class Status(StrEnum):
    UNFETCHED = "unfetched"
    FETCHED = "fetched"
    NOTMODIFIED = "notmodified"
    REDIR_PERM = "redir_perm"
    REDIR_TEMP = "redir_temp"
    GONE = "gone"
    BLOCKED = "blocked"
    DUPLICATE = "duplicate"


HELD = (Status.FETCHED, Status.NOTMODIFIED, Status.DUPLICATE)


class Outcome(StrEnum):
    SUCCESS = "success"
    NOT_MODIFIED = "not_modified"
    MOVED = "moved"
    TEMP_MOVED = "temp_moved"
    GONE = "gone"
    NOT_FOUND = "not_found"
    ACCESS_DENIED = "access_denied"
    ROBOTS_DENIED = "robots_denied"
    BLOCKED = "blocked"
    RETRY = "retry"
    DEFERRED = "deferred"


PAGE_OUTCOMES = (Outcome.SUCCESS, Outcome.NOT_MODIFIED)
GONE_OUTCOMES = (Outcome.GONE, Outcome.NOT_FOUND, Outcome.ACCESS_DENIED)
# The parser's names for a success that is not the page, and the outcome that each stands for.
NOT_THE_PAGE = {
    "bot_challenge": Outcome.RETRY,
    "maintenance_notice": Outcome.RETRY,
    "sign_in_page": Outcome.RETRY,
    "empty_body": Outcome.RETRY,
    "soft_404": Outcome.NOT_FOUND,
}
PARSER_FAILURES = ("parser_timeout", "parser_crashed", "parse_error", "undecodable_body", "plugin_error")
# Starts the signature of a copy whose transfer was cut.
PARTIAL = "partial:"


@dataclass(slots=True)
class Datum:
    """The fields are the crawldb columns of the same names."""

    url: str
    seed: str
    score: float = 0.0
    status: str = Status.UNFETCHED.value
    depth: int = 0
    hop_path: str = ""
    via: str | None = None
    scope_root: str | None = None
    is_sitemap: bool = False
    pattern_hops: int = 0
    via_links: int | None = None
    attempts: int = 0
    signature: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    metadata: list[tuple[str, str]] | None = None

    @property
    def is_seed(self) -> bool:
        """True for a seed and for the redirects that it leads to."""
        return not self.hop_path.strip("R")

    @property
    def has_whole_copy(self) -> bool:
        return self.status in HELD and not (self.signature or "").startswith(PARTIAL)

    @property
    def via_hash(self) -> int:
        """The part of the fingerprint of the page before that `via_links` keeps; 0 if it is unknown."""
        return (self.via_links or 0) >> 32

    @property
    def redirects(self) -> int:
        return len(self.hop_path) - len(self.hop_path.rstrip("R"))

    def child(self, url: str, hop: str, score: float = 0.0) -> "Datum":
        depth = self.depth + (hop != "R")
        return Datum(url, self.seed, score, depth=depth, hop_path=extend_path(self.hop_path, hop), via=self.url)


def extend_path(hop_path: str, hop: str) -> str:
    """As in Heritrix, the last 50 letters are kept, after the number dropped."""
    if len(hop_path) < MAX_HOP_LETTERS:
        return hop_path + hop
    dropped, _, letters = hop_path.rpartition("+")
    return f"{int(dropped or 0) + 1}+{letters[1:]}{hop}"
