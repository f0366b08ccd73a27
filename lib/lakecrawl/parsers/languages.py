"""A page's language, as a two-letter code where there is one."""

import re

from turbohtml.detect import detect_language

SAMPLE = 2000
MIN_CONFIDENCE = 0.8

# ISO 639-3, which the detector speaks, to ISO 639-1, which pages do.
_PAIRS = """afr:af aka:ak amh:am ara:ar aze:az bel:be ben:bn bul:bg cat:ca ces:cs cmn:zh cym:cy dan:da deu:de ell:el
eng:en epo:eo est:et fin:fi fra:fr guj:gu heb:he hin:hi hrv:hr hun:hu hye:hy ind:id ita:it jav:jv jpn:ja kan:kn kat:ka
khm:km kor:ko lat:la lav:lv lit:lt mal:ml mar:mr mkd:mk mya:my nep:ne nld:nl nob:nb ori:or pan:pa pes:fa pol:pl por:pt
ron:ro rus:ru sin:si slk:sk slv:sl sna:sn spa:es srp:sr swe:sv tam:ta tel:te tgl:tl tha:th tuk:tk tur:tr ukr:uk urd:ur
uzb:uz vie:vi yid:yi zul:zu"""
_TWO_LETTERS = dict(pair.split(":") for pair in _PAIRS.split())


def language_of(text: str, declared: str | None) -> str | None:
    """What the page declares, unless that is a template's "en" over text that is clearly something else."""
    tag = re.match(r"[a-z]{2,3}\b", (declared or "").strip().lower().replace("_", "-"))
    if tag and tag[0] != "en":
        return tag[0]
    found = detect_language(text[:SAMPLE])
    if not found.language or found.confidence < MIN_CONFIDENCE or (tag and found.script == "Latin"):
        return tag[0] if tag else None
    return _TWO_LETTERS.get(found.language, found.language)
