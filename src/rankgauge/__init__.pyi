# Shows editors and type checkers every option. Do not edit; run: python tests/stub.py
# fmt: off
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import Any, Literal

from rankgauge.base.errors import InputError as InputError
from rankgauge.base.results import Finding as Finding
from rankgauge.base.results import Result as Result
from rankgauge.clicks.bias import PositionBias as PositionBias
from rankgauge.clicks.counterfactual_result import Counterfactual as Counterfactual
from rankgauge.clicks.swapping import Swapped as Swapped
from rankgauge.clicks.swapping import swap as swap
from rankgauge.engines.matrices.runs import Factors as Factors
from rankgauge.engines.matrices.runs import Scores as Scores
from rankgauge.evaluation.accumulator import Accumulator as _Accumulator
from rankgauge.evaluation.comparing.comparison import Comparison as Comparison
from rankgauge.evaluation.explanation import Explanation as Explanation
from rankgauge.evaluation.explanation import Explanations as Explanations
from rankgauge.evaluation.reconcile import Reconciliation as Reconciliation
from rankgauge.evaluation.result import Evaluation as Evaluation
from rankgauge.experiments.assigning import assign as assign
from rankgauge.experiments.interleaving import Interleaved as Interleaved
from rankgauge.experiments.interleaving import interleave as interleave
from rankgauge.experiments.outcome import ABTest as ABTest
from rankgauge.experiments.planning import SampleSize as SampleSize
from rankgauge.labels.agreement.result import Agreement as Agreement
from rankgauge.labels.behaviour.judge import Grades as Grades
from rankgauge.labels.model.result import Labels as Labels
from rankgauge.labels.pool.result import Pool as Pool
from rankgauge.live.result import SearchRun as SearchRun
from rankgauge.live.search import SearchError as SearchError
from rankgauge.monitor.monitor import Monitor as _Monitor
from rankgauge.monitor.status import Status as Status
from rankgauge.report.writing import write_report as write_report
from rankgauge.runs.diff import Diff as Diff
from rankgauge.runs.fuse import FusedRun as FusedRun
from rankgauge.runs.tuned import Tuned as Tuned

__version__: str

class Accumulator(_Accumulator):
    def __init__(
        self, metrics: str | Iterable[str] | None = None, *, convention: Literal['trec_eval',
        'trec_eval_10', 'pytrec_eval', 'ranx', 'sklearn', 'torchmetrics', 'lightgbm', 'xgboost',
        'catboost', 'spark', 'rectools', 'recommenders', 'recbole', 'elasticsearch', 'ir_measures',
        'scikit_learn'] | None = None,
        gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
        discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
        log_base: Literal['e'] | float = 2.0,
        ideal: Literal['judged', 'retrieved', 'slots', 'length', 'shared'] = 'judged',
        sparse: Literal['keep', 'shrink'] = 'keep',
        ties: Literal['expected', 'input', 'id', 'id_ascending', 'best', 'worst'] = 'expected',
        score_bits: Literal[32, 64] = 64, order: Literal['score', 'rank', 'random'] | None = None,
        max_rank: int | None = None, default_cutoff: int | None = None,
        score_floor: float | None = None, relevant_among: Literal['judged', 'retrieved'] = 'judged',
        min_grade: float | None = None, max_grade: float | None = None,
        precision_denominator: Literal['k', 'length'] = 'k',
        map_denominator: Literal['relevant', 'capped', 'found'] = 'relevant',
        map_ties: Literal['order', 'threshold'] = 'order',
        stop_chance: Literal['exponential', 'grade'] = 'exponential',
        bpref_negative: Literal['unjudged', 'irrelevant'] = 'unjudged',
        rbp_gain: Literal['binary', 'graded', 'scaled'] = 'binary', persistence: float = 0.8,
        diversity_alpha: float = 0.5, no_relevant: Literal['zero', 'skip', 'one', 0, 1] = 'zero',
        missing: Literal['zero', 'skip', 'skip_empty', 0] = 'zero',
        unjudged: Literal['skip', 'zero', 'irrelevant', 0] = 'skip',
        combine: Literal['max', 'mean', 'last'] | None = None, judged_only: bool = False,
        drop_self: bool = False, n_jobs: int = -1
    ) -> None: ...

class Monitor(_Monitor):
    def __init__(
        self, path: str | PathLike[str] | None = None, experiment: object = None, *,
        control: str | int | None = None, split: Mapping[Any, float] | None = None,
        metric: str = 'ndcg@10', primary: str = 'ndcg', grades: Mapping[Any, float] | None = None,
        gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
        discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
        cutoffs: Mapping[Any, int] | None = None, cutoff_by: str = 'device',
        average: Literal['request', 'user'] = 'request', alpha: float = 0.05,
        horizon: Literal['fixed', 'sequential'] | None = None, planned_users: int = 10000,
        max_requests: int | None = None, max_variants: int = 20, max_segments: int = 1000,
        business: str | Iterable[str] = (), lower_is_better: str | Iterable[str] = (),
        archived: bool = False, period: int | str | float | timedelta = '1h',
        window: int | str | float | timedelta = '24h', grace: int | str | float | timedelta = '1h',
        retention: int | str | float | timedelta = '7d',
        history: int | str | float | timedelta = '8w', buckets: int = 1000
    ) -> None: ...

