"""Spark, with separate executor processes on loopback, against the in-memory result."""

import json
import pickle
import re
import shutil
import sys

import polars as pl
import pyarrow as pa
import pytest
from engine_worlds import METRICS, as_rates, assert_close, shop_log, shuffled, tables
from polars.testing import assert_frame_equal
from two_periods import by_user, periods

import rankgauge as rg
from rankgauge.base.tables import collect_spark
from rankgauge.engines.spark import parquet

pyspark = pytest.importorskip("pyspark")
pytestmark = [
    pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet"),
    pytest.mark.xdist_group("spark"),
]
TRUTH, RUN, QUERIES = tables()


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    config = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "5",
        "spark.sql.adaptive.coalescePartitions.enabled": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.task.maxFailures": "1",
    }
    environment = {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_HOME": pyspark.__path__[0],
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.12" if pyspark.__version__ < "4" else "2.13",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        session = SparkSession.builder.config(map=config).getOrCreate()
        yield session
        session.stop()


@pytest.fixture
def spread(spark):
    """Makes a Spark DataFrame of two partitions, which keeps the rows' order."""
    from pyspark.sql.pandas.types import from_arrow_schema

    def spread(frame):
        if pyspark.__version__ >= "4":
            return spark.createDataFrame(frame.to_arrow())
        fields = [  # Spark 3.5 knows no large lists.
            f.with_type(pa.list_(f.type.value_type)) if pa.types.is_large_list(f.type) else f
            for f in frame.to_arrow().schema
        ]
        return spark.createDataFrame(frame.rows(), from_arrow_schema(pa.schema(fields)))

    return spread


def settings_of(spark):
    return dict(spark.sql("SET").collect())


def assert_same_rows(spark_frame, frame):
    found = pl.DataFrame(collect_spark(spark_frame))
    assert_frame_equal(found, frame, check_row_order=False, check_dtypes=False, abs_tol=1e-9)


def test_queries_that_straddle_batches_and_partitions(spark, spread):
    settings = settings_of(spark)
    result = rg.evaluate(spread(TRUTH), spread(RUN), METRICS)
    expected = rg.evaluate(TRUTH, RUN, METRICS)
    assert_close(result.to_dict(), expected.to_dict())
    codes = {"ties", "missing_queries", "unjudged_queries", "repeated_items", "repeated_judgments"}
    assert codes <= {finding.code for finding in result.findings}
    assert_same_rows(result.per_query, expected.per_query)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(expected)
    assert settings_of(spark) == settings
    assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3


def test_weights_segments_and_own_cutoffs_from_a_spark_table(spread):
    run = shuffled(RUN).select(pl.col("query").cast(str).alias("User.ID"), "item", "score")
    options = {"metrics": ["ndcg@k", "map"], "by": ["device", "frequency"], "no_relevant": "skip"}
    result = rg.evaluate(spread(TRUTH), spread(run), queries=spread(QUERIES), **options)
    expected = rg.evaluate(TRUTH, run, queries=QUERIES, **options)
    assert_close(result.to_dict(), expected.to_dict())
    assert_same_rows(result.per_query, expected.per_query)


def test_local_tables_business_goals_and_row_order(spread):
    run = RUN.drop("score").with_columns(tier=(pl.col("query") % 2).cast(str))
    truth = TRUTH.filter(pl.col("query").is_in(run["query"].implode()))
    items = pl.DataFrame({"item": range(5000)}).with_columns(margin=pl.col("item") % 7)
    options = {"by": "tier", "cutoffs": {"0": 2, "1": 6}, "blend": "relevance=2,margin=1"}
    result = rg.evaluate(truth, spread(run), "ndcg@k", items=spread(items), **options)
    assert_close(
        result.to_dict(), rg.evaluate(truth, run, "ndcg@k", items=items, **options).to_dict()
    )


@pytest.mark.parametrize("query", ["id div 1200000", "id % 5003"], ids=["huge", "scattered"])
def test_queries_are_trimmed_and_gathered(spark, query):
    rows = spark.range(1_300_000, numPartitions=2)
    run = rows.selectExpr(f"{query} query", "id item", "id * 7919 % 1000 score")
    truth = run.where("item % 97 = 0").select("query", "item")
    frames = [pl.DataFrame(collect_spark(frame)) for frame in (truth, run)]
    assert_close(rg.evaluate(truth, run).to_dict(), rg.evaluate(*frames).to_dict())


@pytest.mark.parametrize(
    "options",
    [
        {"metrics": ["ndcg@5", "err@5"], "missing": "skip", "margin": 0.05},
        {"queries": QUERIES.drop_nulls(), "by": "device", "segment_weights": "mobile=3,desktop=1"},
    ],
)
def test_compare(spread, options):
    truth, (_, new, _) = TRUTH.filter(pl.col("query") < 148), tables(1)
    runs = {"old": RUN, "new": shuffled(new).filter(pl.col("query") % 17 != 1), "same": RUN}
    result = rg.compare(truth, runs | {"new": spread(runs["new"])}, **options)
    expected = rg.compare(truth, runs, **options)
    assert_close(result.to_dict(), expected.to_dict())
    assert_close(result.evaluations["new"].to_dict(), expected.evaluations["new"].to_dict())
    assert_same_rows(result.per_query, expected.per_query)
    with pytest.raises(rg.InputError, match="bootstrap test does not work on Spark"):
        rg.compare(truth, runs, test="bootstrap", engine="spark")


def test_compare_on_rates(spread):
    truth, runs = as_rates(TRUTH), {"old": RUN, "new": tables(1)[1]}
    options = {"queries": QUERIES, "by": "device", "margin": 0.05}
    result, expected = (rg.compare(t, runs, **options) for t in (spread(truth), truth))
    assert_close(result.to_dict(), expected.to_dict())
    assert_same_rows(result.per_query, expected.per_query)


def as_events(log):
    shown = log.with_columns(event=pl.lit("impression"))
    clicks = log.filter("click").with_columns(event=pl.lit("Click"), user=None, position=None)
    return pl.concat([shown, clicks], how="vertical_relaxed").drop("click")


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (shop_log(), {"by": "device", "business": "revenue", "replays": 50}),
        (as_events(shop_log()).with_columns(pl.col("position") - 1), {"cutoffs": "mobile=3"}),
        (shop_log().drop("request", "user"), {"horizon": "sequential"}),
    ],
)
def test_abtest(spread, log, options):
    result = rg.abtest(spread(shuffled(log)).repartition(3), **options)
    assert_close(result.to_dict(), rg.abtest(log, **options).to_dict())


