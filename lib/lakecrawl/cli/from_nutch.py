"""Turn a Nutch conf folder into our TOML, and list what has no equivalent."""

import re
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

from lakecrawl.errors import CrawlError
from lakecrawl.progress import Result
from lakecrawl.settings import layers
from lakecrawl.urls.nutch_files import filters_of, read_xml

DEFAULT_PLUGINS = "urlfilter-regex|urlnormalizer-regex"
FILES = {
    "regex_urlfilter": ("urlfilter-regex", "urlfilter.regex.file", "regex-urlfilter.txt"),
    "domain_urlfilter": ("urlfilter-domain", "urlfilter.domain.file", "domain-urlfilter.txt"),
    "domain_denylist": ("urlfilter-domaindenylist", "urlfilter.domaindenylist.file", "domaindenylist-urlfilter.txt"),
    "prefix_urlfilter": ("urlfilter-prefix", "urlfilter.prefix.file", "prefix-urlfilter.txt"),
    "suffix_urlfilter": ("urlfilter-suffix", "urlfilter.suffix.file", "suffix-urlfilter.txt"),
    "regex_normalize": ("urlnormalizer-regex", "urlnormalizer.regex.file", "regex-normalize.xml"),
}
BUILT_IN_PLUGINS = """protocol-http protocol-okhttp protocol-httpclient parse-html parse-tika parse-metatags
scoring-opic scoring-depth urlnormalizer-basic urlnormalizer-pass urlfilter-validator"""


def _flag(text: str) -> bool:
    return {"true": True, "false": False}[text.lower()]


def _mode(text: str) -> str:
    return text.lower().removeprefix("by")


def _limit(scale: float = 1, kind: type = int) -> Callable[[str], Any]:
    """Nutch's -1 means no limit, which leaves ours at its default."""
    return lambda text: kind(float(text) * scale) if float(text) >= 0 else None


PROPERTIES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "http.agent.name": ("agent.name", lambda text: re.sub(r"[^A-Za-z_-]+", "-", text).strip("-")),
    "http.agent.email": ("agent.contact", str),
    "http.agent.url": ("agent.contact", str),
    "http.content.limit": ("fetch.max_bytes", _limit()),
    "http.time.limit": ("fetch.timeout_s", _limit(1, float)),
    "fetcher.server.delay": ("fetch.delay_s", float),
    "fetcher.max.crawl.delay": ("fetch.max_crawl_delay_s", _limit(1, float)),
    "fetcher.threads.fetch": ("fetch.concurrency", int),
    "fetcher.queue.mode": ("fetch.queue_by", _mode),
    "fetcher.parse": ("fetch.parse", _flag),
    "fetcher.store.content": ("fetch.store_content", _flag),
    "fetcher.timelimit.mins": ("fetch.round_s", _limit(60, float)),
    "fetcher.max.exceptions.per.queue": ("fetch.max_host_failures", _limit()),
    "generate.max.count": ("generate.max_count", _limit()),
    "generate.count.mode": ("generate.count_by", _mode),
    "crawl.gen.delay": ("generate.abandon_s", _limit(0.001, float)),
    "db.fetch.interval.default": ("recrawl.interval_s", float),
    "db.fetch.interval.max": ("recrawl.max_interval_s", float),
    "db.fetch.schedule.adaptive.min_interval": ("recrawl.min_interval_s", float),
    "db.fetch.schedule.class": ("recrawl.adaptive", lambda text: "Adaptive" in text),
    "db.fetch.retry.max": ("recrawl.max_retries", int),
    "db.signature.class": (
        "parse.signature",
        lambda t: "profile" if "Profile" in t else "text" if "Text" in t else "body",
    ),
    "db.ignore.internal.links": ("parse.ignore_internal", _flag),
    "db.ignore.external.links": ("parse.ignore_external", _flag),
    "db.ignore.external.links.mode": ("parse.ignore_by", _mode),
    "db.max.outlinks.per.page": ("parse.max_outlinks", _limit()),
    "db.max.outlink.length": ("traps.max_url_length", _limit()),
    "db.score.link.internal": ("scoring.internal_factor", float),
    "db.score.link.external": ("scoring.external_factor", float),
    "parser.timeout": ("parse.timeout_s", _limit(1, float)),
    "parser.html.form.use_action": ("parse.follow_forms", _flag),
    "parser.html.outlinks.ignore_tags": ("parse.ignore_tags", lambda text: re.findall(r"\w+", text)),
    "scoring.depth.max": ("scope.max_depth", lambda text: int(text) - 1),  # Nutch's seeds are at depth 1
    "link.analyze.damping.factor": ("pagerank.damping", lambda text: float(text.rstrip("f"))),
}


def convert(folder: Path) -> Result:
    given = _properties(folder)
    # Nutch has no scope but its filters, and waits five seconds.
    values: dict[str, Any] = {"scope.mode": "any", "fetch.delay_s": 5.0}
    unmatched = []
    active = given.pop("plugin.includes", DEFAULT_PLUGINS)
    plugins = _plugin_names(active)
    for key, (plugin, name, default) in FILES.items():
        path = folder.resolve() / given.pop(name, default)
        if plugin in plugins or re.fullmatch(active, plugin):
            if not path.is_file():
                raise CrawlError(f"{plugin} is active, and its file {path} is missing")
            values[f"nutch.{key}"] = str(path)
    if host := given.pop("http.proxy.host", ""):
        values["fetch.proxy"] = f"http://{host}:{given.pop('http.proxy.port', '8080')}"
    for name in sorted(given):
        key, read = PROPERTIES.get(name, ("", str))
        try:
            value = read(given[name])
        except (ValueError, KeyError):
            raise CrawlError(f"{name} has the value {given[name]!r}, which Nutch could not use either") from None
        if key and value is not None:
            values[key] = value
        else:
            unmatched.append(f"{name} (no limit: ours keeps its default)" if key else name)  # a value may be a secret
    known = {*BUILT_IN_PLUGINS.split(), *(plugin for plugin, _, _ in FILES.values())}
    unmatched += [f"plug-in {name}" for name in plugins if name not in known]
    filters_of(layers.resolve(layers.from_mapping(values)).nutch)
    return Result(phase="from-nutch", toml=_as_toml(values, unmatched), no_equivalent=unmatched)


def _properties(folder: Path) -> dict[str, str]:
    entries = read_xml(folder / "nutch-site.xml").iter("property")
    values = {entry.findtext("name", "").strip(): entry.findtext("value", "").strip() for entry in entries}
    return {
        name: re.sub(r"\$\{(.+?)\}", lambda m: values.get(m[1], m[0]), text) for name, text in values.items() if text
    }


def _plugin_names(pattern: str) -> list[str]:
    """Spell out a pattern such as parse-(html|tika)|index-basic."""
    groups = re.findall(r"([^|()\s]+)(?:\(([^()]*)\))?", pattern)
    return [start + ending for start, endings in groups for ending in endings.split("|")]


def _as_toml(values: dict[str, Any], unmatched: list[str]) -> str:
    lines = []
    for section, keys in groupby(sorted(values), lambda key: key.partition(".")[0]):
        lines += [f"[{section}]", *(f"{key.partition('.')[2]} = {layers.toml_value(values[key])}" for key in keys), ""]
    return "\n".join([*lines, *(f"# No equivalent: {' '.join(name.split())}" for name in unmatched)]).strip() + "\n"
