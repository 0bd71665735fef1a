"""Fits the path scorer to a run's training questions, before the text model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from ...features.data.duplicates import group_duplicates
from ...features.data.questions import Question, fingerprint_questions
from ...features.graph.graph import Graph
from ...features.graph.question_generation import generate_questions
from ...features.retrieval.question_batch import group_by_question
from ...features.retrieval.relation_paths import PairLinks
from ...infra.console import get_logger
from ...infra.files import compute_fingerprint, lock_path, write_atomically
from ...infra.settings import get_home_directory
from ...models.encoder.backbone import Backbone
from ...models.inputs.tokenization import RowTokenizer
from ...models.scoring.word_embeddings import WordEmbedder
from ..featurization.builder import Features
from ..path_scoring.abstention import Abstention
from ..path_scoring.design import Design, build_design
from ..path_scoring.fitting import Penalties, cross_validate_weights, fit_weights
from ..path_scoring.model import PathScorer
from ..path_scoring.weights import PathWeights
from ..path_scoring.word_alignment import WordAligner

logger = get_logger(__name__)

# Increment this with any change to the fitted weights.
_REVISION = 1
_GENERATED_COUNT = 1500
# Cross-validation on generated questions would reward learning their templates.
_GENERATED_PENALTIES = Penalties(3, 3)
_PENALTIES = Penalties(1, 1000), Penalties(1, 30), Penalties(1, 1)
# These bound the time of the fit. Later training questions are scored as held-out ones.
_MAX_PATHS = 200_000
_MAX_QUESTIONS = 20_000
# At this out-of-fold accuracy, too few questions are left for text views or a prefix to learn from.
_DECISIVE_ACCURACY = 0.95

_Links = Sequence[Sequence[PairLinks]]


@dataclass(frozen=True)
class PathFit:
    scorer: PathScorer
    aligner: WordAligner
    train_scores: list[list[float]]  # Out of fold.
    accuracy: float  # Of those scores, where a tie counts as wrong.

    @property
    def is_decisive(self) -> bool:
        return self.accuracy >= _DECISIVE_ACCURACY


def fit_path_scorer(
    features: Features, links: _Links, backbone: Backbone, row_tokenizer: RowTokenizer
) -> PathFit:
    """Fit to the training questions of `features`, which have `links`. All processes share the result."""
    graph = cast("Graph", features.retriever.graph)
    questions = features.dataset.train
    aligner = WordAligner(graph.relations, WordEmbedder(backbone.encoder, row_tokenizer))
    inputs = (
        features.retriever.link_fingerprint,
        fingerprint_questions(questions),
        backbone.fingerprint.weights_hash,
    )
    directory = get_home_directory() / "path_scorers" / compute_fingerprint(_REVISION, inputs)
    with lock_path(directory):
        if not directory.exists():
            scorer, flat_scores = _fit_and_score(features, graph, aligner, links)
            with write_atomically(directory) as temp_directory:
                temp_directory.mkdir()
                scorer.save(temp_directory)
                (temp_directory / "scores").write_bytes(np.array(flat_scores, "<f8").tobytes())
    scores = group_by_question(np.fromfile(directory / "scores", "<f8").tolist(), questions)
    correct_count = sum(map(_is_decided, questions, scores, strict=True))
    fit = PathFit(
        cast("PathScorer", PathScorer.load_if_present(directory)),
        aligner,
        scores,
        correct_count / len(scores),
    )
    if any(map(any, scores)):
        logger.info(
            f"Cross-validated, the graph's paths alone answer {fit.accuracy:.1%} of the training questions"
        )
    else:
        logger.warning("no path joins any training question to a choice, so only the text model is trained")
    return fit


def _is_decided(question: Question, scores: list[float]) -> bool:
    best_score = max(scores)
    return all(question.is_correct(index) for index, score in enumerate(scores) if score == best_score)


def _fit_and_score(
    features: Features, graph: Graph, aligner: WordAligner, links: _Links
) -> tuple[PathScorer, list[float]]:
    """Return the scorer, and the concatenated out-of-fold scores of the training questions' choices."""

    def prepare_inputs(questions: Sequence[Question], links: _Links) -> tuple[Design, np.ndarray]:
        path_counts = np.cumsum([sum(len(pair.paths) for pair in pairs) for pairs in links[:_MAX_QUESTIONS]])
        questions = questions[: int(np.searchsorted(path_counts, _MAX_PATHS)) + 1][:_MAX_QUESTIONS]
        design = build_design(
            graph, aligner, [question.stem for question in questions], links[: len(questions)]
        )
        return design, np.array([question.label for question in questions], dtype=int)

    initial = PathWeights()
    candidates = [_GENERATED_PENALTIES]
    if not features.dataset.is_generated:
        # Generated questions teach what relation names mean, so that few labels only have to correct that.
        generated = generate_questions(graph, features.retriever.adjacency, _GENERATED_COUNT)
        design, labels = prepare_inputs(generated, features.retriever.find_links(generated))
        initial = fit_weights(design, labels, initial, _GENERATED_PENALTIES, np.ones(len(labels), bool))
        candidates = _PENALTIES
    questions = features.dataset.train
    design, labels = prepare_inputs(questions, links)
    fold_ids = np.unique(group_duplicates(questions[: len(labels)]), return_inverse=True)[1]
    results = []
    for penalties in candidates:
        results.append((*cross_validate_weights(design, labels, initial, penalties, fold_ids), penalties))
        if len(results) > 1 and results[-1][0] > results[-2][0]:
            break
    _, scores, penalties = min(results, key=lambda result: result[0])
    weights = fit_weights(design, labels, initial, penalties, np.ones(len(labels), bool))
    scorer = PathScorer(weights, Abstention.fit(scores, labels), graph.relations)
    stems = [question.stem for question in questions[len(labels) :]]
    held_out = scorer.explain(graph, aligner, stems, links[len(labels) :])
    return scorer, scores[design.choice_mask].tolist() + [score for item in held_out for score in item.scores]
