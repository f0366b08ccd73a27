"""The sites by name."""

from functools import partial

from tests.real_sites.cgit import Cgit
from tests.real_sites.dokuwiki import DokuWiki
from tests.real_sites.mediawiki import MediaWiki
from tests.real_sites.wordpress import WordPress

SITES = {
    "wordpress": WordPress,
    "wordpress-pretty": partial(WordPress, pretty=True),
    "mediawiki": MediaWiki,
    "dokuwiki": DokuWiki,
    "dokuwiki-fresh": partial(DokuWiki, fresh=True),
    "cgit": Cgit,
}
