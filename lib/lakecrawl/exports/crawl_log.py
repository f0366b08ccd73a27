"""Heritrix's crawl.log: one line of twelve fields for each finished URL."""

import base64
import re
from datetime import timedelta
from typing import Any

# Heritrix's codes for a URL that has no HTTP status.
_CODES = {"dns_failed": -1, "connect_failed": -2, "tls_failed": -2, "proxy_failed": -2, "timeout": -4}
_CODES |= {"connection_lost": -3, "bad_response": -3}
ROBOTS_FORBIDS, ROBOTS_FAILED, WAITING, TRAP, BLOCKED = -9998, -61, -50, -4000, -5002


def log_line(row: dict[str, Any]) -> str:
    started, duration_ms, status = row["fetched_at"], row["duration_ms"], _status(row)
    ended = started + timedelta(milliseconds=duration_ms or 0)
    notes = [f"{row['tries']}t" if row["tries"] > 1 else None, "lenTrunc" if row["truncated"] else None]
    notes.append(f"err={row['reason']}" if status < 0 else None)
    fields = [
        f"{ended:%Y-%m-%dT%H:%M:%S}.{ended.microsecond // 1000:03}Z",
        f"{status:5}",
        f"{row['bytes'] if status > 0 else '-':>10}",
        row["url"],
        row["hop_path"],
        row["via"],
        re.sub(r"[^!-~].*|[;,].*", "", row["content_type"] or "", flags=re.S) or "no-type",
        f"#{row['fetch_list']:03}",
        duration_ms is not None and f"{started:%Y%m%d%H%M%S}{started.microsecond // 1000:03}+{duration_ms}",
        row["sha1"] and "sha1:" + base64.b32encode(bytes.fromhex(row["sha1"])).decode(),
        row["seed"],
        ",".join(filter(None, notes)),
    ]
    return " ".join(field or "-" for field in fields) + "\n"


def _status(row: dict[str, Any]) -> int:
    outcome, reason = row["outcome"], row["reason"] or ""
    if outcome == "robots_denied":
        return ROBOTS_FORBIDS
    if outcome == "blocked":
        return TRAP if reason.startswith("trap_") else BLOCKED
    if outcome == "deferred":
        return _CODES.get(reason, ROBOTS_FAILED if reason.startswith("robots_") else WAITING)
    return _CODES.get(reason) or row["http_status"]
