"""The tables that rankgauge reads: their roles, and the usual spellings of each."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal


@dataclass(frozen=True)
class Role:
    """What a column means. Names match in any letter case, with any spaces and punctuation.

    ``fallbacks`` are spellings that count only when no column has the name or one of the
    ``spellings``. A number that is not ``finite`` may be infinite, and a float column is then not
    searched for NaN, which is left to the loop that reads it.
    """

    name: str
    kind: Literal["id", "number", "flag", "time", "text"]
    spellings: tuple[str, ...] = ()
    required: bool = False
    nullable: bool = False
    fallbacks: tuple[str, ...] = ()
    finite: bool = True


@dataclass(frozen=True)
class Schema:
    name: str
    roles: tuple[Role, ...]


@lru_cache(maxsize=4096)
def bare(name: str) -> str:
    """``name`` without letter case, spaces, punctuation or a type such as RecBole's ``:token``."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]+", "", name).casefold() or name


def words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


QUERY = Role(
    "query",
    "id",
    words("""qid query_id query_text query_string search_query search_term topic_id topic_number
        question_id user user_id uid user_idx customer_id visitor_id"""),
    required=True,
    fallbacks=words("""topic question keyword keywords customer search_id srch_id request
        request_id session session_id group group_id"""),
)
ITEM = Role(
    "item",
    "id",
    words("""item_id iid item_idx doc doc_id docno document_id corpus_id passage_id pid product_id
        sku asin movie_id page_id article_id book_id track_id song_id video_id news_id
        listing_id"""),
    required=True,
    fallbacks=words("""document passage product movie article did object_id result_id content_id
        chunk_id candidate_id isbn url id"""),
)
GRADE = Role(
    "grade",
    "number",
    words("""relevance rel rating label judgment judgement relevance_grade relevance_label
        relevance_score relevant is_relevant qrel y_true"""),
    fallbacks=words("score gain target"),
)
SCORE = Role(
    "score",
    "number",
    words("prediction pred predicted predicted_score pred_score predicted_rating y_score y_pred"),
    fallbacks=words("scores similarity sim probability prob logit est"),
    finite=False,
)
# What ranks a run that has neither a score nor a rank, from the lowest.
DISTANCE = Role(
    "distance",
    "number",
    words("""distances dist dists dist_col l2 l2_dist l2_distance squared_l2 l1_distance cos_dist
        cos_distance cosine_dist cosine_distance euclidean euclidean_dist euclidean_distance
        hamming hamming_distance manhattan_distance angular_distance jaccard_distance
        vector_dist vector_distance embedding_distance knn_distance ann_distance
        additional_distance metadata_distance dissimilarity"""),
    finite=False,
)
RANK = Role("rank", "number", words("position pos doc_position"), fallbacks=words("ranking"))
# What people read in place of a query's or an item's id.
TEXT = Role(
    "text",
    "text",
    words("""query_text query_string search_query search_term title name item_text item_title
        item_name product_title product_name movie_title doc_text passage_text"""),
    nullable=True,
    fallbacks=words("query question keywords passage contents content body description"),
)

PAIR = [QUERY.name, ITEM.name]
TRUTH = Schema(
    "truth", (QUERY, ITEM, GRADE, Role("subtopic", "id", words("subtopic_id intent_id aspect_id")))
)
RUN = Schema("run", (QUERY, ITEM, SCORE, RANK))
QUERIES = Schema(
    "queries",
    (
        replace(QUERY, fallbacks=(*QUERY.fallbacks, "id")),
        Role("weight", "number", words("query_weight")),
        Role("k", "number", words("cutoff top_k"), nullable=True),
        Role("frequency", "number", words("freq query_frequency"), fallbacks=words("searches")),
    ),
)
ITEMS = Schema("items", (ITEM,))
