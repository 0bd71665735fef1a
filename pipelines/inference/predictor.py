"""Runs a registered model or ensemble on raw questions."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from ...features.data.questions import Question
from ...features.retrieval.pairs import Pair, merge_pairs
from ...features.store.online import OnlineRetriever
from ...infra.console import ProgressBar
from ...infra.errors import UserError
from ...infra.files import check_format
from ...infra.schema import Schema
from ...infra.traces import start_span
from ...models.encoder.attention_selection import configure_attention
from ...models.encoder.backbone import (
    Backbone,
    BackboneFingerprint,
    get_device_name,
    load_backbone,
    select_device,
    select_dtype,
)
from ...models.mke.text_encoder import TextEncoder
from ...models.scoring.ensemble import Combination, stack_probabilities
from ...models.scoring.scorer import predict_probabilities
from ...models.scoring.stacking import add_logits
from ...models.scoring.word_embeddings import WordEmbedder
from ..path_scoring.evidence import GraphEvidence, merge_evidence
from ..path_scoring.view_features import score_views
from ..path_scoring.word_alignment import WordAligner
from .answer import Answer
from .bundle import ModelBundle, build_inputs, select_read_views, select_views, tokenize_pairs
from .lineage import ModelLineage

FORMAT = 1
_CHUNK_SIZE = 4096
# These only compare questions with each other. A server measures the seconds that a token takes.
_KNOWLEDGE_TOKENS = 24
_MAX_CHARACTERS_PER_TOKEN = 8
_LINKED_CHARACTERS_PER_TOKEN = 50  # Linking and BM25 also read the text that is truncated.


@dataclass(frozen=True)
class EnsembleSpec:
    """An ensemble's directory holds this specification, its lineage and a copy of each member."""

    members: list[str]  # Version URIs, never aliases.
    combination: Combination
    one_at_a_time: bool

    def save(self, directory: Path) -> None:
        metadata = {"format": FORMAT} | _ENSEMBLE_SCHEMA.dump(self)
        (directory / "ensemble.json").write_text(json.dumps(metadata, indent=2))

    @classmethod
    def load_if_present(cls, directory: Path) -> EnsembleSpec | None:
        if not (path := directory / "ensemble.json").exists():
            return None
        metadata = json.loads(path.read_text())
        check_format(metadata["format"], FORMAT, directory)
        return _ENSEMBLE_SCHEMA.load(metadata)

    @staticmethod
    def get_member_directory(directory: Path, index: int) -> Path:
        return directory / "members" / str(index)


_COMBINATION_SCHEMA = Schema(
    Combination, {"method": "method", "weights": "weights", "temperatures": "temperatures"}
)
_ENSEMBLE_SCHEMA = Schema(
    EnsembleSpec,
    {
        "members": "members",
        "combination": ("combination", _COMBINATION_SCHEMA),
        "one_at_a_time": "one_at_a_time",
    },
)


