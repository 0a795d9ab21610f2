"""Overlap against its authors' answers, and against every order of every tie."""

import json
import re
from itertools import chain, pairwise, permutations, product

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.runs import overlap
from rankgauge.runs.leading import leading, open_runs
from rankgauge.runs.union import Union


def scored(ties):
    return {item: float(-place) for place, tie in enumerate(ties) for item in tie}


def orders(ties):
    return [[*chain(*each)] for each in product(*map(permutations, ties))]


def random_ties(rng, length):
    items = rng.permutation([*"abcdefg"])[:length].tolist()
    cuts = [0, *(at for at in range(1, length) if rng.random() < 0.45), length]
    return [items[low:high] for low, high in pairwise(cuts)]


def plain_rbo(a, b, p):
    """Equation 32 of Webber, Moffat and Zobel."""
    short, long = sorted(map(len, (a, b)))
    x = [len({*a[:d]} & {*b[:d]}) for d in range(long + 1)]
    seen = sum(x[d] / d * p**d for d in range(1, long + 1))
    seen += sum(x[short] * (d - short) / (short * d) * p**d for d in range(short + 1, long + 1))
    return (1 - p) / p * seen + ((x[long] - x[short]) / long + x[short] / short) * p**long


def by_query(result, column):
    return result.per_query.sort("query")[column].to_list()


def test_rbo_matches_its_authors_cases(shared):
    def parsed(text):
        return scored(tie.strip("()").split() for tie in re.findall(r"\(.*?\)|\S+", text))

    cases = pl.read_csv(shared / "data/rbo-ties/cases.csv.gz").select("x", "y", "p", "a.ext")
    runs = {side: dict(enumerate(map(parsed, cases[side]))) for side in "xy"}
    union = Union.of(leading(open_runs(runs, {})))
    sides = [overlap.Side.of(union, side) for side in runs]
    for at, (x, y, p, expected) in enumerate(cases.rows()):  # Each has its own persistence.
        if at % 50 == 0:
            found = rg.diff({"q": parsed(x)}, {"q": parsed(y)}, persistence=p)["rbo"]
        else:
            rows = slice(*union.starts[at : at + 2])
            own = [overlap.Side(s.lengths[[at]], s.first[rows], s.end[rows]) for s in sides]
            (found,) = overlap.rbo(union.starts[at : at + 2] - rows.start, *own, p)
        assert found == pytest.approx(expected, abs=1e-12)


def test_ties_give_the_mean_over_their_orders():
    rng = np.random.default_rng(0)
    pairs = [(random_ties(rng, n), random_ties(rng, n)) for n in rng.integers(1, 6, 80)]
    runs = [{q: scored(pair[side]) for q, pair in enumerate(pairs)} for side in (0, 1)]
    expected = [
        np.mean([plain_rbo(x, y, 0.8) for x, y in product(orders(a), orders(b))]) for a, b in pairs
    ]
    assert by_query(rg.diff(*runs, persistence=0.8), "rbo") == pytest.approx(expected)


@pytest.mark.parametrize("k", [1, 2, 3, 9])
def test_jaccard_is_the_mean_over_the_orders_of_ties(k):
    rng = np.random.default_rng(k)
    pairs = [[random_ties(rng, n) for n in lengths] for lengths in rng.integers(1, 6, (120, 2))]
    runs = [{q: scored(pair[side]) for q, pair in enumerate(pairs)} for side in (0, 1)]
    tops = [product(*([{*o[:k]} for o in orders(ties)] for ties in pair)) for pair in pairs]
    expected = [np.mean([len(x & y) / len(x | y) for x, y in each]) for each in tops]
    assert by_query(rg.diff(*runs, k=k), f"jaccard@{k}") == pytest.approx(expected)


