"""Resolve a link as a browser does, then give each resource one spelling."""

import re
import string
from urllib.parse import quote

from ada_url import join_url, normalize_url

_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_TO_ESCAPE = re.compile(r"%(?:[0-9a-fA-F]{2})?|[^\w\-.~!$&'()*+,;=:@/?]", re.ASCII)
_SESSION_PARAMETER = re.compile(
    r"(?:(?:j|php|bv_|asp)sess(?:ion)?id\w*|oscsid|zenid|cfid|cftoken)=.*"
    # These names also number stories and conference sessions, so the value must look generated.
    r"|sess(?:ion)?_?id=(?=.*\d)(?=.*[a-z])\w{16,}|[jl]?sid=[0-9a-f]{32}",
    re.I,
)
_SESSION_IN_PATH = re.compile(r";(?:j|php)?sess(?:ion)?id=[^/;]*|/\((?:[a-z]\([0-9a-z]{24}\))+\)(?=/)", re.I)
# These tell a site's statistics where a visitor came from, and never choose the page.
_TRACKING_PARAMETER = re.compile(
    r"(?:amp;)?(?:(?:utm|mtm|hsa)_\w+|pk_(?:campaign|kwd|keyword|source|medium|content|cid)|gad_(?:source|campaignid)"
    r"|(?:g|d|fb|ms|y|tw|tt)cli?k?id|gclsrc|[gw]braid|srsltid|igshid|li_fat_id|mc_[ce]id|mkt_tok|vero_(?:id|conv)"
    r"|_g[al]|_hs(?:enc|mi)|__hs(?:tc|sc|fp)|hsctatracking|oly_(?:anon|enc)_id|_openstat|s_kwcid|wt\.mc_id)(?:=|$)",
    re.I,
)
# Most links are already in normal form, and matching this is five times quicker than finding that out.
_PLAIN_PATH = r"(?:/(?!\.)[\w\-.~,:@!+]*)+"
_is_plain_path = re.compile(_PLAIN_PATH, re.ASCII).fullmatch
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_is_plain_url = re.compile(
    rf"https?://(?:(?:(?!xn--)[a-z0-9-]+\.)+[a-z]+|(?:{_OCTET}\.){{3}}{_OCTET})(?::[1-5]?[1-9]\d{{3}})?{_PLAIN_PATH}",
    re.ASCII,
).fullmatch
_XN_HOST = re.compile(r"(https?://)([a-z0-9.-]*xn--[a-z0-9.-]+)((?:[:/?#].*)?)", re.I | re.S)
_SCHEME = re.compile(r"\s*([a-z][a-z0-9+.-]*):", re.I)


def resolve(reference: str, base: str | None = None) -> str | None:
    """The absolute URL by the WHATWG standard, or None if there is none."""
    try:
        return join_url(base, reference) if base else normalize_url(reference)
    except ValueError:
        return None


def normalise(reference: str, base: str | None = None) -> str | None:
    """The http(s) URL that we know a link by, or None. Normalising twice changes nothing."""
    if _is_plain_url(reference):
        return reference
    if base and base[:4] == "http" and _is_plain_path(reference) and reference[:2] != "//":
        return base[: base.index("/", 8)] + reference
    url = request_form(reference, base)
    if url is None:
        return None
    path_at = url.index("/", 8)
    path, _, query = _TO_ESCAPE.sub(_escape, url[path_at:]).partition("?")
    parameters = [parameter for parameter in query.split("&") if parameter and not _TRACKING_PARAMETER.match(parameter)]
    if _may_have_session_id(f"{path}?{query}"):
        parameters = [parameter for parameter in parameters if not _SESSION_PARAMETER.fullmatch(parameter)]
        if (bare := _SESSION_IN_PATH.sub("", path)) != path:
            # Taking a part out can uncover a dot segment.
            return normalise(f"{url[:path_at]}{bare}?{'&'.join(parameters)}")
    return url[:path_at] + path + ("?" + "&".join(parameters) if parameters else "")


def request_form(reference: str, base: str | None = None) -> str | None:
    """The http(s) URL as a browser would ask for it: no credentials and no fragment."""
    url = resolve(reference, base) or _with_unchecked_host(reference)
    if url is None or not url.startswith(("http://", "https://")):
        return None
    scheme, _, authority, rest = url.partition("#")[0].split("/", 3)
    host, port = re.sub(r"(:\d+)?$", r"/\1", authority.rpartition("@")[2], count=1).split("/")
    host = host.rstrip(".")
    if not host or (authority.rstrip("0123456789:").endswith(".") and resolve(f"http://{host}/") != f"http://{host}/"):
        return None
    return f"{scheme}//{host}{port}/{rest}"


def has_session_id(reference: str) -> bool:
    if not _may_have_session_id(reference):
        return False
    path, _, query = reference.partition("#")[0].partition("?")
    return bool(_SESSION_IN_PATH.search(path)) or any(map(_SESSION_PARAMETER.fullmatch, query.split("&")))


def _may_have_session_id(text: str) -> bool:
    text = text.lower()  # far quicker than a regex that ignores case
    return "sess" in text or "id=" in text or "cftoken=" in text or "/(" in text


def has_other_scheme(reference: str) -> bool:
    """True for mailto:, javascript:, data: and the like."""
    found = _SCHEME.match(reference)
    return bool(found and found[1].lower() not in ("http", "https"))


def from_header(value: str) -> str:
    """HTTP clients decode headers as Latin-1; escape each of those bytes once."""
    return quote(value.strip().encode("latin-1", "replace"), safe=string.punctuation + " ")


def _escape(match: re.Match[str]) -> str:
    text = match[0]
    if len(text) < 3:
        return quote(text, safe="")
    character = chr(int(text[1:], 16))
    return character if character in _UNRESERVED else text.upper()


def _with_unchecked_host(reference: str) -> str | None:
    """Hosts that IDNA rules reject do exist in DNS, so an xn-- name is kept as given."""
    found = _XN_HOST.fullmatch(reference.strip())
    url = found and resolve(f"{found[1]}host{found[3]}")
    return url.replace("host", found[2].lower(), 1) if found and url else None
