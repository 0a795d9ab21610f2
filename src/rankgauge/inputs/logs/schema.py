"""The columns and actions of a log, and their usual spellings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from rankgauge.inputs.tables.roles import bare
from rankgauge.inputs.tables.schemas import ITEM, Role, Schema, words


def _as_flags(names: str) -> tuple[str, ...]:
    forms = words("{} is_{} was_{} has_{} {}_flag {}_bool")
    return tuple(form.format(name) for name in words(names) for form in forms)


SPELLINGS = {
    "impression": words("""impressions show shown served exposure display view_item_list
        product_list_viewed product_impression item_impression result_impression"""),
    "click": _as_flags("click clicks clicked")
    + words("""select_item product_click product_clicked item_click item_clicked result_click
        result_clicked search_result_click search_result_clicked"""),
    "cart": _as_flags("""cart carts carted atc add_to_cart added_to_cart add_cart cart_add
        add_to_basket added_to_basket add_to_bag added_to_bag product_added"""),
    "purchase": _as_flags("purchase purchases purchased buy bought ordered transaction")
    + words("order_completed"),
}
_USUAL = {bare(other): usual for usual, others in SPELLINGS.items() for other in others}
STANDARD_ACTIONS = ("click", "cart", "purchase")

_NUMBER = partial(Role, kind="number", nullable=True)
REVENUE = _NUMBER("revenue")  # an amount that a log need not have
_ROLES = (
    Role(
        "request",
        "id",
        words("request_id req_id search_id srch_id serp_id slate_id"),
        fallbacks=words("page_id list_id impression_id session_id session"),
    ),
    replace(ITEM, nullable=True, fallbacks=(*ITEM.fallbacks, "prop_id")),
    _NUMBER(
        "position",
        spellings=words("pos ordinal"),
        fallbacks=words("rank slot result_position item_position display_position item_list_index"),
    ),
    Role(
        "query",
        "id",
        words("query_id qid user_query query_text query_string search_query search_term"),
        fallbacks=words("keyword keywords"),
    ),
    Role(
        "user",
        "id",
        words("user_id uid"),
        fallbacks=words("client_id visitor_id customer_id customer user_pseudo_id anonymous_id"),
    ),
    Role(
        "variant",
        "id",
        words("variant_id arm variation experiment_group ab_group test_group"),
        nullable=True,
        fallbacks=words("treatment group"),
    ),
    Role(
        "time",
        "time",
        words("timestamp ts datetime event_time"),
        fallbacks=words("date day created_at event_timestamp"),
    ),
    Role(
        "event",
        "text",
        words("event_type event_name action_name"),
        nullable=True,
        fallbacks=words("action action_type"),
    ),
    _NUMBER("impression", spellings=words("impressions shown")),
    _NUMBER("dwell", spellings=words("dwell_time dwell_seconds")),
)


def usual_name(action: str) -> str:
    """The one name of an action: ``Add-To-Cart`` and ``carted`` are both ``cart``."""
    name = re.sub(r"[\s-]+", "_", action.strip().lower())
    return _USUAL.get(bare(name), name)


def count_column(action: str) -> str:
    """The column in which ``Log.parts`` gives an action as an amount, such as units bought."""
    return f"{action} (count)"


@dataclass(frozen=True)
class Action:
    """A flag column or an event, or a threshold on a number column such as ``dwell>=30``."""

    name: str
    source: str
    least: float | None = None

    @classmethod
    def parse(cls, name: str) -> "Action":
        if threshold := re.fullmatch(r"(.+?)\s*>=\s*(-?\d+\.?\d*)", name):
            return cls(name, usual_name(threshold[1]), float(threshold[2]))
        source = usual_name(name)
        return cls(name, source, 1e-300 if source == "dwell" else None)

    def role(self) -> Role:
        role = _NUMBER(self.source, spellings=SPELLINGS.get(self.source, ()))
        return replace(role, kind="flag") if self.least is None else role


def log_schema(actions: Sequence[Action] = (), extra: Sequence[Role] = ()) -> Schema:
    """The log's schema. The caller's ``extra`` roles replace the usual ones of the same name."""
    usual = {role.name: role for role in _ROLES}
    thresholds_last = sorted(actions, key=lambda action: action.least is not None)
    roles = usual | {action.source: action.role() for action in thresholds_last} | usual
    return Schema("log", tuple((roles | {role.name: role for role in extra}).values()))
