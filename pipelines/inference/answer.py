"""A model's answer to one question, and its JSON serialization."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ...features.data.questions import Question
from ...features.retrieval.pairs import Pair
from ...models.inputs.tokenization import Example, find_indistinguishable_choices
from ..path_scoring.evidence import GraphEvidence
from ..records import Prediction

if TYPE_CHECKING:  # It imports YAKE, which only an MKE model requires.
    from ..featurization.mke.retriever import MkeEvidence


def get_best_choice(probabilities: Sequence[float]) -> int:
    """Return the index of the highest of `probabilities`. A tie goes to the first choice."""
    return max(range(len(probabilities)), key=probabilities.__getitem__)


@dataclass(frozen=True)
class Answer:
    question: Question
    probabilities: list[float]
    knowledge: list[Pair]
    members: Mapping[str, Answer] = field(default_factory=dict)  # An ensemble's member answers, by URI.
    images: Sequence[Mapping[str, Any]] = ()  # The images that MKE read, each with its keyword.
    truncated: Sequence[str] = ()  # The parts that lost tokens: stem, choice or knowledge.
    indistinguishable_choices: Sequence[Sequence[int]] = ()
    graph_evidence: GraphEvidence | None = None  # None for a model without a path scorer.

    @classmethod
    def from_example(
        cls, question: Question, probabilities: list[float], knowledge: list[Pair], example: Example
    ) -> Answer:
        """Return the answer to `question`, with what tokenization into `example` lost."""
        groups = find_indistinguishable_choices(example)
        truncated = example[0].truncated
        return cls(question, probabilities, knowledge, truncated=truncated, indistinguishable_choices=groups)

    def add_evidence(self, evidence: MkeEvidence, index: int) -> Answer:
        """Return this answer with the subgraphs and images of the passage at `index` of `evidence`."""
        subgraphs = evidence.get_displayed_subgraphs(index)
        pairs = [replace(pair, subgraph=edges) for pair, edges in zip(self.knowledge, subgraphs, strict=True)]
        return replace(self, knowledge=pairs, images=evidence.get_image_records(index))

    @property
    def index(self) -> int:
        return get_best_choice(self.probabilities)

    @property
    def text(self) -> str:
        return self.question.choices[self.index]

    @property
    def abstained(self) -> bool:
        return bool(self.graph_evidence and self.graph_evidence.abstained)

    @property
    def unanswerable_probability(self) -> float:
        return self.graph_evidence.unanswerable_probability if self.graph_evidence else 0.0

    @property
    def is_correct(self) -> bool:
        return self.question.is_correct(self.index)

    def to_json(self) -> Prediction:
        record = Prediction(id=self.question.id, answer=self.index, text=self.text, **self._dump_evidence())
        if self.members:
            record["members"] = [{"model_uri": uri} | a._dump_evidence() for uri, a in self.members.items()]
        return record

    def _dump_evidence(self) -> dict[str, Any]:
        return {
            "probabilities": self.probabilities,
            "knowledge": [pair.to_json() for pair in self.knowledge],
            "images": [*self.images],
            "truncated": [*self.truncated],
            "indistinguishable_choices": [*map(list, self.indistinguishable_choices)],
            **(self.graph_evidence or GraphEvidence.build_empty(len(self.probabilities))).to_json(),
        }

    def to_record(self) -> dict[str, Any]:
        """Return `to_json` with the question and its label, for a run's artifacts."""
        return {
            **self.to_json(),
            "context": self.question.context,
            "question": self.question.question,
            "choices": self.question.choices,
            "label": self.question.label,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Answer:
        choices = tuple(record["choices"])
        question = Question(record["id"], record["question"], choices, record["label"], record["context"])
        return cls(
            question,
            record["probabilities"],
            [Pair.from_json(question.stem, pair) for pair in record["knowledge"]],
            images=record.get("images", ()),
            truncated=record.get("truncated", ()),
            indistinguishable_choices=record.get("indistinguishable_choices", ()),
            graph_evidence=GraphEvidence.from_json(record),
        )
