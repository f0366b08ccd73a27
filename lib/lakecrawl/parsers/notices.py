"""Recognise an answer that has status 200 and is not the page: a challenge, a notice, a sign-in form or a soft 404.

A real page may speak of the same things, so only a short one with few links can be a notice, and not if its own URL
names the topic.
"""

import re
from urllib.parse import unquote

from lakecrawl.datum import Datum
from lakecrawl.parsers.html import Document
from lakecrawl.urls import link_rules

MAX_TEXT = 1000
MAX_LINKS = 6
MAX_LINE = 200
# These two are usually shown inside the site's menus, and are known by their title.
MAX_TEMPLATE_TEXT = 4000
MAX_FORM_TEXT = 300
MAX_FORM_BYTES = 4096

_CHALLENGE_MARKUP = re.compile(
    rb"_cf_chl_opt|cf-browser-verification|captcha-delivery\.com|px-captcha|sucuri_cloudproxy_js"
    rb"|/\.well-known/sgcaptcha|anubis_challenge|check\.ddos-guard\.net|awsWafCookieDomainList"
    rb"|Incapsula incident ID|sec-cpt-if|bm-verify="
)
_CHALLENGE = re.compile(
    r"^(?:just a moment|one moment, please|attention required|pardon our interruption|human verification"
    r"|bot verification|browser check|robot check|request rejected|are you (?:a )?(?:human|robot))"
    r"\W*(?:[|-].*)?$"
    r"|^.{0,60}?(?:(?:verif(?:y|ying)|confirm(?:ing)?|prove|checking|mak(?:e|ing) sure) (?:that |if )?you"
    r"(?: are|['’]re) (?:a )?(?:human|not a (?:ro)?bot)|(?:checking|verifying) your browser"
    r"|checking if the site connection is secure"
    r"|enable javascript and cookies to continue|unusual traffic from your|complete the security check"
    r"|your request is being verified|dass sie (?:ein mensch|kein roboter) sind|ob sie ein mensch sind"
    r"|que vous (?:êtes (?:un )?humain|n['’]êtes pas un robot)|que (?:usted )?(?:eres|es) (?:un )?(?:ser )?humano"
    r"|se você é humano|che (?:sei|tu sia) (?:un essere )?umano|что вы (?:не робот|человек)|проверка браузера"
    r"|验证您是否是真人|请完成安全验证|人机验证|正在检查您的浏览器|人間であることを確認|사람인지 확인)",
    re.M,
)
_SITE = r"(?:site|website|service|server|system|store|shop|wiki|forum|portal|page|we)"
_MAINTENANCE = re.compile(
    rf"^(?:(?:sorry|oops)\W+)?(?:(?:the|this|our) )?(?:{_SITE}(?: is| are|['’]re)? )?"
    r"(?:currently |temporarily |briefly )?"
    r"(?:(?:(?:down|closed|offline|unavailable) (?:for|due to)|under|undergoing|performing|doing)(?: \w+){0,2}"
    r" maintenance|in maintenance mode)"
    rf"|^(?:503\W+)?(?:(?:the|this|our) )?{_SITE} (?:is )?(?:currently |temporarily )(?:unavailable|offline|down)"
    r"|^(?:(?:site|scheduled) maintenance|maintenance (?:mode|in progress)|(?:503\W+)?service unavailable"
    r"|(?:we['’]ll|we will) be (?:right )?back(?: soon| shortly)?|error establishing a database connection"
    r"|wartungsarbeiten|wartungsmodus|(?:site )?en maintenance|maintenance en cours|(?:sitio )?en mantenimiento"
    r"|(?:site )?em manutenção|(?:sito )?in manutenzione|przerwa techniczna|технические работы)\W*$"
    r"|^.{0,40}?(?:wegen wartungsarbeiten|site est (?:actuellement )?en (?:cours de )?maintenance"
    r"|sitio (?:web )?(?:está|se encuentra) en mantenimiento|ведутся технические работы"
    r"|(?:网站|系统|網站|系統)(?:正在)?(?:升级)?(?:维护|維護)中|メンテナンス中|(?:서비스|시스템) 점검 ?중)",
    re.M,
)
_MISSING = (
    r"(?:oops\W+|sorry\W+)?(?:(?:the |this |that )?(?:page|file|document|url|article)"
    r"(?: you (?:requested|were looking for|are looking for))? (?:was |is )?"
    r"(?:not found|(?:can(?:not|['’]t)|could(?: not|n['’]t)) be found|does(?: not|n['’]t) exist)|not found|no such page"
    r"|seite nicht gefunden|page (?:introuvable|non trouvée)|página no encontrada|página não encontrada"
    r"|pagina (?:non trovata|niet gevonden)|nie znaleziono strony|страница не найдена|页面不存在|页面未找到|找不到页面"
    r"|ページが見つかりません(?:でした)?|페이지를 찾을 수 없습니다)"
)
_NOT_FOUND = re.compile(
    rf"(?:(?:error|fehler|erreur|http)\W+)?404\W+{_MISSING}|{_MISSING}(?:\W+404)?|error 404|404 error"
)
_TITLE_PARTS = re.compile(r" [-|–—·:»]+ ")
_PASSWORD = re.compile(rb"<input\b[^<>]{0,500}?\btype\s*=\s*[\"']?password", re.I)
_TOPICS = {
    "bot_challenge": re.compile("captcha|challenge|human|verif|robot|cloudflare"),
    "maintenance_notice": re.compile("maintenance|wartung|mantenimiento|outage|offline|unavailable"),
    "soft_404": re.compile(r"(?<!\d)404(?!\d)|not[\W_]?found"),
}


