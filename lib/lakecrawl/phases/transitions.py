"""The one table that decides a URL's next status."""

from enum import StrEnum

from lakecrawl.datum import Outcome, Status


class Event(StrEnum):
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    MOVED = "moved"
    TEMP_MOVED = "temp_moved"
    GONE = "gone"
    BLOCKED = "blocked"
    FAILED = "failed"
    GAVE_UP = "gave_up"
    DEFERRED = "deferred"
    DOUBTED = "doubted"


# updatedb turns a success with the old signature into UNCHANGED, and the last retry into GAVE_UP.
# An answer that is not yet believed is DOUBTED, and leaves every status as it is.
EVENT_OF = {
    Outcome.SUCCESS: Event.CHANGED,
    Outcome.NOT_MODIFIED: Event.UNCHANGED,
    Outcome.MOVED: Event.MOVED,
    Outcome.TEMP_MOVED: Event.TEMP_MOVED,
    Outcome.GONE: Event.GONE,
    Outcome.NOT_FOUND: Event.GONE,
    Outcome.ACCESS_DENIED: Event.GONE,
    Outcome.ROBOTS_DENIED: Event.BLOCKED,
    Outcome.BLOCKED: Event.BLOCKED,
    Outcome.RETRY: Event.FAILED,
    Outcome.DEFERRED: Event.DEFERRED,
}

_TABLE = """
             changed  unchanged    moved       temp_moved  gone  blocked  failed       gave_up      deferred
unfetched    fetched  fetched      redir_perm  redir_temp  gone  blocked  unfetched    gone         unfetched
fetched      fetched  notmodified  redir_perm  redir_temp  gone  blocked  fetched      fetched      fetched
notmodified  fetched  notmodified  redir_perm  redir_temp  gone  blocked  notmodified  notmodified  notmodified
duplicate    fetched  duplicate    redir_perm  redir_temp  gone  blocked  duplicate    duplicate    duplicate
redir_perm   fetched  fetched      redir_perm  redir_temp  gone  blocked  redir_perm   gone         redir_perm
redir_temp   fetched  fetched      redir_perm  redir_temp  gone  blocked  redir_temp   gone         redir_temp
gone         fetched  fetched      redir_perm  redir_temp  gone  blocked  gone         gone         gone
blocked      fetched  fetched      redir_perm  redir_temp  gone  blocked  unfetched    gone         blocked
"""
_EVENTS, *_ROWS = (line.split() for line in _TABLE.strip().splitlines())

TRANSITIONS = {
    (Status(before), Event(event)): Status(after)
    for before, *row in _ROWS
    for event, after in zip(_EVENTS, row, strict=True)
} | {(status, Event.DOUBTED): status for status in Status}
