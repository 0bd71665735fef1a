"""A model's lineage determines which questions can evaluate it and which models it is comparable with."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ...features.data.answers import AnswerFormat
from ...features.data.canonical_form import LEGACY_HASH_LENGTH, hash_legacy_question, hash_question
from ...features.data.questions import Question
from ...infra.schema import Schema

ORACLE_NOTE = (
    "ORACLE setting: each question comes with its gold fact, so this compares with no other setting."
)
GENERATED_NOTE = "Dev accuracy is measured on questions that were GENERATED from the graph, not on real ones."
# An updated model's tag for the logged model whose training gave its weights.
WEIGHTS_TAG = "weights_from"


def normalize_lineage_tags(lineage: dict[str, str]) -> dict[str, str]:
    """Return `lineage` without the format of its feature views, so that an upgrade finds interrupted runs."""
    return {
        key: re.sub(r"_v\d+_", "_v1_", value) if key.endswith("_view") else value
        for key, value in lineage.items()
    }


@dataclass(frozen=True)
class ModelLineage:
    data: str
    answer_format: AnswerFormat
    tags: dict[str, str]
    # A hash of each question of train, dev and test, which reveals no answer. Hashes inherited from a
    # format-1 model, through `start_from` or an ensemble, keep the legacy format.
    question_hashes: dict[str, list[str]]
    is_dev_only: bool = False  # For an ensemble that was fitted on a whole file.
    encoding: str = "auto"

    @property
    def is_oracle(self) -> bool:
        return self.tags["oracle"] == "true"

    @property
    def is_generated(self) -> bool:
        return self.tags.get("generated") == "true"

    @property
    def notes(self) -> list[str]:
        """These are the caveats that go with the dev accuracy."""
        return [ORACLE_NOTE] * self.is_oracle + [GENERATED_NOTE] * self.is_generated

    def has_legacy_hashes(self, split: str) -> bool:
        return any(len(digest) == LEGACY_HASH_LENGTH for digest in self.question_hashes[split])

    def find_overlap(self, split: str, questions: Iterable[Question]) -> list[Question]:
        hashes = set(self.question_hashes[split])
        hashers = [hash_question, hash_legacy_question] if self.has_legacy_hashes(split) else [hash_question]
        return [question for question in questions if any(hasher(question) in hashes for hasher in hashers)]

    def save(self, directory: Path) -> None:
        (directory / "origin.json").write_text(json.dumps(_SCHEMA.dump(self)))

    @classmethod
    def load(cls, directory: Path) -> ModelLineage:
        return _SCHEMA.load(json.loads((directory / "origin.json").read_text()))


_SCHEMA = Schema(
    ModelLineage,
    {
        "data": "data",
        "answer_format": "answer_format",
        "lineage": "tags",
        "identities": "question_hashes",
        "data_is_all_dev": "is_dev_only",
        "encoding": "encoding",
    },
)
