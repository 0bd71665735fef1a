"""The records that the command functions return and print as JSON. docs/commands.md explains each key."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from ..features.retrieval.pairs import Choice


class LinkedChoice(Choice):
    entities: list[str]
    relation_paths: list[list[list[str]]]


class Retrieved(TypedDict):
    id: str
    context: str
    question: str
    answer: int | None
    entities: list[str]
    choices: list[LinkedChoice]


class Inspected(TypedDict):
    file: str
    kind: str
    count: int
    complete: bool
    columns: dict[str, list[str]]
    answer_counts: dict[str, int]
    questions: list[dict[str, Any]]
    edges: list[list[str]]
    aliases: list[list[str]]


class Stored(TypedDict):
    run_id: str
    repository: str
    feature_view: str
    pairs: int
    retrieved: int
    coverage: float
    near_duplicates: int
    images: NotRequired[int]
    image_coverage: NotRequired[float]


class Trained(TypedDict):
    run_id: str
    model_uri: str
    dev_accuracy: float
    dev_interval: list[float]
    trainable_parameters: int
    oracle: bool
    generated: bool


class Updated(Trained):
    updated_from: str
    previous_dev_accuracy: float
    changed_answers: list[dict[str, Any]]
    unseen_relations: list[str]


class Pretrained(TypedDict):
    run_id: str
    uri: str
    dev_loss: float
    dev_word_accuracy: float
    dev_link_auc: float | None
    dev_links: float


class Evaluated(TypedDict):
    run_id: str
    split: str
    accuracy: float
    interval: list[float]
    questions: int
    oracle: bool
    generated: bool
    coverage: float
    answered_accuracy: float | None
    accuracy_by_coverage: list[list[float]]
    slices: list[dict[str, Any]]
    summary: str


class EvidencePath(TypedDict):
    weight: float
    edges: list[list[str]]
    concepts: list[str]


class Prediction(TypedDict):
    id: str
    answer: int
    text: str
    probabilities: list[float]
    knowledge: list[Choice]
    images: list[Mapping[str, Any]]
    truncated: list[str]
    indistinguishable_choices: list[list[int]]
    abstained: bool
    unanswerable_probability: float
    fallback: str | None
    graph_scores: list[float]
    evidence: list[list[EvidencePath]]
    members: NotRequired[list[dict[str, Any]]]


class Tuned(Trained):
    settings: dict[str, Any]
    trials: list[dict[str, Any]]


class Promotion(TypedDict):
    model_uri: str
    promoted: bool
    accepted: bool
    champion: str | None
    against: str | None
    basis: str
    reason: str
    summary: str
    # These keys are present only after a comparison.
    fingerprint: NotRequired[str]
    update: NotRequired[bool]
    accuracy: NotRequired[float]
    champion_accuracy: NotRequired[float]
    wins: NotRequired[int]
    losses: NotRequired[int]
    questions: NotRequired[int]
    p_value: NotRequired[float]
    gain_interval: NotRequired[list[float]]


class Version(TypedDict):
    model_uri: str
    name: str
    version: int
    aliases: list[str]
    data: str
    backbone: str
    dev_accuracy: float
    dev_interval: list[float]
    oracle: bool
    generated: bool
    updated_from: str | None
    run_id: str | None


class Combined(Trained):
    cross_validated_accuracy: float
    best_member_accuracy: float
    gain: float
    gain_interval: list[float]
    agreement: float
    methods: dict[str, float]
    members: list[dict[str, Any]]


class Submitted(TypedDict):
    run_id: str
    model_uri: str
    data: str
    file: str
    questions: int
    sha256: str
    oracle: bool


class Studied(TypedDict):
    run_id: str
    table: str
    cells: list[dict[str, Any]]


class Reported(TypedDict):
    file: str
    models: list[str]
    accuracies: list[float]


class CacheUse(TypedDict):
    folder: str
    shards: int
    bytes: int
    limit_bytes: int
