"""Turn a Nutch conf folder into our TOML, and list what has no equivalent."""

import re
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

from lakecrawl.cli.hadoop_conf import MAX_VALUE_CHARS, VARIABLE, read_properties
from lakecrawl.errors import CrawlError
from lakecrawl.progress import Result
from lakecrawl.settings import layers
from lakecrawl.urls.nutch_files import filters_of, java_regex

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
CARRIED_PLUGINS = {*BUILT_IN_PLUGINS.split(), *(plugin for plugin, _, _ in FILES.values())}
# Nutch's other plug-ins that keep URLs out of a crawl, and those that are called filters but do not.
OTHER_URL_FILTERS = ("urlfilter-automaton", "urlfilter-fast", "parsefilter-naivebayes")
HARMLESS_FILTERS = re.compile(r"urlfilter-ignoreexempt|parsefilter-(?:regex|debug)|mimetype-filter|(?:index|lib)-.*")
LIMITING_PROPERTIES = re.compile(
    r"plugin\.(?:in|ex)cludes|urlfilter\.order|url(?:filter|normalizer)\.\w+\.rules|http\.agent\.name"
    r"|url(?:filter|normalizer)\.(?:regex|domain|domaindenylist|prefix|suffix)\.file|http\.robots\.agents"
    r"|db\.ignore\.(?:in|ex)ternal\.links(?:\.mode)?|db\.update\.additions\.allowed|generate\.min\.score"
    r"|scoring\.depth\.max|fetcher\.server\.delay"
)
STOCK_VALUES = {"scoring.depth.max": "1000", "generate.min.score": "0", "db.ignore.external.links.mode": "byHost"}
STOCK_VALUES |= {"db.ignore.internal.links": "false", "db.ignore.external.links": "false"}


def _flag(text: str) -> bool:
    return {"true": True, "false": False}[text.lower()]


def _agent(text: str) -> str:
    """Give the name without its version, and with hyphens for spaces. Both forms pick the same robots.txt group."""
    found = re.fullmatch(r"([\w.-]+(?: +[\w.-]+)*)(?:/[\w.-]+)?", text, re.ASCII)
    if not found:
        fix = "use the name that sites know you by, in letters, digits, - and _"
        raise CrawlError(f"http.agent.name is {text!r}, which robots.txt cannot name", fix=fix)
    return "-".join(found[1].split())


def _mode(text: str) -> str:
    return text.lower().removeprefix("by")


def _limit(scale: float = 1, kind: type = int) -> Callable[[str], Any]:
    """Nutch's -1 means no limit, which leaves ours at its default."""
    return lambda text: kind(float(text) * scale) if float(text) >= 0 else None


PROPERTIES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "http.agent.name": ("agent.name", _agent),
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
    plugins = _active_plugins(given.pop("plugin.includes", DEFAULT_PLUGINS), given.pop("plugin.excludes", ""))
    _refuse_lost_limits(given, plugins)
    _refuse_other_agents(given.pop("http.robots.agents", ""), given.get("http.agent.name", ""))
    for key, (plugin, name, default) in FILES.items():
        path = folder.resolve() / given.pop(name, default)
        if plugin in plugins:
            if not path.is_file():
                raise CrawlError(f"{plugin} is active, and its file {path} is missing")
            values[f"nutch.{key}"] = str(path)
    if host := given.pop("http.proxy.host", ""):
        values["fetch.proxy"] = f"http://{host}:{given.pop('http.proxy.port', '8080')}"
    adds_links = _value("db.update.additions.allowed", given.pop("db.update.additions.allowed", "true"), _flag)
    for name in sorted(given):
        key, read = PROPERTIES.get(name, ("", str))
        if key and (value := _value(name, given[name], read)) is not None:
            values[key] = value
        else:
            unmatched.append(f"{name} (no limit: ours keeps its default)" if key else name)  # a value may be a secret
    if not adds_links:
        values["scope.max_depth"] = 0
    unmatched += [f"plug-in {name}" for name in plugins if name not in CARRIED_PLUGINS]
    filters_of(layers.resolve(layers.from_mapping(values)).nutch)
    return Result(phase="from-nutch", toml=_as_toml(values, unmatched), no_equivalent=unmatched)


def _properties(folder: Path) -> dict[str, str]:
    """The site's properties, and those of nutch-default.xml that limit a crawl, since people edit that file too."""
    defaults, site = folder / "nutch-default.xml", folder / "nutch-site.xml"
    found = read_properties([defaults, site] if defaults.is_file() else [site])
    return {
        name: value
        for name, (value, file) in found.items()
        if file == site or (LIMITING_PROPERTIES.fullmatch(name) and value != STOCK_VALUES.get(name))
    }


