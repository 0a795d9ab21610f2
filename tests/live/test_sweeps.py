from pathlib import Path

import pytest

import rankgauge as rg
from rankgauge.cli.main import main

QUERIES = {"q1": "tea", "q2": "mug"}


def answer(request):
    boost = request.body.get("boost", 1)
    return {"results": [{"id": f"{request.body['q']}{boost}", "name": "x"}] * bool(boost)}


def swept(server):
    request = {"q": "{{query}}", "boost": "{{boost}}"}
    return server.engine(request=request, parameters={"boost": [1, 2, 0, 4, 5]})


def test_a_pool_has_every_setting_that_tune_tries(serve):
    engine = swept(serve(answer))
    every = {f"{text}{boost}" for text in QUERIES.values() for boost in (1, 2, 4, 5)}
    assert {*rg.pool(None, engine, queries=QUERIES)["item"]} == every
    pool = rg.pool(None, engine, queries=QUERIES, trials=3, seed=1)
    tuned = rg.tune(pool.table.with_columns(grade=1), engine, queries=QUERIES, trials=3, seed=1)
    tried = {trial["setting"]["boost"] for trial in tuned.trials} - {0}
    assert {int(item[3:]) for item in pool["item"]} == tried


@pytest.mark.parametrize("key", ["title", "score"])
def test_a_path_that_matches_in_no_hit_is_an_error(serve, key):
    with pytest.raises(rg.InputError, match=f"{key} = 'nmae' matches nothing"):
        rg.search(serve(answer).engine(**{key: "nmae"}), QUERIES)


def test_tune_replaces_only_the_engine_file_that_it_wrote(serve):
    Path("truth.csv").write_text("query,item,grade\ntea,tea2,1\nmug,mug2,1\n")
    Path("e.toml").write_text(
        f'url = "{serve(answer).url}"\nhits = "results"\nitem = "id"\n'
        'request = { q = "{{query}}", boost = "{{boost}}" }\n[parameters]\nboost = [1, 2]\n'
    )
    command = ["tune", "truth.csv", "e.toml", "-o"]
    assert [main([*command, "best.toml"]) for _ in range(2)] == [0, 0]
    adopted = Path("best.toml").rename("old.toml").read_text()
    assert main([*command, "old.toml"]) == 2 and Path("old.toml").read_text() == adopted