class Predictor:
    """Ensemble members share retrieval, backbones and the layers below their prefixes where possible."""

    def __init__(
        self,
        members: Sequence[ModelBundle],
        lineage: ModelLineage,
        ensemble: EnsembleSpec | None = None,
        *,
        device: str = "auto",
        backbone: str | None = None,
        one_at_a_time: bool = False,
        online: bool = False,
    ) -> None:
        """`backbone` is a comma-separated list of other names or directories for the same frozen weights."""
        self.members = members
        self.lineage = lineage
        self.ensemble = ensemble
        self.device = select_device(device)
        self.device_tags = {"device_used": get_device_name(self.device)}
        retrievers = {member.retriever.cache_key: member.retriever for member in members}
        self._retrievers = {key: OnlineRetriever(r) if online else r for key, r in retrievers.items()}
        self._backbone_overrides = _parse_backbone_overrides(members, backbone)
        self._backbones: dict[Hashable, Backbone] = {}
        self._node_encoders: dict[BackboneFingerprint, TextEncoder] = {}
        self._aligners: dict[int, WordAligner] = {}
        backbone_keys = [(member.backbone.weights_hash, self._select_dtype(member)) for member in members]
        by_backbone = _group_by(range(len(members)), backbone_keys.__getitem__)
        # Each group holds the indices of members with the same backbone and input, ordered by backbone.
        self._groups: list[list[int]] = []
        for indices in by_backbone:
            self._groups += _group_by(indices, lambda index: members[index].input_fingerprint)
        self._one_at_a_time = one_at_a_time and len(by_backbone) > 1
        for member in members:
            member.scorer.to(self.device)

    def load_backbones(self) -> None:
        """Load the frozen models eagerly, so that a server fails at start-up and not on its first request."""
        for member in () if self._one_at_a_time else self.members:
            self._load_backbone(member.backbone, self._select_dtype(member))
            if member.mke:
                self._load_node_encoder(member.mke.node_encoder)

    @classmethod
    def load(cls, directory: Path, *, one_at_a_time: bool | None = None, **options: Any) -> Predictor:
        """Load a saved model or ensemble. `one_at_a_time` defaults to the ensemble's stored setting."""
        if not (ensemble := EnsembleSpec.load_if_present(directory)):
            return cls([ModelBundle.load(directory)], ModelLineage.load(directory), **options)
        indices = range(len(ensemble.members))
        members = [ModelBundle.load(ensemble.get_member_directory(directory, index)) for index in indices]
        one_at_a_time = ensemble.one_at_a_time if one_at_a_time is None else one_at_a_time
        return cls(members, ModelLineage.load(directory), ensemble, one_at_a_time=one_at_a_time, **options)

    @property
    def reloads_backbones(self) -> bool:
        """Return whether each call of `predict` loads the backbones again, one at a time."""
        return self._one_at_a_time

    def estimate_token_counts(self, questions: Sequence[Question]) -> list[int]:
        """Return the approximate cost of each of `questions` in tokens, without retrieval. Thread-safe."""
        row_tokenizer = self.members[0].row_tokenizer
        max_tokens = row_tokenizer.max_tokens
        texts = [(question.stem, *question.choices) for question in questions]
        max_characters = max_tokens * _MAX_CHARACTERS_PER_TOKEN
        token_ids = iter(row_tokenizer.tokenize([text[:max_characters] for row in texts for text in row]))
        counts = []
        for row in texts:
            stem_length, *choice_lengths = (len(next(token_ids)) for _ in row)
            lengths = (min(stem_length + length + _KNOWLEDGE_TOKENS, max_tokens) for length in choice_lengths)
            counts.append(sum(lengths) + sum(map(len, row)) // _LINKED_CHARACTERS_PER_TOKEN)
        return counts

    def predict(self, questions: Sequence[Question]) -> list[Answer]:
        def list_inputs() -> list[dict[str, Any]]:
            return [{"question": question.stem, "choices": question.choices} for question in questions]

        with start_span("predict", "CHAIN", list_inputs) as set_outputs:
            by_member = self.predict_by_member(questions)
            answers = combine_answers(self.ensemble, by_member) if self.ensemble else by_member[0]
            set_outputs(lambda: [answer.to_json() for answer in answers])
        return answers

    def predict_by_member(self, questions: Sequence[Question]) -> list[list[Answer]]:
        retrieve_pairs = cache(lambda key: self._retrieve_pairs(key, questions))
        answers: list[list[Answer]] = [[] for _ in self.members]
        with ProgressBar("Answering", len(questions) * len(self._groups), "questions") as bar:
            for group in self._groups:
                members = [self.members[index] for index in group]
                pairs = [retrieve_pairs(member.retriever.cache_key) for member in members]
                for start in range(0, len(questions), _CHUNK_SIZE):
                    chunk = slice(start, start + _CHUNK_SIZE)
                    by_question = self._predict_group(
                        members, questions[chunk], [p[chunk] for p in pairs], bar
                    )
                    for index, member_answers in zip(group, zip(*by_question, strict=True), strict=True):
                        answers[index] += member_answers
                for index, member_pairs in zip(group, pairs, strict=True):
                    answers[index] = self._add_path_scores(index, answers[index], member_pairs)
        return answers

    @start_span("retrieval", "TOOL")
    def _retrieve_pairs(self, key: tuple[int, str], questions: Sequence[Question]) -> list[list[Pair]]:
        """Return the pairs of the retriever with `key`, without text views if no member reads any."""
        retriever = self._retrievers[key]
        members = [member for member in self.members if member.retriever.cache_key == key]
        needs_only_links = all(member.reads_only_links for member in members)
        if not needs_only_links or isinstance(retriever, OnlineRetriever):
            return retriever.retrieve(questions)
        return [
            [
                Pair(question.stem, choice, links=links)
                for choice, links in zip(question.choices, row, strict=True)
            ]
            for question, row in zip(questions, retriever.find_links(questions), strict=True)
        ]

    @start_span("path scoring", "RERANKER")
    def _add_path_scores(self, index: int, answers: list[Answer], pairs: list[list[Pair]]) -> list[Answer]:
        """Return the text model's `answers` with the scores of the path scorer of the member at `index`."""
        member = self.members[index]
        if not (member.path_scorer and (graph := member.retriever.graph)):
            return answers
        if index not in self._aligners:
            encoder = self._load_backbone(member.backbone, self._select_dtype(member)).encoder
            self._aligners[index] = WordAligner(graph.relations, WordEmbedder(encoder, member.row_tokenizer))
        stems = [answer.question.stem for answer in answers]
        links = [[pair.links for pair in choices] for choices in pairs]
        evidence = member.path_scorer.explain(graph, self._aligners[index], stems, links)
        weights = member.path_scorer.view_weights

        def add_scores(answer: Answer, item: GraphEvidence, choices: list[Pair]) -> Answer:
            logits = score_views(choices, weights, member.recipe.m) + item.scores if weights else item.scores
            probabilities = add_logits(torch.tensor(answer.probabilities, dtype=torch.float64), logits)
            return replace(answer, probabilities=probabilities.tolist(), graph_evidence=item)

        return [*map(add_scores, answers, evidence, pairs, strict=True)]

    @start_span("text scoring", "RERANKER")
    def _predict_group(
        self,
        members: list[ModelBundle],
        questions: Sequence[Question],
        pairs: list[list[list[Pair]]],
        bar: ProgressBar,
    ) -> list[list[Answer]]:
        """Return, for each of `questions`, the answer of each of `members`, which retrieved `pairs`."""
        first = members[0]
        scorers = [member.scorer for member in members]
        knowledge = [*map(select_read_views, (member.recipe for member in members), pairs, strict=True)]
        mke = first.mke
        evidence = mke and mke.retrieve(questions, self._load_node_encoder(mke.node_encoder))
        examples, _ = tokenize_pairs(first.row_tokenizer, select_views(first.recipe, pairs[0]))
        inputs = build_inputs(examples, evidence)
        encoder = self._load_backbone(first.backbone, self._select_dtype(first)).encoder
        max_tokens = first.recipe.get_max_batch_tokens(self.device.type)
        answers: list[list[Answer]] = [[] for _ in questions]
        for index, rows in predict_probabilities(scorers, encoder, inputs, range(len(inputs)), max_tokens):
            for row, shown in zip(rows.tolist(), knowledge, strict=True):
                answer = Answer.from_example(questions[index], row, shown[index], examples[index])
                answers[index].append(answer.add_evidence(evidence, index) if evidence else answer)
            bar.update()
        return answers

    def _select_dtype(self, member: ModelBundle) -> torch.dtype:
        return select_dtype(member.recipe.precision, self.device)

    def _load_node_encoder(self, fingerprint: BackboneFingerprint) -> TextEncoder:
        if fingerprint not in self._node_encoders:
            self._node_encoders[fingerprint] = TextEncoder(self._load_backbone(fingerprint, torch.float32))
        return self._node_encoders[fingerprint]

    def _load_backbone(self, expected: BackboneFingerprint, dtype: torch.dtype) -> Backbone:
        if (key := (expected.weights_hash, dtype)) not in self._backbones:
            if self._one_at_a_time:
                self._backbones.clear()
            override = self._backbone_overrides.get(expected.weights_hash)
            name, revision = (override, None) if override else (expected.name, expected.revision)
            backbone = load_backbone(name, self.device, dtype, revision, expected.weights_hash)
            if backbone.fingerprint.weights_hash != expected.weights_hash:
                raise UserError(
                    f"The weights of {name} are not those that this model was trained on, which were "
                    f"{expected.name} at revision {expected.revision}. Set backbone to those weights"
                )
            # A model that was trained with attention=triton must also answer on a CPU.
            needs_torch = any(member.recipe.attention == "torch" for member in self.members)
            configure_attention(backbone.encoder, "torch" if needs_torch else "auto")
            self._backbones[key] = backbone
        return self._backbones[key]


def combine_answers(ensemble: EnsembleSpec, by_member: Sequence[Sequence[Answer]]) -> list[Answer]:
    probabilities = stack_probabilities([[answer.probabilities for answer in member] for member in by_member])
    rows = ensemble.combination(probabilities).tolist()
    return [
        Answer(
            answers[0].question,
            row[: len(answers[0].probabilities)],
            [merge_pairs(pairs) for pairs in zip(*(answer.knowledge for answer in answers), strict=True)],
            dict(zip(ensemble.members, answers, strict=True)),
            [*{(image["keyword"], image["image"]): image for a in answers for image in a.images}.values()],
            [*dict.fromkeys(part for answer in answers for part in answer.truncated)],
            _intersect_groups([answer.indistinguishable_choices for answer in answers]),
            merge_evidence([answer.graph_evidence for answer in answers], ensemble.combination.weights),
        )
        for row, answers in zip(rows, zip(*by_member, strict=True), strict=True)
    ]


def _intersect_groups(by_member: Sequence[Sequence[Sequence[int]]]) -> list[list[int]]:
    """Return the groups of choices that are indistinguishable to every member in `by_member`."""
    groups = [set(group) for group in by_member[0]]
    for member in by_member[1:]:
        groups = [shared for group in groups for other in member if len(shared := group & {*other}) > 1]
    return [*map(sorted, groups)]


def _group_by[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _parse_backbone_overrides(members: Sequence[ModelBundle], backbone: str | None) -> dict[str, str]:
    """Map the weights hash of each frozen model of `members` to its entry in the list `backbone`."""
    if not backbone:
        return {}
    names = {model.weights_hash: model.name for member in members for model in member.frozen_models}
    overrides = [name.strip() for name in backbone.split(",")] if len(names) > 1 else [backbone]
    if len(overrides) != len(names):
        expected = ", ".join(names.values())
        raise UserError(f"Give a backbone for each of these, in order: {expected}. Got backbone={backbone}")
    return dict(zip(names, overrides, strict=True))
