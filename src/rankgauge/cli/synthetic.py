"""A synthetic shop search: a catalogue, judgments, two rankers and their A/B test's log.

The new ranker is better overall and worse on tablets. Shoppers examine position ``p`` with chance
``p ** -0.8``, and one page in ten swaps its top result with another.
"""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.experiments.interleaving import interleave

# Each category's products, and the words that shoppers put before them.
_RANGE = {
    "audio": (
        "headphones earbuds speaker soundbar microphone turntable",
        "wireless bluetooth portable studio compact waterproof gaming black white cheap",
    ),
    "clothing": (
        "jacket sweater jeans dress hoodie coat",
        "women's men's kids' black blue winter summer cotton oversized vintage",
    ),
    "furniture": (
        "desk chair sofa bookcase wardrobe table",
        "oak walnut white small large corner modern folding office kids'",
    ),
    "kitchen": (
        "kettle blender toaster saucepan grinder teapot",
        "steel glass small large red black retro travel professional cheap",
    ),
    "outdoor": (
        "tent backpack stove hammock lantern cooler",
        "camping ultralight family hiking folding small large winter green budget",
    ),
    "shoes": (
        "sneakers boots sandals loafers slippers clogs",
        "women's men's kids' leather suede black white wide vegan waterproof",
    ),
}
_TRANSLATED = {
    "wireless headphones": "无线耳机",
    "bluetooth speaker": "蓝牙音箱",
    "winter coat": "冬季外套",
    "office chair": "办公椅",
    "glass teapot": "玻璃茶壶",
    "camping tent": "露营帐篷",
    "hiking backpack": "登山背包",
    "leather boots": "bottes en cuir",
    "small sofa": "sofá pequeño",
}
_SERIES = "Alder Basalt Cove Dune Ember Fjord Grove Harbour Isle Juniper"
_EDITIONS = ("Lite", "Classic", "Plus")
_DEVICES = {"mobile": 0.5, "desktop": 0.35, "tablet": 0.15}
_MODELS, _CANDIDATES, _MATCHING, _DEPTH, _PAGE = 30, 30, 16, 20, 10
_USERS, _DAYS, _START = 4000, 14, np.datetime64("2026-03-02T00:00:00", "s")


@dataclass(frozen=True)
class _Search:
    """Each query's candidates: their rows in ``items``, their grades and both rankers' scores."""

    items: pl.DataFrame
    queries: pl.DataFrame
    candidates: Array
    grades: Array
    scores: Array

    def table(self, query: Array, slots: Array, **values: Array) -> pl.DataFrame:
        """A row for each slot; ``slots`` has a row of candidate indices for each ``query``."""
        return pl.DataFrame(
            {
                "query": self.queries["query"].gather(query.repeat(slots.shape[1])),
                "item": self.items["item"].gather(self.candidates[query[:, None], slots].ravel()),
                **{name: column.ravel() for name, column in values.items()},
            }
        )


def shop(seed: int = 0) -> dict[str, pl.DataFrame]:
    """The tables truth, old, new, queries, items, log, interleaved and before."""
    rng = np.random.default_rng(seed)
    search = _search(rng)
    every = np.arange(search.queries.height)
    truth = search.table(every, np.indices(search.grades.shape)[1], grade=search.grades)
    tables = {"truth": truth.filter(rng.random(truth.height) < 0.97)}
    for name, scores in zip(("old", "new"), search.scores, strict=True):
        top = np.argsort(-scores)[:, :_DEPTH]
        tables[name] = search.table(every, top, score=np.take_along_axis(scores, top, 1).round(6))
    same_users = deepcopy(rng)
    logs = {"log": _log(search, rng), "interleaved": _log(search, rng, 1200, interleaved=True)}
    logs["before"] = _log(search, same_users, earlier=rng).drop("variant")
    return tables | {"queries": search.queries, "items": search.items} | logs