def test_abtest_with_earlier_values_and_with_teams(spread):
    log, before = periods(0, 1000, new=0.2)
    options = {"business": "revenue", "cap": "revenue", "replays": 20}
    found = rg.abtest(spread(log).repartition(3), before=spread(before), **options)
    want = rg.abtest(log, before=before, **options)
    assert want.variance_removed > 0.4
    assert_close(found.to_dict(), want.to_dict())
    assert_frame_equal(found.per_user, want.per_user)
    table = by_user(before).drop("requests")
    assert_close(
        rg.abtest(log, before=spread(table))["effects"], rg.abtest(log, before=table)["effects"]
    )
    mixed = log.drop("variant").with_columns(team=(pl.col("request") + pl.col("position")) % 2)
    assert_close(rg.abtest(spread(mixed)).to_dict(), rg.abtest(mixed).to_dict())


def test_messy_logs(spread):
    log, position = shuffled(shop_log()[:-40]), pl.col("position")
    paged = log.with_columns(page=(position - 1) // 2, position=(position - 1) % 2)
    twice = pl.concat([paged, paged.with_columns(revenue=-pl.col("revenue") / 2)])
    result = rg.abtest(spread(twice).repartition(3), business="revenue")
    want = rg.abtest(log.with_columns(pl.col("revenue") / 2), business="revenue")
    assert_close(result.to_dict()["effects"], want.to_dict()["effects"])
    one_variant = pl.col("variant") == pl.col("variant").max()
    for bad, message in [
        (log.rename({"position": "n"}), "'n' may be one"),
        (log.with_columns(position - one_variant.cast(int)), "counts positions from 0"),
        (pl.concat([log, log]), "exact duplicates"),
    ]:
        with pytest.raises(rg.InputError, match=message):
            rg.abtest(spread(bad).repartition(3), business="revenue")
    with pytest.raises(rg.InputError, match="no rows"):
        rg.abtest(spread(log).limit(0))


def test_distances_spare_columns_and_counts_of_an_action(spread):
    run = RUN.select("query", "item", "score")
    near = run.select("query", "item", distance=-pl.col("score"))
    want = rg.evaluate(TRUTH, run)["ndcg@10"]
    assert rg.evaluate(spread(TRUTH), spread(near))["ndcg@10"] == pytest.approx(want)
    for truth, ranking, message in [
        (TRUTH, run.rename({"score": "bm25"}), "'bm25' could give the order"),
        (TRUTH, near.with_columns(rerank_score="distance"), "could each give the order"),
        (TRUTH.rename({"grade": "stars"}), run, "'stars' could be one"),
    ]:
        with pytest.raises(rg.InputError, match=message):
            rg.evaluate(spread(truth), spread(ranking))
    log = shop_log().with_columns(click=pl.col("click").cast(int) * pl.col("position"))
    result = rg.abtest(spread(log), business="click")
    assert_close(result.to_dict(), rg.abtest(log, business="click").to_dict())


def test_a_models_grades_are_noticed_on_the_executors(spread):
    truth = TRUTH.with_columns(source=pl.when(pl.col("query") % 2 == 0).then(pl.lit("model:m")))
    result = rg.evaluate(spread(truth), spread(RUN))
    assert result.findings[0] == rg.evaluate(truth, RUN).findings[0]
    assert result.method["model_labelled"] == ("m",)


def test_other_functions_collect_the_rows(spread):
    assert_close(rg.judge(spread(shop_log())).to_dict(), rg.judge(shop_log()).to_dict())


def test_bad_rows_give_our_own_errors(spread):
    nan = RUN.with_columns(score=pl.when(query=9).then(float("nan")).otherwise("score"))
    with pytest.raises(rg.InputError, match=r"^run, partition \d+, row \d+ \(query 9, .* NaN"):
        rg.evaluate(TRUTH, spread(nan))
    with pytest.raises(rg.InputError, match=r"^truth, partition .*the grade is missing"):
        rg.evaluate(spread(TRUTH.with_columns(pl.col("grade").replace(1, None))), RUN)
    with pytest.raises(rg.InputError, match="judged twice"):
        rg.evaluate(pl.concat([TRUTH, TRUTH[0].with_columns(grade=pl.lit(9, int))]), spread(RUN))
    with pytest.raises(rg.InputError, match=r"^log, partition .*the position is -1"):
        rg.abtest(spread(shop_log().with_columns(pl.col("position") - 2)))
    with pytest.raises(rg.InputError, match="run has no rows"):
        rg.evaluate(TRUTH, spread(RUN).limit(0))
    with pytest.raises(rg.InputError, match="no query in common"):
        rg.evaluate(TRUTH.with_columns(pl.col("query") + 1000), spread(RUN))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"audit": True}, "audit .* does not work on Spark"),
        ({"model_truth": TRUTH}, "model_truth .* does not work on Spark"),
        ({"master": "local[1]"}, "already runs on 'local-cluster"),
        ({"engine": "local"}, "takes no master and no Spark DataFrame"),
        ({"truth": {"q": {"a": 1}}}, "truth cannot be a dict"),
        ({"gian": "binary"}, "Did you mean 'gain'"),
    ],
)
def test_what_cannot_work_is_refused_by_name(spread, options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.evaluate(**{"truth": TRUTH, "run": spread(RUN[:5])} | options)


def test_the_command_reads_parquet_on_the_executors(spark, command, tmp_path):
    truth, run, out = tmp_path / "truth.csv", tmp_path / "run [1]", tmp_path / "out.parquet"
    TRUTH.write_csv(truth)
    RUN.with_columns(shop="00" + (pl.col("query") % 3).cast(str)).write_parquet(
        run, partition_by="shop"
    )
    line = ["evaluate", truth, run, "--by", "shop", "--json"]
    done = command(*line, "--engine", "spark", "--per-query", out)
    assert_close(json.loads(done.out), json.loads(command(*line).out))
    assert len(pl.read_parquet(out / "*.parquet")) == json.loads(done.out)["queries"]
    for flags in (["--html", out], ["--per-query", tmp_path / "out.csv"]):
        refused = command(*line, "--engine", "spark", *flags)
        assert refused.status == 2
        assert flags[0][2:] in refused.err


def test_metrics_over_all_queries_with_no_truth(spread):
    options = {"items": pl.DataFrame({"item": range(5000)}), "queries": QUERIES, "by": "device"}
    found, expected = (
        rg.evaluate(None, run, ["coverage@3", "gini@3"], **options) for run in (spread(RUN), RUN)
    )
    assert_close(found.to_dict(), expected.to_dict())


@pytest.fixture
def hosted(spark, monkeypatch):
    """A session that neither shows nor changes a setting that rankgauge might touch."""
    from pyspark.errors import AnalysisException

    def guarded(method):
        def call(self, name, *value):
            if re.search("PerBatch|partitionColumn|shuffle.partitions", name) or method != "get":
                raise AnalysisException(f"Configuration {name} is not available.")
            return original(self, name, *value)

        original = getattr(type(spark.conf), method)
        return call

    for method in ("get", "set", "unset"):
        monkeypatch.setattr(type(spark.conf), method, guarded(method))


def test_parquet_that_only_the_local_reader_takes(hosted, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "TASK_ROWS", len(RUN) // 3)
    run = RUN.with_columns(
        (pl.col("score") * 10).round(), seen=pl.col("item").cast(pl.Datetime("ns"))
    )
    half = len(run) // 2
    parts = [run[:half].cast({"score": pl.Int64}), run[half:].with_columns(pl.col("score") + 0.5)]
    for name, part in zip(["shop=007", "shop=8"], [parts[0], parts[1].drop("seen")], strict=True):
        (tmp_path / name).mkdir()
        part.write_parquet(tmp_path / name / "part.parquet", row_group_size=100)
    options = {"metrics": ["ndcg@10", "map"], "ties": "input"}
    result = rg.evaluate(TRUTH, tmp_path, engine="spark", **options)
    expected = rg.evaluate(TRUTH, pl.concat(parts, how="vertical_relaxed"), **options)
    assert_close(result.to_dict()["metrics"], expected.to_dict()["metrics"])
    assert_close(result.to_dict(), rg.evaluate(TRUTH, tmp_path, **options).to_dict())


def test_a_log_with_nanosecond_times(spark, tmp_path):
    log = shop_log().with_columns(time=(pl.col("request") * 10**12).cast(pl.Datetime("ns")))
    log.write_parquet(path := tmp_path / "log.parquet")
    assert_close(rg.abtest(path, engine="spark").to_dict(), rg.abtest(path).to_dict())


def test_folder_names_under_a_url_stay_text(hosted, tmp_path):
    for shop in range(2):
        (folder := tmp_path / f"shop=00{shop}").mkdir()
        RUN.filter(pl.col("query") % 2 == shop).write_parquet(folder / "part.parquet")
    result = rg.evaluate(TRUTH, tmp_path.as_uri(), by="shop", engine="spark")
    assert {"000", "001"} <= {segment.value for segment in result.segments}
    assert_close(result.to_dict(), rg.evaluate(TRUTH, tmp_path, by="shop").to_dict())
    with pytest.raises(rg.InputError, match="depends on row order"):
        rg.evaluate(TRUTH, tmp_path.as_uri(), ties="input", engine="spark")


def test_lists_are_unpacked_on_the_executors(spread):
    run = RUN.unique(["query", "item"]).sort("score", descending=True)
    listed = run.group_by("query").agg(recommendations=pl.struct("item", rating="score"))
    assert_close(
        rg.evaluate(spread(TRUTH), spread(listed), METRICS).metrics,
        rg.evaluate(TRUTH, run, METRICS).metrics,
    )
    table = run.select("query", "item", "score", grade=pl.int_range(pl.len()) % 3)
    for given in (table, table.drop("item")):
        assert_close(rg.evaluate(spread(given)).metrics, rg.evaluate(table).metrics)


def test_seen_items_and_popularity_stay_on_the_cluster(spread):
    runs = {"old": RUN, "new": tables(1)[1]}
    seen = shuffled(RUN).select("query", "item").head(len(RUN) // 3)
    ids = pl.concat([table["item"] for table in (TRUTH, *runs.values())]).unique().sort()
    items = pl.DataFrame({"item": ids}).with_columns(category=pl.col("item").hash() % 5)
    metrics = ["ndcg@5", "novelty@5", "popularity@5", "list_diversity@5", "gini@5"]
    options = {"items": items, "by_item": "popularity", "margin": 0.1}
    expected = rg.compare(TRUTH, runs, metrics, exclude=seen, train=seen, **options).to_dict()
    runs, seen = {name: spread(run) for name, run in runs.items()}, spread(seen)
    found = rg.compare(spread(TRUTH), runs, metrics, exclude=seen, train=seen, **options).to_dict()
    assert_close(found["comparisons"], expected["comparisons"])
    with pytest.raises(rg.InputError, match="Leave Spark out"):
        rg.evaluate(spread(TRUTH), rg.Scores([1.0]))