def abtest(
    log: Any, control: str | int | None = None,
    horizon: Literal['fixed', 'sequential'] = 'fixed', split: Mapping[Any, float] | None = None,
    *, metric: str = 'ndcg@10', primary: str = 'ndcg',
    grades: Mapping[Any, float] | None = None,
    gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
    discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
    cutoffs: Mapping[Any, int] | None = None, cutoff_by: str = 'device',
    average: Literal['request', 'user'] = 'request', alpha: float = 0.05,
    planned_users: int = 10000, max_requests: int | None = None, max_variants: int = 20,
    max_segments: int = 1000, by: str | Iterable[str] = (), business: str | Iterable[str] = (),
    lower_is_better: str | Iterable[str] = (), since: Any = None, until: Any = None,
    before: Any = None, cap: str | Iterable[str] = (), cap_quantile: float = 0.99,
    replays: int = 0, seed: int = 0, detect: float | None = None,
    columns: Mapping[Any, str] | None = None, format: Literal['csv', 'tsv', 'trec', 'letor',
    'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None,
    engine: Literal['local', 'spark'] | None = None, master: str | None = None
) -> ABTest: ...

def agreement(
    labels: Any, runs: Any = None, *, raters: str | Iterable[str] = (),
    scale: Iterable[float] | str | None = None, merge: Literal['median', 'majority'] = 'median',
    combine: Literal['max', 'mean', 'last'] | None = None, metric: str = 'ndcg@10',
    top: int = 10, queries: Any = None, items: Any = None,
    columns: Mapping[Any, str] | None = None, format: Literal['csv', 'tsv', 'trec', 'letor',
    'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None,
    subtopics: bool = False, group_sizes: str | PathLike[str] | None = None,
    grades: Mapping[Any, float] | None = None
) -> Agreement: ...

def compare(
    truth: Any, runs: Mapping[str, Any] | Sequence[Any] | None = None,
    metrics: str | Iterable[str] | None = None,
    test: Literal['t', 'randomisation', 'bootstrap', 'wilcoxon', 'randomization'] = 't', *,
    draws: int = 10000, seed: int = 0, top: int = 5, all_pairs: bool = False,
    margin: float | Mapping[Any, float] | None = None, gate_segments: bool = False, convention:
    Literal['trec_eval', 'trec_eval_10', 'pytrec_eval', 'ranx', 'sklearn', 'torchmetrics',
    'lightgbm', 'xgboost', 'catboost', 'spark', 'rectools', 'recommenders', 'recbole',
    'elasticsearch', 'ir_measures', 'scikit_learn'] | None = None,
    gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
    discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
    log_base: Literal['e'] | float = 2.0,
    ideal: Literal['judged', 'retrieved', 'slots', 'length', 'shared'] = 'judged',
    sparse: Literal['keep', 'shrink'] = 'keep',
    ties: Literal['expected', 'input', 'id', 'id_ascending', 'best', 'worst'] = 'expected',
    score_bits: Literal[32, 64] = 64, order: Literal['score', 'rank', 'random'] | None = None,
    max_rank: int | None = None, default_cutoff: int | None = None,
    score_floor: float | None = None, relevant_among: Literal['judged', 'retrieved'] = 'judged',
    min_grade: float | None = None, max_grade: float | None = None,
    precision_denominator: Literal['k', 'length'] = 'k',
    map_denominator: Literal['relevant', 'capped', 'found'] = 'relevant',
    map_ties: Literal['order', 'threshold'] = 'order',
    stop_chance: Literal['exponential', 'grade'] = 'exponential',
    bpref_negative: Literal['unjudged', 'irrelevant'] = 'unjudged',
    rbp_gain: Literal['binary', 'graded', 'scaled'] = 'binary', persistence: float = 0.8,
    diversity_alpha: float = 0.5, no_relevant: Literal['zero', 'skip', 'one', 0, 1] = 'zero',
    missing: Literal['zero', 'skip', 'skip_empty', 0] = 'zero',
    unjudged: Literal['skip', 'zero', 'irrelevant', 0] = 'skip',
    combine: Literal['max', 'mean', 'last'] | None = None, judged_only: bool = False,
    drop_self: bool = False, queries: Any = None, by: str | Iterable[str] = (),
    weight: str | None = None, cutoffs: Mapping[Any, int] | None = None,
    segment_weights: Mapping[Any, float] | None = None, min_results: int = 0,
    min_judgments: int = 0, exclude: Any = None, train: Any = None, by_item: str | None = None,
    items: Any = None, cold_start: float | str | None = None, new_since: Any = None,
    vectors: Any = None, neighbours: int = 5, half_life: float | None = None, as_of: Any = None,
    affinity: Any = None, history: Any = None, attribute: str = 'category',
    blend: Mapping[Any, float] | None = None, sponsored: bool = False,
    columns: Mapping[Any, str] | None = None, format: Literal['csv', 'tsv', 'trec', 'letor',
    'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None,
    subtopics: bool = False, group_sizes: str | PathLike[str] | None = None,
    grades: Mapping[Any, float] | None = None, n_jobs: int = -1, model_truth: Any = None,
    engine: Literal['local', 'spark'] | None = None, master: str | None = None
) -> Comparison: ...

def dcg(
    truth: Any, ranking: Any, k: int | None = None, *, convention: Literal['trec_eval',
    'trec_eval_10', 'pytrec_eval', 'ranx', 'sklearn', 'torchmetrics', 'lightgbm', 'xgboost',
    'catboost', 'spark', 'rectools', 'recommenders', 'recbole', 'elasticsearch', 'ir_measures',
    'scikit_learn'] | None = None,
    gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
    discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
    log_base: Literal['e'] | float = 2.0,
    ideal: Literal['judged', 'retrieved', 'slots', 'length', 'shared'] = 'judged',
    sparse: Literal['keep', 'shrink'] = 'keep',
    ties: Literal['expected', 'input', 'id', 'id_ascending', 'best', 'worst'] = 'expected',
    score_bits: Literal[32, 64] = 64, order: Literal['score', 'rank', 'random'] | None = None,
    max_rank: int | None = None, default_cutoff: int | None = None,
    score_floor: float | None = None, relevant_among: Literal['judged', 'retrieved'] = 'judged',
    min_grade: float | None = None, max_grade: float | None = None,
    precision_denominator: Literal['k', 'length'] = 'k',
    map_denominator: Literal['relevant', 'capped', 'found'] = 'relevant',
    map_ties: Literal['order', 'threshold'] = 'order',
    stop_chance: Literal['exponential', 'grade'] = 'exponential',
    bpref_negative: Literal['unjudged', 'irrelevant'] = 'unjudged',
    rbp_gain: Literal['binary', 'graded', 'scaled'] = 'binary', persistence: float = 0.8,
    diversity_alpha: float = 0.5, no_relevant: Literal['zero', 'skip', 'one', 0, 1] = 'zero',
    missing: Literal['zero', 'skip', 'skip_empty', 0] = 'zero',
    unjudged: Literal['skip', 'zero', 'irrelevant', 0] = 'skip',
    combine: Literal['max', 'mean', 'last'] | None = None, judged_only: bool = False,
    drop_self: bool = False
) -> float: ...

def diff(
    run_a: Any, run_b: Any, *, persistence: float = 0.9, k: int = 10, top: int = 10,
    items: Any = None, depth: int | None = None, order: Literal['score', 'rank'] | None = None,
    queries: Any = None, exclude: Any = None, columns: Mapping[Any, str] | None = None, format:
    Literal['csv', 'tsv', 'trec', 'letor', 'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None,
    n_jobs: int = -1
) -> Diff: ...

def evaluate(
    truth: Any, run: Any = None, metrics: str | Iterable[str] | None = None, convention:
    Literal['trec_eval', 'trec_eval_10', 'pytrec_eval', 'ranx', 'sklearn', 'torchmetrics',
    'lightgbm', 'xgboost', 'catboost', 'spark', 'rectools', 'recommenders', 'recbole',
    'elasticsearch', 'ir_measures', 'scikit_learn'] | None = None, queries: Any = None,
    items: Any = None, by: str | Iterable[str] | None = None, n_jobs: int = -1, *,
    gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
    discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
    log_base: Literal['e'] | float = 2.0,
    ideal: Literal['judged', 'retrieved', 'slots', 'length', 'shared'] = 'judged',
    sparse: Literal['keep', 'shrink'] = 'keep',
    ties: Literal['expected', 'input', 'id', 'id_ascending', 'best', 'worst'] = 'expected',
    score_bits: Literal[32, 64] = 64, order: Literal['score', 'rank', 'random'] | None = None,
    max_rank: int | None = None, default_cutoff: int | None = None,
    score_floor: float | None = None, relevant_among: Literal['judged', 'retrieved'] = 'judged',
    min_grade: float | None = None, max_grade: float | None = None,
    precision_denominator: Literal['k', 'length'] = 'k',
    map_denominator: Literal['relevant', 'capped', 'found'] = 'relevant',
    map_ties: Literal['order', 'threshold'] = 'order',
    stop_chance: Literal['exponential', 'grade'] = 'exponential',
    bpref_negative: Literal['unjudged', 'irrelevant'] = 'unjudged',
    rbp_gain: Literal['binary', 'graded', 'scaled'] = 'binary', persistence: float = 0.8,
    diversity_alpha: float = 0.5, no_relevant: Literal['zero', 'skip', 'one', 0, 1] = 'zero',
    missing: Literal['zero', 'skip', 'skip_empty', 0] = 'zero',
    unjudged: Literal['skip', 'zero', 'irrelevant', 0] = 'skip',
    combine: Literal['max', 'mean', 'last'] | None = None, judged_only: bool = False,
    drop_self: bool = False, weight: str | None = None,
    cutoffs: Mapping[Any, int] | None = None,
    segment_weights: Mapping[Any, float] | None = None, min_results: int = 0,
    min_judgments: int = 0, exclude: Any = None, train: Any = None, by_item: str | None = None,
    cold_start: float | str | None = None, new_since: Any = None, vectors: Any = None,
    neighbours: int = 5, half_life: float | None = None, as_of: Any = None,
    affinity: Any = None, history: Any = None, attribute: str = 'category',
    blend: Mapping[Any, float] | None = None, sponsored: bool = False,
    columns: Mapping[Any, str] | None = None, format: Literal['csv', 'tsv', 'trec', 'letor',
    'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None,
    subtopics: bool = False, group_sizes: str | PathLike[str] | None = None,
    grades: Mapping[Any, float] | None = None, model_truth: Any = None, audit: bool = False,
    bands: Iterable[float] = (0.9, 0.7, 0.5), min_relevant: int | None = None,
    engine: Literal['local', 'spark'] | None = None, master: str | None = None
) -> Evaluation: ...

def evaluate_scores(
    y_true: Any, y_score: Any, metrics: str | Iterable[str] | None = None, group: Any = None,
    exclude: Any = None, qid: Any = None, *, convention: Literal['trec_eval', 'trec_eval_10',
    'pytrec_eval', 'ranx', 'sklearn', 'torchmetrics', 'lightgbm', 'xgboost', 'catboost',
    'spark', 'rectools', 'recommenders', 'recbole', 'elasticsearch', 'ir_measures',
    'scikit_learn'] | None = None,
    gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
    discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
    log_base: Literal['e'] | float = 2.0,
    ideal: Literal['judged', 'retrieved', 'slots', 'length', 'shared'] = 'judged',
    sparse: Literal['keep', 'shrink'] = 'keep',
    ties: Literal['expected', 'input', 'id', 'id_ascending', 'best', 'worst'] = 'expected',
    score_bits: Literal[32, 64] = 64, order: Literal['score', 'rank', 'random'] | None = None,
    max_rank: int | None = None, default_cutoff: int | None = None,
    score_floor: float | None = None, relevant_among: Literal['judged', 'retrieved'] = 'judged',
    min_grade: float | None = None, max_grade: float | None = None,
    precision_denominator: Literal['k', 'length'] = 'k',
    map_denominator: Literal['relevant', 'capped', 'found'] = 'relevant',
    map_ties: Literal['order', 'threshold'] = 'order',
    stop_chance: Literal['exponential', 'grade'] = 'exponential',
    bpref_negative: Literal['unjudged', 'irrelevant'] = 'unjudged',
    rbp_gain: Literal['binary', 'graded', 'scaled'] = 'binary', persistence: float = 0.8,
    diversity_alpha: float = 0.5, no_relevant: Literal['zero', 'skip', 'one', 0, 1] = 'zero',
    missing: Literal['zero', 'skip', 'skip_empty', 0] = 'zero',
    unjudged: Literal['skip', 'zero', 'irrelevant', 0] = 'skip',
    combine: Literal['max', 'mean', 'last'] | None = None, judged_only: bool = False,
    drop_self: bool = False, n_jobs: int = -1
) -> Evaluation: ...

def explain(
    truth: Any, ranking: Any, k: int | None = None, query: Any = None, *, convention:
    Literal['trec_eval', 'trec_eval_10', 'pytrec_eval', 'ranx', 'sklearn', 'torchmetrics',
    'lightgbm', 'xgboost', 'catboost', 'spark', 'rectools', 'recommenders', 'recbole',
    'elasticsearch', 'ir_measures', 'scikit_learn'] | None = None,
    gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
    discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
    log_base: Literal['e'] | float = 2.0,
    ideal: Literal['judged', 'retrieved', 'slots', 'length', 'shared'] = 'judged',
    sparse: Literal['keep', 'shrink'] = 'keep',
    ties: Literal['expected', 'input', 'id', 'id_ascending', 'best', 'worst'] = 'expected',
    score_bits: Literal[32, 64] = 64, order: Literal['score', 'rank', 'random'] | None = None,
    max_rank: int | None = None, default_cutoff: int | None = None,
    score_floor: float | None = None, relevant_among: Literal['judged', 'retrieved'] = 'judged',
    min_grade: float | None = None, max_grade: float | None = None,
    precision_denominator: Literal['k', 'length'] = 'k',
    map_denominator: Literal['relevant', 'capped', 'found'] = 'relevant',
    map_ties: Literal['order', 'threshold'] = 'order',
    stop_chance: Literal['exponential', 'grade'] = 'exponential',
    bpref_negative: Literal['unjudged', 'irrelevant'] = 'unjudged',
    rbp_gain: Literal['binary', 'graded', 'scaled'] = 'binary', persistence: float = 0.8,
    diversity_alpha: float = 0.5, no_relevant: Literal['zero', 'skip', 'one', 0, 1] = 'zero',
    missing: Literal['zero', 'skip', 'skip_empty', 0] = 'zero',
    unjudged: Literal['skip', 'zero', 'irrelevant', 0] = 'skip',
    combine: Literal['max', 'mean', 'last'] | None = None, judged_only: bool = False,
    drop_self: bool = False, queries: Any = None, by: str | Iterable[str] = (),
    weight: str | None = None, cutoffs: Mapping[Any, int] | None = None,
    segment_weights: Mapping[Any, float] | None = None, min_results: int = 0,
    min_judgments: int = 0, exclude: Any = None, train: Any = None, by_item: str | None = None,
    items: Any = None, cold_start: float | str | None = None, new_since: Any = None,
    vectors: Any = None, neighbours: int = 5, half_life: float | None = None, as_of: Any = None,
    affinity: Any = None, history: Any = None, attribute: str = 'category',
    blend: Mapping[Any, float] | None = None, sponsored: bool = False,
    columns: Mapping[Any, str] | None = None, format: Literal['csv', 'tsv', 'trec', 'letor',
    'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None,
    subtopics: bool = False, group_sizes: str | PathLike[str] | None = None,
    grades: Mapping[Any, float] | None = None, n_jobs: int = -1
) -> Explanation | Any: ...

def fuse(
    runs: Mapping[str, Any] | Sequence[Any], method: Literal['rrf', 'sum'] = 'rrf', *,
    weights: Mapping[Any, float] | Iterable[float] | None = None, rrf_k: float = 60.0,
    depth: int | None = None, order: Literal['score', 'rank'] | None = None,
    queries: Any = None, exclude: Any = None, columns: Mapping[Any, str] | None = None, format:
    Literal['csv', 'tsv', 'trec', 'letor', 'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None,
    n_jobs: int = -1
) -> FusedRun: ...

def ips_dcg(
    log: Any, run: Any, *, k: int = 10, clip: float = 100.0,
    discount: Literal['examination', 'log'] = 'examination',
    order: Literal['score', 'rank'] | None = None,
    propensity: Iterable[float] | PositionBias | None = None,
    model: Literal['pbm', 'swaps', 'random', 'sdbn'] | None = None, depth: int | None = None,
    per: Literal['query', 'user', 'item'] | None = None, max_requests: int | None = None,
    columns: Mapping[Any, str] | None = None, format: Literal['csv', 'tsv', 'trec', 'letor',
    'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None
) -> Counterfactual: ...

def judge(
    log: Any, grades: Mapping[Any, float] | None = None, *, labels: Any = None,
    dwell: Mapping[Any, float] | None = None,
    per: Literal['query', 'user', 'request'] | None = None, min_impressions: int = 1,
    max_requests: int | None = None, smoothing: Literal['learnt'] | float | None = None,
    debias: bool = True, propensity: Iterable[float] | PositionBias | None = None,
    half_life: float | None = None, since: Any = None, until: Any = None,
    label_weight: float | None = None, combine: Literal['max', 'mean', 'last'] | None = None,
    rescale: bool = True, columns: Mapping[Any, str] | None = None, format: Literal['csv',
    'tsv', 'trec', 'letor', 'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None
) -> Grades: ...

def label(
    pairs: Any, *, model: Any = None, endpoint: Any = None, key_env: str | None = None,
    queries: Any = None, items: Any = None, k: int | None = None,
    rubric: str | PathLike[str] | None = None,
    scale: Iterable[float] | str = (0.0, 1.0, 2.0, 3.0),
    cache: str | PathLike[str] | None = None, ask_again: bool = False, dry_run: bool = False,
    max_chars: int = 8000, parameters: Mapping[Any, Any] | str | None = None,
    concurrency: int = 10, rate: float | None = None, timeout: float = 120.0, retries: int = 3,
    columns: Mapping[Any, str] | None = None, format: Literal['csv', 'tsv', 'trec', 'letor',
    'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None,
    subtopics: bool = False, group_sizes: str | PathLike[str] | None = None
) -> Labels: ...

def lightgbm_metric(
    metric: str = 'ndcg@10', *, convention: Literal['trec_eval', 'trec_eval_10', 'pytrec_eval',
    'ranx', 'sklearn', 'torchmetrics', 'lightgbm', 'xgboost', 'catboost', 'spark', 'rectools',
    'recommenders', 'recbole', 'elasticsearch', 'ir_measures', 'scikit_learn'] | None = None,
    gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
    discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
    log_base: Literal['e'] | float = 2.0,
    ideal: Literal['judged', 'retrieved', 'slots', 'length', 'shared'] = 'judged',
    sparse: Literal['keep', 'shrink'] = 'keep',
    ties: Literal['expected', 'input', 'id', 'id_ascending', 'best', 'worst'] = 'expected',
    score_bits: Literal[32, 64] = 64, order: Literal['score', 'rank', 'random'] | None = None,
    max_rank: int | None = None, default_cutoff: int | None = None,
    score_floor: float | None = None, relevant_among: Literal['judged', 'retrieved'] = 'judged',
    min_grade: float | None = None, max_grade: float | None = None,
    precision_denominator: Literal['k', 'length'] = 'k',
    map_denominator: Literal['relevant', 'capped', 'found'] = 'relevant',
    map_ties: Literal['order', 'threshold'] = 'order',
    stop_chance: Literal['exponential', 'grade'] = 'exponential',
    bpref_negative: Literal['unjudged', 'irrelevant'] = 'unjudged',
    rbp_gain: Literal['binary', 'graded', 'scaled'] = 'binary', persistence: float = 0.8,
    diversity_alpha: float = 0.5, no_relevant: Literal['zero', 'skip', 'one', 0, 1] = 'zero',
    missing: Literal['zero', 'skip', 'skip_empty', 0] = 'zero',
    unjudged: Literal['skip', 'zero', 'irrelevant', 0] = 'skip',
    combine: Literal['max', 'mean', 'last'] | None = None, judged_only: bool = False,
    drop_self: bool = False, n_jobs: int = -1
) -> Any: ...

def ndcg(
    truth: Any, ranking: Any, k: int | None = None, *, convention: Literal['trec_eval',
    'trec_eval_10', 'pytrec_eval', 'ranx', 'sklearn', 'torchmetrics', 'lightgbm', 'xgboost',
    'catboost', 'spark', 'rectools', 'recommenders', 'recbole', 'elasticsearch', 'ir_measures',
    'scikit_learn'] | None = None,
    gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
    discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
    log_base: Literal['e'] | float = 2.0,
    ideal: Literal['judged', 'retrieved', 'slots', 'length', 'shared'] = 'judged',
    sparse: Literal['keep', 'shrink'] = 'keep',
    ties: Literal['expected', 'input', 'id', 'id_ascending', 'best', 'worst'] = 'expected',
    score_bits: Literal[32, 64] = 64, order: Literal['score', 'rank', 'random'] | None = None,
    max_rank: int | None = None, default_cutoff: int | None = None,
    score_floor: float | None = None, relevant_among: Literal['judged', 'retrieved'] = 'judged',
    min_grade: float | None = None, max_grade: float | None = None,
    precision_denominator: Literal['k', 'length'] = 'k',
    map_denominator: Literal['relevant', 'capped', 'found'] = 'relevant',
    map_ties: Literal['order', 'threshold'] = 'order',
    stop_chance: Literal['exponential', 'grade'] = 'exponential',
    bpref_negative: Literal['unjudged', 'irrelevant'] = 'unjudged',
    rbp_gain: Literal['binary', 'graded', 'scaled'] = 'binary', persistence: float = 0.8,
    diversity_alpha: float = 0.5, no_relevant: Literal['zero', 'skip', 'one', 0, 1] = 'zero',
    missing: Literal['zero', 'skip', 'skip_empty', 0] = 'zero',
    unjudged: Literal['skip', 'zero', 'irrelevant', 0] = 'skip',
    combine: Literal['max', 'mean', 'last'] | None = None, judged_only: bool = False,
    drop_self: bool = False
) -> float: ...

def pool(
    truth: Any, runs: Any, k: int = 10, budget: int | None = None, *, sample: int | None = None,
    trials: int = 300, seed: int = 0, queries: Any = None, items: Any = None,
    scale: Iterable[float] | str | None = None, exclude: Any = None,
    order: Literal['score', 'rank'] | None = None,
    combine: Literal['max', 'mean', 'last'] | None = None,
    columns: Mapping[Any, str] | None = None, format: Literal['csv', 'tsv', 'trec', 'letor',
    'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None,
    subtopics: bool = False, group_sizes: str | PathLike[str] | None = None,
    grades: Mapping[Any, float] | None = None
) -> Pool: ...

def position_bias(
    log: Any, *, model: Literal['pbm', 'swaps', 'random', 'sdbn'] | None = None,
    depth: int | None = None, per: Literal['query', 'user', 'item'] | None = None,
    max_requests: int | None = None, columns: Mapping[Any, str] | None = None, format:
    Literal['csv', 'tsv', 'trec', 'letor', 'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None
) -> PositionBias: ...

def reconcile(
    truth: Any, run: Any, metrics: Any = None, value: float | str | None = None, *,
    gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
    discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
    log_base: Literal['e'] | float = 2.0,
    ideal: Literal['judged', 'retrieved', 'slots', 'length', 'shared'] = 'judged',
    sparse: Literal['keep', 'shrink'] = 'keep',
    ties: Literal['expected', 'input', 'id', 'id_ascending', 'best', 'worst'] = 'expected',
    score_bits: Literal[32, 64] = 64, order: Literal['score', 'rank', 'random'] | None = None,
    max_rank: int | None = None, default_cutoff: int | None = None,
    score_floor: float | None = None, relevant_among: Literal['judged', 'retrieved'] = 'judged',
    min_grade: float | None = None, max_grade: float | None = None,
    precision_denominator: Literal['k', 'length'] = 'k',
    map_denominator: Literal['relevant', 'capped', 'found'] = 'relevant',
    map_ties: Literal['order', 'threshold'] = 'order',
    stop_chance: Literal['exponential', 'grade'] = 'exponential',
    bpref_negative: Literal['unjudged', 'irrelevant'] = 'unjudged',
    rbp_gain: Literal['binary', 'graded', 'scaled'] = 'binary', persistence: float = 0.8,
    diversity_alpha: float = 0.5, no_relevant: Literal['zero', 'skip', 'one', 0, 1] = 'zero',
    missing: Literal['zero', 'skip', 'skip_empty', 0] = 'zero',
    unjudged: Literal['skip', 'zero', 'irrelevant', 0] = 'skip',
    combine: Literal['max', 'mean', 'last'] | None = None, judged_only: bool = False,
    drop_self: bool = False, queries: Any = None, by: str | Iterable[str] = (),
    weight: str | None = None, cutoffs: Mapping[Any, int] | None = None,
    segment_weights: Mapping[Any, float] | None = None, min_results: int = 0,
    min_judgments: int = 0, exclude: Any = None, train: Any = None, by_item: str | None = None,
    items: Any = None, cold_start: float | str | None = None, new_since: Any = None,
    vectors: Any = None, neighbours: int = 5, half_life: float | None = None, as_of: Any = None,
    affinity: Any = None, history: Any = None, attribute: str = 'category',
    blend: Mapping[Any, float] | None = None, sponsored: bool = False,
    columns: Mapping[Any, str] | None = None, format: Literal['csv', 'tsv', 'trec', 'letor',
    'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None,
    subtopics: bool = False, group_sizes: str | PathLike[str] | None = None,
    grades: Mapping[Any, float] | None = None, n_jobs: int = -1
) -> Reconciliation: ...

def sample_size(
    effect: float, deviation: Any, *, power: float = 0.8, variants: int = 2,
    users_per_day: float | None = None, interleaved: bool = False,
    split: Mapping[Any, float] | None = None, control: str | int | None = None,
    alpha: float = 0.05, horizon: Literal['fixed', 'sequential'] | None = None,
    metric: str = 'ndcg@10', primary: str = 'ndcg', grades: Mapping[Any, float] | None = None,
    average: Literal['request', 'user'] = 'request', max_requests: int | None = None,
    cap: str | Iterable[str] = (), before: Any = None, since: Any = None, until: Any = None,
    columns: Mapping[Any, str] | None = None, format: Literal['csv', 'tsv', 'trec', 'letor',
    'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None
) -> SampleSize: ...

def search(
    engine: Any, queries: Any, k: int | None = None, *, concurrency: int = 10,
    rate: float | None = None, timeout: float = 30.0, retries: int = 2,
    page_size: int | None = None, resume: str | PathLike[str] | None = None,
    columns: Mapping[Any, str] | None = None, format: Literal['csv', 'tsv', 'trec', 'letor',
    'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None
) -> SearchRun: ...

def sklearn_scorer(
    metric: str = 'ndcg@10', qid: str = 'qid', *, convention: Literal['trec_eval',
    'trec_eval_10', 'pytrec_eval', 'ranx', 'sklearn', 'torchmetrics', 'lightgbm', 'xgboost',
    'catboost', 'spark', 'rectools', 'recommenders', 'recbole', 'elasticsearch', 'ir_measures',
    'scikit_learn'] | None = None,
    gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
    discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
    log_base: Literal['e'] | float = 2.0,
    ideal: Literal['judged', 'retrieved', 'slots', 'length', 'shared'] = 'judged',
    sparse: Literal['keep', 'shrink'] = 'keep',
    ties: Literal['expected', 'input', 'id', 'id_ascending', 'best', 'worst'] = 'expected',
    score_bits: Literal[32, 64] = 64, order: Literal['score', 'rank', 'random'] | None = None,
    max_rank: int | None = None, default_cutoff: int | None = None,
    score_floor: float | None = None, relevant_among: Literal['judged', 'retrieved'] = 'judged',
    min_grade: float | None = None, max_grade: float | None = None,
    precision_denominator: Literal['k', 'length'] = 'k',
    map_denominator: Literal['relevant', 'capped', 'found'] = 'relevant',
    map_ties: Literal['order', 'threshold'] = 'order',
    stop_chance: Literal['exponential', 'grade'] = 'exponential',
    bpref_negative: Literal['unjudged', 'irrelevant'] = 'unjudged',
    rbp_gain: Literal['binary', 'graded', 'scaled'] = 'binary', persistence: float = 0.8,
    diversity_alpha: float = 0.5, no_relevant: Literal['zero', 'skip', 'one', 0, 1] = 'zero',
    missing: Literal['zero', 'skip', 'skip_empty', 0] = 'zero',
    unjudged: Literal['skip', 'zero', 'irrelevant', 0] = 'skip',
    combine: Literal['max', 'mean', 'last'] | None = None, judged_only: bool = False,
    drop_self: bool = False, n_jobs: int = -1
) -> Any: ...

def tune(
    truth: Any, runs: Any, metric: str = 'ndcg@10', *,
    method: Literal['rrf', 'sum'] | None = None, rrf_k: float = 60.0, depth: int | None = None,
    trials: int = 300, folds: int = 10, seed: int = 0, queries: Any = None,
    weight: str | None = None, exclude: Any = None, convention: Literal['trec_eval',
    'trec_eval_10', 'pytrec_eval', 'ranx', 'sklearn', 'torchmetrics', 'lightgbm', 'xgboost',
    'catboost', 'spark', 'rectools', 'recommenders', 'recbole', 'elasticsearch', 'ir_measures',
    'scikit_learn'] | None = None,
    gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
    discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
    log_base: Literal['e'] | float = 2.0,
    ideal: Literal['judged', 'retrieved', 'slots', 'length', 'shared'] = 'judged',
    sparse: Literal['keep', 'shrink'] = 'keep',
    ties: Literal['expected', 'input', 'id', 'id_ascending', 'best', 'worst'] = 'expected',
    score_bits: Literal[32, 64] = 64, order: Literal['score', 'rank', 'random'] | None = None,
    max_rank: int | None = None, default_cutoff: int | None = None,
    score_floor: float | None = None, relevant_among: Literal['judged', 'retrieved'] = 'judged',
    min_grade: float | None = None, max_grade: float | None = None,
    precision_denominator: Literal['k', 'length'] = 'k',
    map_denominator: Literal['relevant', 'capped', 'found'] = 'relevant',
    map_ties: Literal['order', 'threshold'] = 'order',
    stop_chance: Literal['exponential', 'grade'] = 'exponential',
    bpref_negative: Literal['unjudged', 'irrelevant'] = 'unjudged',
    rbp_gain: Literal['binary', 'graded', 'scaled'] = 'binary', persistence: float = 0.8,
    diversity_alpha: float = 0.5, no_relevant: Literal['zero', 'skip', 'one', 0, 1] = 'zero',
    missing: Literal['zero', 'skip', 'skip_empty', 0] = 'zero',
    unjudged: Literal['skip', 'zero', 'irrelevant', 0] = 'skip',
    combine: Literal['max', 'mean', 'last'] | None = None, judged_only: bool = False,
    drop_self: bool = False, columns: Mapping[Any, str] | None = None, format: Literal['csv',
    'tsv', 'trec', 'letor', 'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
    encoding: str | Mapping[Any, str] | None = None, sheet: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    dates: Literal['day-first', 'month-first', 'serial', 'epoch'] | None = None,
    subtopics: bool = False, group_sizes: str | PathLike[str] | None = None,
    grades: Mapping[Any, float] | None = None, n_jobs: int = -1
) -> Tuned: ...

def xgboost_metric(
    metric: str = 'ndcg@10', *, convention: Literal['trec_eval', 'trec_eval_10', 'pytrec_eval',
    'ranx', 'sklearn', 'torchmetrics', 'lightgbm', 'xgboost', 'catboost', 'spark', 'rectools',
    'recommenders', 'recbole', 'elasticsearch', 'ir_measures', 'scikit_learn'] | None = None,
    gain: Literal['linear', 'exponential', 'binary'] | Mapping[Any, float] = 'linear',
    discount: Literal['log', 'jarvelin', 'reciprocal'] | Iterable[float] = 'log',
    log_base: Literal['e'] | float = 2.0,
    ideal: Literal['judged', 'retrieved', 'slots', 'length', 'shared'] = 'judged',
    sparse: Literal['keep', 'shrink'] = 'keep',
    ties: Literal['expected', 'input', 'id', 'id_ascending', 'best', 'worst'] = 'expected',
    score_bits: Literal[32, 64] = 64, order: Literal['score', 'rank', 'random'] | None = None,
    max_rank: int | None = None, default_cutoff: int | None = None,
    score_floor: float | None = None, relevant_among: Literal['judged', 'retrieved'] = 'judged',
    min_grade: float | None = None, max_grade: float | None = None,
    precision_denominator: Literal['k', 'length'] = 'k',
    map_denominator: Literal['relevant', 'capped', 'found'] = 'relevant',
    map_ties: Literal['order', 'threshold'] = 'order',
    stop_chance: Literal['exponential', 'grade'] = 'exponential',
    bpref_negative: Literal['unjudged', 'irrelevant'] = 'unjudged',
    rbp_gain: Literal['binary', 'graded', 'scaled'] = 'binary', persistence: float = 0.8,
    diversity_alpha: float = 0.5, no_relevant: Literal['zero', 'skip', 'one', 0, 1] = 'zero',
    missing: Literal['zero', 'skip', 'skip_empty', 0] = 'zero',
    unjudged: Literal['skip', 'zero', 'irrelevant', 0] = 'skip',
    combine: Literal['max', 'mean', 'last'] | None = None, judged_only: bool = False,
    drop_self: bool = False, n_jobs: int = -1
) -> Any: ...