def _search(rng: np.random.Generator) -> _Search:
    products = [(kind, name) for kind, (names, _) in _RANGE.items() for name in names.split()]
    count = len(products) * _MODELS
    items = pl.DataFrame(
        {
            "item": [f"{name}-{101 + model}" for _, name in products for model in range(_MODELS)],
            "title": [
                f"{series} {edition} {name}"
                for _, name in products
                for series in _SERIES.split()
                for edition in _EDITIONS
            ],
            "category": np.repeat([kind for kind, _ in products], _MODELS),
            "published": _START.astype("datetime64[D]")
            - rng.integers(1, 720, count).astype("m8[D]"),
            "margin": rng.beta(4, 10, count).round(2),
            "sponsored": rng.binomial(1, 0.08, count),
        }
    )
    texts, candidates = [], []
    for index, (kind, name) in enumerate(products):
        own = np.arange(index * _MODELS, (index + 1) * _MODELS)
        others = np.setdiff1d(np.arange(count), own)
        nearness = np.where(items["category"].gather(others) == kind, 15.0, 1.0)
        for word in _RANGE[kind][1].split():
            texts.append(_TRANSLATED.get(f"{word} {name}", f"{word} {name}"))
            strays = rng.choice(others, _CANDIDATES - _MATCHING, False, nearness / nearness.sum())
            candidates.append([*rng.choice(own, _MATCHING, False), *strays])
    device = rng.choice([*_DEVICES], len(texts), p=[*_DEVICES.values()])
    frequency = 60_000 // (rng.permutation(len(texts)) + 3) ** 1.2
    ids = [f"q{number:03}" for number in range(1, len(texts) + 1)]
    queries = pl.DataFrame(
        {"query": ids, "text": texts, "device": device, "frequency": frequency.astype(int)}
    )

    grades = rng.choice(4, (len(texts), _CANDIDATES), p=[0.36, 0.3, 0.2, 0.14])
    grades[:, _MATCHING:] = rng.random((len(texts), _CANDIDATES - _MATCHING)) < 0.06
    # The rankers make mostly the same mistakes, and some queries are harder than others.
    mistakes = rng.normal(size=grades.shape) + 0.5 * rng.normal(size=(2, *grades.shape))
    blur = np.stack([np.full(len(texts), 1.5), np.where(device == "tablet", 1.85, 1.12)])
    blur *= rng.lognormal(0, 0.45, len(texts))
    return _Search(
        items, queries, np.array(candidates), grades, grades + blur[..., None] * mistakes
    )


def _log(
    search: _Search,
    rng: np.random.Generator,
    users: int = _USERS,
    interleaved: bool = False,
    earlier: np.random.Generator | None = None,
) -> pl.DataFrame:
    """With ``earlier`` to draw what they do, it has the same users in the weeks before the test."""
    user = np.arange(users).repeat(np.ceil(rng.lognormal(0.9, 1.1, users)).astype(int))
    user, count = rng.permutation(user), len(user)
    arm = (rng.permutation(users) % 2)[user]
    eagerness = rng.beta(6, 2.5, users)[user, None]

    # A user keeps to one device, and searches for its queries by their frequency.
    devices, volume = search.queries["device"], search.queries["frequency"].to_numpy()
    device = devices.gather(rng.choice(len(volume), users, p=volume / volume.sum())[user])
    if earlier:
        rng, rows = earlier, earlier.integers(count, size=count)
        user, arm, eagerness, device = user[rows], 0 * arm, eagerness[rows], device.gather(rows)
    query = np.zeros(count, int)
    for name in _DEVICES:
        weight, here = volume * (devices == name).to_numpy(), (device == name).to_numpy()
        query[here] = rng.choice(len(volume), here.sum(), p=weight / weight.sum())

    slots = np.argsort(-search.scores)[arm, query, :_PAGE]
    swapped = np.flatnonzero(rng.random(count) < 0.1)
    other = rng.integers(_PAGE, size=len(swapped))
    slots[swapped, 0], slots[swapped, other] = slots[swapped, other], slots[swapped, 0]
    if interleaved:
        ranked = np.argsort(-search.scores).swapaxes(0, 1)[query].tolist()
        pages = [interleave({"a": a, "b": b}, f"r{n}", _PAGE) for n, (a, b) in enumerate(ranked, 1)]
        slots = np.array([page.items for page in pages])

    position = np.indices(slots.shape)[1] + 1
    grade = search.grades[query[:, None], slots]
    appeal = np.array([0.03, 0.12, 0.3, 0.6])[grade]
    click = rng.random(slots.shape) < position**-0.8 * appeal * eagerness
    cart = click & (rng.random(slots.shape) < 0.08 + 0.07 * grade)
    purchase = cart & (rng.random(slots.shape) < 0.4)
    price = np.ceil(rng.lognormal(3.8, 0.6, search.items.height)) - 0.01
    revenue = (purchase * price[search.candidates[query[:, None], slots]]).round(2)
    hour = 24 * rng.integers(_DAYS, size=count) + rng.normal(16, 4.5, count) % 24
    time = _START + (np.sort(3600 * hour).astype(int) - _DAYS * 86_400 * bool(earlier)).astype(
        "m8[s]"
    )

    requests = pl.DataFrame(
        {
            "request": "r" + pl.Series(np.arange(1, count + 1)).cast(pl.String),
            "user": "u" + pl.Series(user + 1).cast(pl.String),
            "query": search.queries["query"].gather(query),
            "variant": pl.Series(["a", "b"]).gather(arm),
            "time": np.datetime_as_string(time, timezone="UTC"),
            "device": device,
        }
    )
    actions = {"click": click * 1, "cart": cart * 1, "purchase": purchase * 1, "revenue": revenue}
    shown = search.table(query, slots, position=position, **actions).drop("query")
    if interleaved:
        requests = requests.drop("variant")
        shown = shown.with_columns(team=pl.Series([team for page in pages for team in page.teams]))
    return requests[np.arange(count).repeat(_PAGE)].hstack(shown)