def test_uneven_lengths_and_many_queries_at_once():
    rng = np.random.default_rng(1)
    a, b = (
        {q: rng.permutation(30)[: rng.integers(1, 25)].tolist() for q in range(50)} for _ in "ab"
    )
    assert by_query(rg.diff(a, b), "rbo") == pytest.approx([plain_rbo(a[q], b[q], 0.9) for q in a])
    a, b = ({q: scored(random_ties(rng, rng.integers(1, 8))) for q in range(40)} for _ in "ab")
    alone = [rg.diff({q: b[q]}, {q: a[q]})["rbo"] for q in a]
    assert by_query(rg.diff(a, b), "rbo") == pytest.approx(alone)


def test_a_missing_query_counts_as_zero_and_is_reported():
    result = rg.diff({1: ["x"], 2: ["y"], 3: []}, {"1": ["x"], "4": ["z"]})
    assert result["rbo"] == result["jaccard@10"] == pytest.approx(1 / 3)
    assert [row["query"] for row in result["most_changed"]] == ["2", "4"]
    assert [f.code for f in result.findings] == ["missing_queries"] * 2 + ["empty_rankings"]


def test_identical_ties_are_not_a_change():
    run = {"q": {"x": 1.0, "y": 1.0}}
    result = rg.diff(run, run)
    assert (result["rbo"], result["changed"], result["most_changed"]) == (0.95, 0, [])


def test_runs_that_share_no_ids():
    with pytest.raises(rg.InputError, match=r"no query in common.*'q1'.*'1'"):
        rg.diff({"q1": ["x"]}, {"1": ["x"]})
    assert [f.code for f in rg.diff({1: ["d1"]}, {1: ["1"]}).findings] == ["disjoint_runs"]


def test_the_command(command, tmp_path):
    (a := tmp_path / "a.csv").write_text("query,item,rank\nq,x,1\nq,y,2\n")
    (b := tmp_path / "b.csv").write_text("query,item,distance\nq,x,0.7\nq,y,0.2\n")
    done = command("diff", a, b, "-k", 1, "--json", "--per-query", tmp_path / "each.csv")
    assert json.loads(done.out) == rg.diff(a, b, k=1).to_dict()
    assert pl.read_csv(tmp_path / "each.csv").row(0) == ("q", 0.9, 0, 2, 2, False)


def test_jaccard_reads_all_of_its_k():
    def engine(start):
        return lambda text, k: [*range(100), *range(start, start + 100)][:k]

    result = rg.diff(engine(100), engine(200), queries={"q": "x"}, k=200)
    assert result["jaccard@200"] == pytest.approx(1 / 3)
    assert "to depth 200" in result.method["search"]
    with pytest.raises(rg.InputError, match="depth is 3"):
        rg.diff({"q": [*"abcd"]}, {"q": [*"abcx"]}, depth=3)


def test_depth_alone_is_no_change():
    queries = {"q": "x", "r": "y", "s": "z"}
    saved = {"q": [0, 1, 2], "r": [0, 2, 1], "s": [0, 1]}
    result = rg.diff(lambda text, k: [*range(k)], saved, queries=queries)
    assert by_query(result, "identical") == [True, False, False]
    assert "2 of 3 queries, in the top 3 that both reach" in str(result)
    assert "queried <lambda> to depth 100" in result.method_line()
    assert rg.diff(lambda text: [0, 1], saved, queries=queries)["changed"] == 2  # It was asked on.
    tied = {"q": {"a": 3, "b": 1, "c": 1, "d": 1}}
    assert [rg.diff(tied, {"q": ["a", item]})["changed"] for item in "bdx"] == [0, 0, 1]


def test_a_list_that_was_cut_short_is_pointed_out():
    result = rg.diff({"q": [*"abcd"], "r": [*"ab"]}, {"q": ["a"], "r": [*"ab"]})
    assert result.per_query.row(0)[:3] == ("q", 1.0, 0.25)
    (finding,) = result.findings
    assert finding.message.startswith("run 2 has fewer of the top 10 filled: 1 query ('q')")