def _value(name: str, text: str, read: Callable[[str], Any]) -> Any:
    _refuse_variables(name, text)
    try:
        return read(text)
    except (ValueError, KeyError, OverflowError):
        raise CrawlError(f"{name} has the value {text!r}, which Nutch could not use either") from None


def _refuse_variables(name: str, text: str) -> None:
    if variable := VARIABLE.search(text):
        raise CrawlError(f"{name} uses {variable[0]}, which the conf folder does not define", fix="write its value")


def _refuse_lost_limits(given: dict[str, str], plugins: list[str]) -> None:
    """Stop if Nutch keeps URLs out by something that is not carried over. Without it the crawl has no bounds."""
    rewrite = "write its rules in regex-urlfilter.txt, and name urlfilter-regex in its place"
    for plugin in plugins:
        if plugin not in CARRIED_PLUGINS and _may_refuse_urls(plugin):
            problem = f"the plug-in {plugin} has no equivalent, and without it the crawl could go anywhere"
            raise CrawlError(problem, where="plugin.includes", fix=rewrite)
    for name in re.findall(r"[\w.$]+", given.get("urlfilter.order", "")):
        if not name.startswith("org.apache.nutch.urlfilter."):
            problem = f"the filter {name} has no equivalent, and without it the crawl could go anywhere"
            raise CrawlError(problem, where="urlfilter.order", fix=rewrite)
    for plugin, file_property, default in FILES.values():
        inline = file_property.removesuffix("file") + "rules"
        if plugin in plugins and inline in given:
            fix = f"make its value the whole of {given.get(file_property, default)}, and remove the property"
            raise CrawlError(f"{inline} holds rules that Nutch uses in place of a file; we read only files", fix=fix)
    if _value("generate.min.score", given.get("generate.min.score", "0"), lambda text: float(text.rstrip("f"))) > 0:
        fix = "remove it, and bound the crawl with scope.max_depth, scope.max_pages or [focus]"
        raise CrawlError("generate.min.score has no equivalent, and without it the crawl could go anywhere", fix=fix)


def _may_refuse_urls(plugin: str) -> bool:
    """Judge by the name, which is all that a conf folder has of a site's own plug-in."""
    return plugin in OTHER_URL_FILTERS or ("filter" in plugin.lower() and not HARMLESS_FILTERS.fullmatch(plugin))


def _refuse_other_agents(agents: str, name: str) -> None:
    ours = {"", "*", name.lower(), name.lower().partition("/")[0]}
    if others := [agent.strip() for agent in agents.split(",") if agent.strip().lower() not in ours]:
        raise CrawlError(
            f"http.robots.agents also obeys the robots.txt groups of {', '.join(others)}; we obey those of one name",
            fix="make http.agent.name the name that sites know you by, and remove http.robots.agents",
        )


def _active_plugins(includes: str, excludes: str) -> list[str]:
    _refuse_variables("plugin.includes", includes)
    included, excluded = java_regex(includes, "plugin.includes"), java_regex(excludes, "plugin.excludes")
    known = [*(plugin for plugin, _, _ in FILES.values()), *OTHER_URL_FILTERS]
    names = [*_plugin_names(includes), *filter(included.fullmatch, known)]
    return [name for name in dict.fromkeys(names) if not excluded.fullmatch(name)]


def _plugin_names(pattern: str) -> list[str]:
    """Spell out a pattern such as parse-(html|tika)|index-basic. Parts with wildcards name nothing."""
    text = re.sub(r"\s|\?:|[\\^$]", "", pattern)
    while group := re.search(r"([^|()]*)\(([^()]*)\)(\??)([^|()]*)", text):
        choices = [*group[2].split("|"), *([""] if group[3] else [])]
        text = text.replace(group[0], "|".join(group[1] + choice + group[4] for choice in choices), 1)
        if len(text) > MAX_VALUE_CHARS:
            raise CrawlError("plugin.includes names too many plug-ins")
    return [name for name in text.split("|") if re.fullmatch(r"[\w.-]+", name)]


def _as_toml(values: dict[str, Any], unmatched: list[str]) -> str:
    lines = []
    for section, keys in groupby(sorted(values), lambda key: key.partition(".")[0]):
        lines += [f"[{section}]", *(f"{key.partition('.')[2]} = {layers.toml_value(values[key])}" for key in keys), ""]
    return "\n".join([*lines, *(f"# No equivalent: {' '.join(name.split())}" for name in unmatched)]).strip() + "\n"
