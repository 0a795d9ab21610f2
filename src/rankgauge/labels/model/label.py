"""``rg.label``: grades from a language model, or from a Python function."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import polars as pl

from rankgauge.base.calling import Failure, NotTried, each
from rankgauge.base.display import brief, counted
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding
from rankgauge.base.signatures import takes
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.no_results import STANDS_IN
from rankgauge.inputs.tables.schemas import PAIR
from rankgauge.inputs.texts import TEXTS
from rankgauge.labels.model.cache import Cache, open_cache
from rankgauge.labels.model.chat import Chat
from rankgauge.labels.model.function import Function
from rankgauge.labels.model.options import Asking, Labelling
from rankgauge.labels.model.pairs import read_pairs
from rankgauge.labels.model.prompt import Answer
from rankgauge.labels.model.result import Labels

Texts = tuple[str, str]
HOPELESS = 100  # questions without one grade, after which no more is spent


@takes(Labelling, Asking, Reading)
@fork_safe
def label(pairs: Any, **options: Any) -> Labels:
    """Have a model grade pairs of a query and an item.

    Nothing leaves the machine unless ``endpoint`` names a server. A pair whose answer is unusable
    stays unjudged. With ``cache``, an interrupted job resumes and nothing is asked twice.

    Args:
        pairs: The result of ``pool``, or any table of query and item, which may hold
            ``query_text`` and ``item_text``. A truth's grades are ignored. With ``k``, a run.

    Returns:
        ``Labels``, a truth whose ``source`` names the model. ``unjudged`` lists the other pairs.

    Raises:
        InputError: An input or option cannot be used, or the server answers no request.

    >>> def overlap(query, item):
    ...     return 3 if query in item else 0
    >>> texts = {"queries": {"q": "tea"}, "items": {"a": "green tea", "b": "mug"}}
    >>> label({"q": ["a", "b"]}, model="overlap", endpoint=overlap, **texts).table.rows()
    [('q', 'a', 3.0, 'model:overlap'), ('q', 'b', 0.0, 'model:overlap')]
    """
    refuse_unknown(options, Labelling, Asking, Reading)
    settings = _named(Labelling.pick(options))
    asking = Asking.pick(options)
    named = isinstance(options.get("model"), str)
    grader = Function(settings, named) if callable(settings.endpoint) else Chat(settings, asking)
    workers = asking.concurrency if isinstance(grader, Chat) or options.get("concurrency") else 1
    notes: list[Finding] = []
    table, origin = read_pairs(pairs, settings, Reading.pick(options), notes)
    asked = table.filter(~STANDS_IN).select(TEXTS.values())
    questions: list[Texts] = asked.unique(maintain_order=True).rows()

    with open_cache(settings.cache, grader.identity(), create=not settings.dry_run) as cache:
        answers: dict[Texts, Answer | Failure] = {
            texts: known
            for texts in questions
            if (known := cache.get(texts)) and not (settings.ask_again and known.problem)
        }
        cached, waiting = len(answers), [texts for texts in questions if texts not in answers]
        if waiting and not settings.dry_run:
            _ask(grader, waiting, workers, cache, answers)
    failures = [answer for answer in answers.values() if isinstance(answer, Failure)]
    if failures and len(failures) == len(questions):
        raise InputError(f"{settings.model} answered no request: {failures[0]}.")

    graded = _graded(table.clear() if settings.dry_run else table, answers)
    source = pl.lit(f"model:{settings.model}")
    truth = graded.drop_nulls("grade").select(*PAIR, "grade", source=source)
    unjudged = graded.filter(pl.col("grade").is_null())
    tokens, example = grader.forecast(waiting) if settings.dry_run else (grader.usage, [])
    if not settings.dry_run:
        notes += [*_findings(truth, unjudged, settings), *grader.findings()]
    method = {"model": settings.model, **grader.method, "scale": settings.scale, **origin}
    return Labels(
        truth,
        unjudged.select(*PAIR, "reason"),
        len(table),
        len(waiting) - sum(isinstance(failure, NotTried) for failure in failures),
        cached,
        len(failures),
        dict(tokens),
        example,
        method | {"k": settings.k, "cache": settings.cache, "dry_run": settings.dry_run},
        notes,
    )


def _named(settings: Labelling) -> Labelling:
    """The settings, once they name a model and where to find it."""
    if callable(model := settings.model) and settings.endpoint is None:
        name = getattr(model, "__name__", type(model).__name__)
        settings = settings.but(model=name.strip("<>"), endpoint=model)
    if not isinstance(settings.model, str) or not settings.model.strip():
        raise InputError("Give the model's name with --model (model= in Python).")
    endpoint = settings.endpoint
    usable = callable(endpoint) or (isinstance(endpoint, str) and endpoint)
    if not usable and (endpoint or not settings.dry_run):
        raise InputError(
            "Say where the model is, as in --endpoint http://localhost:8080/v1. The texts are "
            "sent there. In Python, endpoint may be a function."
        )
    return settings


def _ask(
    grader: Chat | Function,
    waiting: Sequence[Texts],
    workers: int,
    cache: Cache,
    answers: dict[Texts, Answer | Failure],
) -> None:
    """Adds to ``answers``. The first question goes alone, so that a wrong key costs one request."""
    graded, asked = any(isinstance(a, Answer) and not a.problem for a in answers.values()), 0

    def outcomes() -> Generator[tuple[Texts, Answer | Failure], None, None]:
        for batch in (waiting[:1], waiting[1:]):
            yield from each(lambda texts: grader.ask(*texts), batch, workers, "Labelling")

    with grader.connected(cache), closing(outcomes()) as arriving:
        for texts, outcome in arriving:
            answers[texts] = outcome
            if isinstance(outcome, Answer):
                cache.put(texts, outcome)
                graded, asked = graded or not outcome.problem, asked + 1
                if asked == HOPELESS and not graded:
                    raise InputError(
                        f"None of {asked} answers was usable (the last: {outcome.problem}). "
                        "Check the model, the rubric and the scale."
                    )
            elif not asked and isinstance(grader, Chat):
                grader.refuse_lasting(outcome)


def _graded(table: pl.DataFrame, answers: Mapping[Texts, Answer | Failure]) -> pl.DataFrame:
    rows = [
        (None, str(answer), True) if isinstance(answer, Failure) else (*answer, False)
        for texts in table.select(TEXTS.values()).iter_rows()
        for answer in [Answer(0.0) if None in texts else answers[texts]]  # no results, no question
    ]
    schema = pl.Schema({"grade": pl.Float64(), "reason": pl.String(), "failed": pl.Boolean()})
    return table.hstack(pl.DataFrame(rows, schema, orient="row"))


def _findings(
    truth: pl.DataFrame, unjudged: pl.DataFrame, settings: Labelling
) -> Iterator[Finding]:
    if failed := int(unjudged["failed"].sum()):
        message = f"{counted(failed, 'pair')} left unjudged, for want of an answer."
        yield Finding("failed_requests", f"{message} Run again to ask for those.")
    if unusable := len(unjudged) - failed:
        message = f"{counted(unusable, 'pair')} left unjudged, as the answer was unusable."
        way_out = "With --ask-again, a cached one is asked again."
        yield Finding("unusable_answers", f"{message} {way_out}")
    if len(truth) >= 10 and truth["grade"].n_unique() == 1:
        message = f"Every grade is {brief(truth['grade'][0])}. Check the model and the rubric."
        yield Finding("one_grade", message)
    message = (
        f"These grades are model-labelled, by {settings.model}. Check them against people's with "
        "agreement, and correct a mean for the model's bias with model_truth."
    )
    yield Finding("model_labelled", message)