def notice_in(datum: Datum, body: bytes, document: Document) -> str | None:
    """The reason that an HTML or text answer is not the page, if it is not. Needs the document's links."""
    if len(document.text) > MAX_TEMPLATE_TEXT:
        return None
    text = document.text.lower()
    is_bare = len(text) <= MAX_TEXT and len({link[0] for link in document.links if link[2] == "L"}) <= MAX_LINKS
    lines = "\n".join(line for line in text.split("\n") if len(line) <= MAX_LINE) if is_bare else ""
    # A title such as "Page not found | Shop", or else the first line of a bare page.
    headings = [*_TITLE_PARTS.split((document.title or "").lower()), *lines.split("\n")[:2]]
    if is_bare and (_CHALLENGE.search(lines) or _CHALLENGE_MARKUP.search(body)):
        found = "bot_challenge"
    elif is_bare and _MAINTENANCE.search(lines):
        found = "maintenance_notice"
    elif any(_NOT_FOUND.fullmatch(heading.rstrip(".!。 ")) for heading in headings):
        found = "soft_404"
    else:
        return "sign_in_page" if _is_sign_in_form(datum.url, body, text, headings, is_bare) else None
    is_about_it = not datum.redirects and _TOPICS[found].search(unquote(datum.url.split("/", 3)[3]).lower())
    return None if is_about_it else found


def is_challenge(body: bytes) -> bool:
    """Whether the body of an error is a browser check."""
    words = re.sub(r"\s*<[^<>]*>\s*", "\n", body.decode(errors="replace")).lower()
    return bool(_CHALLENGE_MARKUP.search(body) or _CHALLENGE.search(words))


def notice_at(url: str) -> str | None:
    """The kind of notice that a redirect to this URL promises."""
    if link_rules.is_sign_in_url(url):
        return "sign_in_page"
    name = url.partition("?")[0].rstrip("/").rpartition("/")[2].lower()
    if re.fullmatch(r"[\W_]*(?:maintenance|wartung|offline|unavailable|503)(?:[\W_]mode)?(?:\.\w+)?", name):
        return "maintenance_notice"
    return "bot_challenge" if re.fullmatch(r"(?:show|sg)?captcha(?:\.\w+)?", name) else None


def _is_sign_in_form(url: str, body: bytes, text: str, headings: list[str], is_bare: bool) -> bool:
    """One password field, as against a form that changes a password, on a page that is about nothing else."""
    if len(_PASSWORD.findall(body)) != 1 or link_rules.is_sign_in_url(url):
        return False
    says_so = link_rules.pattern(r"(?<![a-z])<sign_in>(?![a-z])|password (?:required|protected)|^password")
    # The shell of a JavaScript app may carry a hidden form, and has next to no text either.
    is_plain = is_bare and len(text) <= MAX_FORM_TEXT and (len(body) <= MAX_FORM_BYTES or bool(says_so.search(text)))
    return is_plain or any(map(says_so.search, headings))
