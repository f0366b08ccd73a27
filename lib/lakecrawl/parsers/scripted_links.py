"""Find the links that only a script makes clickable: handlers, `javascript:` URLs, data attributes and jump menus."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from turbohtml import Element

from lakecrawl.parsers import navigation
from lakecrawl.urls.link_rules import UNSAFE_ACTION

# As UNSAFE_ACTION, but a plain link to the same URL shows that a GET only reads.
OTHER_METHOD = "other_method"

# The element, its reference, and the rule that forbids following it.
Found = tuple[Element, str, str | None]

# Matching the start of an href is far quicker than searching it.
_CLICKABLE = """[onclick*=location], [onclick*=open], [data-href], [data-url], [data-link],
    a[href^="javascript:" i], a[href^=" j" i]"""
_MAY_ACT = """a:is([onclick]:is([onclick*=confirm i], [onclick*=submit i], [onclick*=prompt], [onclick*=postback i]),
    [data-method], [data-confirm], [data-turbo-method], [data-turbo-confirm], [data-post],
    [data-ajax-method], [data-ajax-confirm], [data-confirm-message], [hx-post], [hx-put], [hx-patch], [hx-delete],
    [hx-confirm], [up-method], [up-confirm], [class*=confirm], [data-toggle=confirmation])"""
_ASKS = re.compile("confirm(?!ed)")
_SENDS = re.compile(r"(?:data-)?hx-(?:post|put|patch|delete)|data-post")
_URL_OPTIONS = 'option[value*="/"], option[value*="."], option[value*="?"]'
_ROW_TAGS = frozenset(["tr", "td", "li", "div", "article", "section"])
_RESOURCE_TAGS = frozenset(["img", "link", "script", "style", "source", "video", "audio", "form", "use"])
_IS_URL = re.compile(
    r"(?:https?://|\.{0,2}/|\?\w++=|[\w./%-]+\.(?:[sx]?html?|php|aspx?|jsp|cfm|cgi|pdf)(?![^?#]))[^\s<>{}]*+", re.I
)
_GOES_TO_VALUE = re.compile(r"location|open\s*+\(|jump", re.I)


def find(root: Element) -> Iterator[Found]:
    for element in root.select(_CLICKABLE):
        attr = element.attr
        code, href = attr("onclick") or "", (attr("href") or "").strip()
        if href[:11].lower() == "javascript:":
            code += "\n;" + unquote(href[11:])
        references = navigation.script_targets(code)
        data = _data_target(element)
        if data and element.tag not in _RESOURCE_TAGS and _is_url(data.strip()):
            references.append(data)
        if references:
            rule = _action_rule(element, code)
            # A handler that repeats the href adds no link.
            yield from ((element, reference, rule) for reference in references if rule or reference != href)


def acting_anchors(root: Element) -> dict[Element, str]:
    """Find the `a` elements on which a click does more than navigate, each with its rule."""
    return {a: rule for a in root.select(_MAY_ACT) if (rule := _action_rule(a, a.attr("onclick") or ""))}


def in_jump_menu(menu: Element) -> Iterator[Found]:
    """Find the options of a `select` whose values are URLs."""
    options, code = menu.select(_URL_OPTIONS), menu.attr("onchange") or ""
    if not options or "+" in code:  # then a value is only part of a URL
        return
    navigates = bool(_GOES_TO_VALUE.search(code))
    rule = UNSAFE_ACTION if navigation.acts(code) else None
    if not rule and not navigates and menu.closest('form[method="post" i]'):
        rule = "post_form"
    for option in options:
        value = (option.attr("value") or "").strip()
        if _is_url(value) or (navigates and " " not in value and value.strip(".")):
            yield option, value, rule


def in_scripts(scripts: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    """Yield each literal target of some scripts, with the rule that forbids following it."""
    for code in scripts:
        if targets := navigation.script_targets(code):
            rule = UNSAFE_ACTION if navigation.acts(code) else None
            yield from ((target, rule) for target in targets)


def _data_target(element: Element) -> str | None:
    """Read `data-href`, or a row's `data-url`. On an empty box either is mostly the endpoint of a widget."""
    attr = element.attr
    if target := attr("data-href"):
        return None if element.tag == "div" and not (element.text.strip() or element.select_one("*")) else target
    target = attr("data-url") or attr("data-link")
    return target if element.tag in _ROW_TAGS and element.text.strip() else None


def _is_url(value: str) -> bool:
    return len(value) <= 2048 and bool(_IS_URL.fullmatch(value))


def _action_rule(element: Element, code: str) -> str | None:
    """The rule for an element whose attributes give a method, or whose click asks for confirmation or submits."""
    values = {name: (element.attr(name) or "").lower() for name in element.attrs}
    if ".submit(" in code and navigation.acts(code) and element.tag == "a":
        return OTHER_METHOD
    if any(_SENDS.fullmatch(name) or (name.endswith("-method") and v not in ("get", "")) for name, v in values.items()):
        return OTHER_METHOD
    styling = " ".join(value for name, value in values.items() if name.endswith(("class", "-target", "-toggle")))
    return UNSAFE_ACTION if _ASKS.search(" ".join([*values, styling])) or navigation.acts(code) else None
