"""Sends every query to an engine, and makes a run of the answers."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from rankgauge import __version__
from rankgauge.base.calling import Failure, NotTried, each
from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding
from rankgauge.base.signatures import takes
from rankgauge.inputs.options import NOT_FOR_LOGS, Reading
from rankgauge.inputs.tables.table import Table
from rankgauge.live.answers import Answer, Unfinished
from rankgauge.live.function import Function
from rankgauge.live.options import Searching
from rankgauge.live.queries import Values, ids_as_text, open_queries, read_values
from rankgauge.live.result import SearchRun, tables_of
from rankgauge.live.runs import USUAL_DEPTH
from rankgauge.live.server import Server
from rankgauge.live.template import Template

ASKED_AGAIN = 3  # kept answers that must still hold, for the others to be used


class SearchError(InputError):
    """Some query got no whole answer, so there is no run.

    ``failures`` has the reason for each such query, and ``finished`` the items of each other one.
    ``resume`` is the file that holds those, to give as that option.
    """

    failures: dict[Any, str]
    finished: dict[Any, list[str]]
    resume: str | None


@takes(Searching, Reading, skip=NOT_FOR_LOGS)
@fork_safe
def search(engine: Any, queries: Any, k: int | None = None, **options: Any) -> SearchRun:
    """Send each query to a live engine, and keep its results in the engine's order.

    Args:
        engine: A TOML file with the ``url`` and ``request``, or a dict of the same keys. Or a
            function of a query's text, and optionally k, that returns ids or (id, score) pairs.
            A function is called for one query at a time unless ``concurrency`` says otherwise.
        queries: A table of query and text, a dict from id to text, or a list of texts. Any other
            column fills the placeholder of its name.

    Returns:
        A ``SearchRun``, which goes wherever a run does. ``table`` has its rows, and ``latency_ms``
        the percentiles of a query's time.

    Raises:
        SearchError: A query failed, timed out or got a partial answer. It holds the others.
        InputError: An input or option cannot be used. The message says where, why and what to do.

    >>> search(lambda text: text.split(), {"q1": "red shoes"}).table["item"].to_list()
    ['red', 'shoes']
    """
    refuse_unknown(options, Searching, Reading)
    given = {name: value for name, value in (options | {"k": k}).items() if value is not None}
    table = open_queries(queries, Reading.pick(options))
    job = Search(engine, given)
    values, kept = job.values(table), Unfinished(job.settings.resume)
    run = job.run(values, job.settings.k or USUAL_DEPTH, kept)
    kept.discard()
    return run


class Search:
    """An engine that has been checked, and not yet asked anything."""

    def __init__(self, engine: Any, options: Mapping[str, Any], name: str = "engine") -> None:
        self.notes: list[Finding] = []
        self.engine: Server | Function
        self._parameters: Mapping[str, Any] = {}
        self.swept = isinstance(engine, Template) and engine.swept
        if callable(engine):
            if for_servers := sorted(options.keys() & {"timeout", "retries", "page_size"}):
                raise InputError(f"{for_servers[0]} is for a server. Leave it to the function.")
            self.settings = Searching.pick({"concurrency": 1, **options})
            self.engine = Function(engine, self.settings)
            return
        template = Template.read(engine, name)
        self.settings = Searching.pick({**template.keys, **options})
        self._parameters = template.parameters
        try:
            self.engine = Server(template, self.settings)
        except InputError as error:
            raise InputError(f"{template.name}: {error}") from None
        if swept := [n for n, v in self._parameters.items() if isinstance(v, list) and v[1:]]:
            message = f"used the first value of {', '.join(swept)}; pool and tune try them all."
            self.notes.append(Finding("first_setting", f"{template.name}: {message}"))

    def values(self, queries: Table) -> dict[Any, Values]:
        found = read_values(queries, self.engine.needs, self._parameters)
        self.notes += ids_as_text(queries, self.engine.needs, found)
        return found

    def run(self, queries: Mapping[Any, Values], k: int, kept: Unfinished) -> SearchRun:
        """Answers gather in ``kept``, which the caller discards once it has all its runs."""
        name = self.engine.name
        asked = hashlib.sha256(json.dumps([self.engine.identity, k]).encode()).digest()
        digests = {
            query: hashlib.sha256(asked + json.dumps([query, values]).encode()).hexdigest()
            for query, values in queries.items()
        }
        kept.add({})  # A path that cannot be written is refused before any work.
        failures: dict[Any, Failure] = {}

        def ask(query: Any) -> Answer:
            return self.engine.ask(queries[query], k)

        def answered(some: list[Any]) -> Iterator[tuple[Any, Answer]]:
            outcomes = each(ask, some, self.settings.concurrency, f"Searching {name[-30:]}")
            with closing(outcomes):
                for query, outcome in outcomes:
                    if isinstance(outcome, Failure):
                        failures[query] = outcome
                    else:
                        yield query, outcome

        with self.engine.connected():
            # Only the engine can tell whether its index or code has changed since.
            old = {q: kept.earlier[key].items for q, key in digests.items() if key in kept.earlier}
            again = [*answered(sorted(old, key=lambda query: not old[query])[:ASKED_AGAIN])]
            if stale := any(answer.items != old[query] for query, answer in again):
                kept.discard()
                old = {}
            for query, answer in answered([query for query in queries if query not in old]):
                kept.add({digests[query]: answer})
        answers = {q: kept.answers[key] for q, key in digests.items() if q not in failures}
        if failures:
            ordered = {query: failures[query] for query in queries if query in failures}
            cause = next(iter(ordered.values())).__cause__  # a function's own error
            raise _unfinished(name, ordered, answers, kept) from cause
        if isinstance(self.engine, Server):
            self.engine.refuse_unmatched([hit for each in answers.values() for hit in each.hits])
        table, per_query, unordered = tables_of(answers)
        if len(queries) > 1 and not len(table) and not self.swept:
            kept.discard()
            raise InputError(
                f"{name} found nothing for any query. Check the request's field names, the path "
                "to the hits, and the index."
            )
        notes = [*self._remarks(answers, k, unordered, len(old), kept.oldest)]
        if stale:
            notes += [("asked_anew", "its answers changed since the last try, so none was kept.")]
        findings = self.notes + [Finding(code, f"{name}: {message}") for code, message in notes]
        method = self.engine.method() | {"k": k, "concurrency": self.settings.concurrency}
        return SearchRun(table, per_query, method | {"version": __version__}, findings)

    def _remarks(
        self, answers: Mapping[Any, Answer], k: int, unordered: list[Any], reused: int, since: float
    ) -> Iterator[tuple[str, str]]:
        def some(queries: list[Any]) -> str:
            return f"{counted(len(queries), 'query')}, such as {queries[0]!r}"

        lists = {query: tuple(answer.items) for query, answer in answers.items()}
        if empty := [query for query, items in lists.items() if not items]:
            yield "no_results", f"the engine answered with no results for {some(empty)}."
        if len(lists) > 4 and not empty and len({*lists.values()}) == 1:
            yield "same_results", "every query got the same results. Check the request."
        longest, count = max(Counter(map(len, lists.values())).items())
        # Most lists end at one length, though the engine holds more items than that.
        mostly = count > max(2, len(lists) / 2)
        usual_cap = mostly and 1 < longest < len(set().union(*lists.values()))
        if 0 < longest < k and (usual_cap or longest == self.engine.most_hits):
            yield (
                "capped_results",
                f"no list goes past {longest:,} of the {k:,} results asked for. If the engine has "
                "more, raise its limit, or put {{k}} or {{offset}} in the request.",
            )
        if unordered:
            yield "order_kept", f"its order is kept against its scores for {some(unordered)}."
        if reused:
            when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(since))
            yield "resumed", f"{counted(reused, 'answer')} came from a search begun at {when}."


def _unfinished(
    name: str, failures: Mapping[Any, Failure], answers: Mapping[Any, Answer], kept: Unfinished
) -> SearchError:
    tried = [query for query, failure in failures.items() if not isinstance(failure, NotTried)]
    untried = len(failures) - len(tried)
    message = f"{name}: {len(tried):,} of {counted(len(failures) + len(answers), 'query')} failed"
    message += f" and {untried:,} more went untried" * bool(untried)
    message += f", so there is no run. Query {tried[0]!r}: {str(failures[tried[0]]).rstrip('.')}."
    if failures[tried[0]].status in (401, 403):
        message += ' Check the credential, as in headers = { Authorization = "Bearer ${KEY}" }.'
    if not kept.answers:
        kept.discard()
    named, path = kept.path, str(kept.keep()) if kept.answers else None
    if path:
        how = "run it again" if named else "give that as resume, an option or a key of the engine"
        others = ", with those of other runs," * (len(kept.answers) > len(answers))
        message += f" The {len(kept.answers):,} that finished{others} are in {path}."
        message += f" For the rest, {how}."
    error = SearchError(message)
    error.failures, error.resume = {query: str(why) for query, why in failures.items()}, path
    error.finished = {query: answer.items for query, answer in answers.items()}
    return error
