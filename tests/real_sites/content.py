"""The articles that every site is filled with."""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta

TITLES = {
    "Birds": "Heron Kestrel Plover Wren Curlew Osprey Linnet Bittern Gannet Dipper Avocet Siskin",
    "Trees": "Alder Rowan Larch Hornbeam Juniper Aspen Willow Spruce Hawthorn",
    "Rocks": "Basalt Granite Gneiss Shale Flint Marble Pumice Schist Chalk",
}
TAGS = ["coast", "upland", "valley", "marsh"]
SUBJECTS = ["The survey", "A field guide", "The old map", "Our notebook", "The county record", "A later study"]
VERBS = ["places", "describes", "lists", "mentions", "shows", "reports"]
PLACES = ["near the ford", "above the quarry", "along the ridge", "beside the mill", "behind the dunes", "on the moor"]
TIMES = ["in early spring", "after heavy rain", "at low tide", "during the winter", "before sunrise", "in most years"]


@dataclass(frozen=True)
class Article:
    title: str
    category: str = ""
    tag: str = ""
    date: datetime = datetime(2022, 1, 1)

    @property
    def slug(self):
        return self.title.lower().replace(" ", "")

    @property
    def marker(self):
        """A word that no other article has."""
        return f"{self.slug}marker"

    @property
    def paragraphs(self):
        """Text of its own. The marker comes last, so that an excerpt leaves it out."""
        pick = random.Random(self.title).choice

        def sentence():
            return f"{pick(SUBJECTS)} {pick(VERBS)} the {self.title.lower()} {pick(PLACES)} {pick(TIMES)}."

        return [*(" ".join(sentence() for _ in range(5)) for _ in range(3)), f"It is filed under {self.marker}."]


def _articles():
    titles = [(title, category) for category, names in TITLES.items() for title in names.split()]
    for number, (title, category) in enumerate(titles):
        yield Article(title, category, TAGS[number % len(TAGS)], datetime(2022, 3, 1, 12) + timedelta(days=3 * number))


ARTICLES = list(_articles())
CATEGORIES = {name: [article for article in ARTICLES if article.category == name] for name in TITLES}


def related(article):
    """Two other articles for this one to link to."""
    number = ARTICLES.index(article)
    return [ARTICLES[(number + step) % len(ARTICLES)] for step in (1, 7)]
