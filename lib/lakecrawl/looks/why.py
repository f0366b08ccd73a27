"""Why a page is, or is not, in the crawl."""

from lakecrawl.datum import HELD
from lakecrawl.fetcher.robots import Rules, lines_for
from lakecrawl.looks.inlinks import links_to
from lakecrawl.looks.reader import Reader, Row
from lakecrawl.looks.show import datum_of, history_of
from lakecrawl.progress import Result
from lakecrawl.reasons import doubt_in_words, in_words
from lakecrawl.urls.hosts import host_of, origin_of
from lakecrawl.urls.policy import LinkPolicy

MAX_PATH = 12
_STOPPED_AT_REDIRECT = "redirect_to = :url AND reason IS NOT NULL"


class Story:
    def __init__(self, reader: Reader, policy: LinkPolicy, url: str) -> None:
        self._reader, self._policy, self._url = reader, policy, url
        self._lines: list[str] = []
        self._path: list[str] = []
        self._reason: str | None = None
        self._change: str | None = None

    def tell(self) -> Result:
        datum, history = datum_of(self._reader, self._url), history_of(self._reader, self._url)
        latest = history[-1] if history else None
        if datum:
            self._trace(datum)
            self._known(datum, latest)
        if latest and (segment := self._reader.store.ledger.get(latest["segment"])) and segment.is_open:
            self._lines.append(f"A round that is not yet applied tried it, with the outcome {latest['outcome']}.")
        elif not datum:
            self._unknown()
        if self._change:
            self._lines.append(f"To change that: {self._change}.")
        status = datum["status"] if datum else None
        return Result(
            phase="why",
            url=self._url,
            status=status,
            reason=self._reason,
            in_doubt=bool(datum and datum["doubt"]),
            path=self._path,
            story=self._lines,
        )

    def _because(self, statement: str, reason: str, detail: str | None = None) -> None:
        words, self._change = in_words(reason, self._url)
        self._reason = reason
        detail = (
            self._robots_line() if reason == "robots_denied" else detail or self._policy.rule_behind(self._url, reason)
        )
        self._lines.append(f"{statement}: {words}{f' ({detail})' if detail else ''}.")

    def _trace(self, datum: Row | None, last: str | None = None) -> None:
        path = [last] if last else []
        while datum and len(path) < MAX_PATH and datum["url"] not in path:
            path.append(datum["url"])
            via, seed = datum["via"], datum["seed"]
            datum = via and datum_of(self._reader, via)
            if via and (not datum or len(path) == MAX_PATH):
                path += [via, *(["..."] if datum else []), seed] if via != seed else [seed]
        self._path = path[::-1]
        self._lines += ["It is a seed, or was imported."] if len(path) == 1 and not last else []
        if len(path) > 1:
            self._lines.append("It was found by this path from a seed:\n  " + "\n  → ".join(self._path))

    def _known(self, datum: Row, latest: Row | None) -> None:
        status, reason, detail = datum["status"], datum["reason"], latest["detail"] if latest else None
        when = f"{datum['fetched_at']:%Y-%m-%d %H:%M} UTC" if datum["fetched_at"] else None
        if status in HELD:
            self._held(datum, when, detail)
        elif status.startswith("redir"):
            self._lines.append(f"On {when} it redirected to {datum['redirect_to']}.")
            if reason:
                self._because("That was not followed", reason)
        elif reason == "waiting" and (site := self._origin()) and site["deferred_until"]:
            self._because("Its site is put off", site["reason"], site["detail"])
        elif not datum["filtered"]:
            self._because("It is gone" if status == "gone" else "It has not been fetched", reason or "waiting", detail)
        if datum["filtered"]:
            self._because("The rules have changed since it was found, and keep it back", datum["filtered"])
        elif when:
            self._lines.append(f"It is next due on {datum['next_fetch_at']:%Y-%m-%d}, or with crawl --refresh.")

    def _held(self, datum: Row, when: str | None, detail: str | None) -> None:
        self._lines.append(f"It was fetched; we last asked for it on {when}.")
        state = self._reader.first("SELECT verdict FROM page_state WHERE url = :url", url=self._url)
        if datum["doubt"]:
            self._doubted(datum)
        elif datum["duplicate_of"]:
            self._because(f"It is not in pages, being a duplicate of {datum['duplicate_of']}", datum["reason"])
        elif datum["noindex"] and not self._policy.ignores("noindex", self._url):
            self._because("It is not in pages", "noindex")
        elif datum["reason"]:
            error = self._reader.first(
                "SELECT error FROM parse_data WHERE segment = :s AND url = :url",
                s=datum["content_segment"],
                url=self._url,
            )
            error_text = error and error["error"] != datum["reason"] and error["error"]
            self._because("There was a problem", datum["reason"], detail or error_text or None)
        elif state and state["verdict"] != "wanted":
            placed = "It is in pages, but" if state["verdict"] == "needs_javascript" else "It is not in pages"
            self._because(placed, state["verdict"])
        elif not datum["is_sitemap"]:
            self._lines.append("It is in pages." if state else "lakecrawl pages has not examined it yet.")

    def _doubted(self, datum: Row) -> None:
        self._because(f"Its site has been in doubt since {datum['doubted_at']:%Y-%m-%d %H:%M} UTC", datum["doubt"])
        self._lines.append("The last good copy stays current until the change is confirmed.")
        self._change = doubt_in_words(datum["doubt"], self._url)[1]

    def _unknown(self) -> None:
        reader, url = self._reader, self._url
        refusal = self._policy.refusal(url)
        if source := reader.first(f"SELECT * FROM crawldb WHERE {_STOPPED_AT_REDIRECT}", url=url):
            self._trace(source, url)
            self._because("The redirect to it was not followed", source["reason"])
        elif links := links_to(reader, url, 1):
            self._trace(datum_of(reader, links[0]["source"]), url)
            self._because("That link was not followed", links[0]["skipped"] or "waiting")
        else:
            self._lines.append("No page or sitemap that was fetched links to it.")
            self._reason, self._change = "never_seen", "inject it as a seed"
            if refusal or self._robots_line():
                self._because("If one did, it would not be fetched", refusal or "robots_denied")
            twins = [
                f"{scheme}://{www}{url.split('//', 1)[1].removeprefix('www.').rstrip('/')}{slash}"
                for scheme in ("http", "https")
                for www in ("", "www.")
                for slash in ("", "/")
            ]
            names = {f"u{number}": twin for number, twin in enumerate(twins)}
            if twin := reader.first(f"SELECT url FROM crawldb WHERE url IN (:{', :'.join(names)})", **names):
                self._lines.append(f"The crawl does know {twin['url']}.")

    def _origin(self) -> Row | None:
        host = self._reader.first("SELECT origins FROM hostdb WHERE host = :host", host=host_of(self._url))
        return next((site for site in (host and host["origins"]) or () if site["origin"] == origin_of(self._url)), None)

    def _robots_line(self) -> str | None:
        site, agent = self._origin(), self._policy.settings.agent.name
        text = (site and site["robots_txt"]) or ""
        if Rules(text, agent).allows(self._url):
            return None
        forbidding = (
            line for line in lines_for(text, agent) if not Rules(f"User-agent: *\n{line}", agent).allows(self._url)
        )
        return max(forbidding, key=len, default=None)
