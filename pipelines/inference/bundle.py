"""A trained scorer, with the retriever and tokenizer that build its input. It holds no frozen weights."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

from ...features.retrieval.pairs import Pair
from ...features.retrieval.retriever import Retriever
from ...infra.console import get_logger
from ...infra.files import compute_fingerprint
from ...models.encoder.backbone import BackboneFingerprint
from ...models.inputs.tokenization import Example, RowText, RowTokenizer
from ...models.mke.inputs import MkeInputs
from ...models.scoring.scorer import Scorer, ScorerInputs
from ..config.recipe import Recipe
from ..path_scoring.model import PathScorer
from .saved_scorer import SavedScorer, save_scorer

if TYPE_CHECKING:  # It imports YAKE, which only an MKE model requires.
    from ..featurization.mke.retriever import MkeEvidence, MkeRetriever

logger = get_logger(__name__)


def select_views(recipe: Recipe, questions: Sequence[Sequence[Pair]]) -> list[list[Pair]]:
    return [[p.select_views(recipe.text_views, recipe.m, recipe.facts) for p in pairs] for pairs in questions]


def select_read_views(recipe: Recipe, questions: Sequence[Sequence[Pair]]) -> list[list[Pair]]:
    """Return the knowledge that an answer shows: that of the text, and that behind the view features."""
    return select_views(recipe.model_copy(update={"views": recipe.read_views}), questions)


def tokenize_pairs(
    row_tokenizer: RowTokenizer, questions: Sequence[Sequence[Pair]]
) -> tuple[list[Example], Counter[str]]:
    def format_row(pair: Pair) -> RowText:
        return RowText(pair.stem, pair.choice, pair.format_knowledge(as_sentences=row_tokenizer.is_prose))

    examples, truncations = row_tokenizer.encode_questions([[*map(format_row, pairs)] for pairs in questions])
    if truncations.total():
        summary = ", ".join(f"the {part} of {count:,}" for part, count in truncations.items() if count)
        logger.info(f"Inputs were truncated to max_tokens={row_tokenizer.max_tokens}: {summary}")
    return examples, truncations


def build_inputs(
    examples: Sequence[Example], evidence: MkeEvidence | None, subset: slice = slice(None)
) -> ScorerInputs:
    if evidence is None:
        return ScorerInputs(examples[subset])
    return MkeInputs(examples[subset], knowledge=evidence.knowledge.select(range(len(examples))[subset]))


@dataclass(frozen=True)
class ModelBundle:
    recipe: Recipe
    retriever: Retriever
    row_tokenizer: RowTokenizer
    backbone: BackboneFingerprint
    scorer: Scorer
    mke: MkeRetriever | None = None
    path_scorer: PathScorer | None = None

    @cached_property
    def pruned_retriever(self) -> Retriever:
        """The retriever without the data that `recipe` does not read."""
        recipe = self.recipe
        reads_subgraphs = bool(self.mke and recipe.max_nodes)
        return self.retriever.prune(recipe.read_views, recipe.m, recipe.facts, keep_graph=reads_subgraphs)

    @property
    def reads_only_links(self) -> bool:
        """Return whether the path scorer is all that reads the retriever."""
        retriever = self.retriever
        has_links = bool(retriever.graph and retriever.finds_relation_paths)
        return has_links and self.recipe.read_views == "none" and not retriever.book

    @property
    def input_fingerprint(self) -> str:
        """Bundles with equal input fingerprints convert any question into the same input of the encoder."""
        recipe = self.recipe
        retriever = self.pruned_retriever
        counts = recipe.m * (recipe.views not in ("none", "self")), recipe.facts * bool(retriever.book)
        tokenizer_json = self.row_tokenizer.tokenizer.to_str()
        tokenization = recipe.layout, self.row_tokenizer.is_prose, recipe.max_tokens, tokenizer_json
        reads_retriever = recipe.views != "none" or retriever.book or self.mke
        retriever_key = retriever.cache_key if reads_retriever else None
        mke_fingerprint = self.mke and self.mke.fingerprint
        return compute_fingerprint(retriever_key, recipe.views, counts, tokenization, mke_fingerprint)

    def count_parameters(self) -> int:
        """Return the number of the text model's trained values. The path scorer's are not counted."""
        return sum(parameter.numel() for parameter in self.scorer.parameters())

    @property
    def frozen_models(self) -> list[BackboneFingerprint]:
        return [self.backbone, *([self.mke.node_encoder] if self.mke else [])]

    def save(self, directory: Path) -> None:
        save_scorer(directory, self.recipe, self.scorer, self.backbone)
        self.row_tokenizer.tokenizer.save(str(directory / "tokenizer.json"))
        self.pruned_retriever.save(directory / "retriever")
        if self.mke:
            self.mke.save(directory / "mke")
        if self.path_scorer:
            self.path_scorer.save(directory)

    @classmethod
    def load(cls, directory: Path) -> ModelBundle:
        saved = SavedScorer.load(directory)
        recipe = saved.recipe
        retriever = Retriever.load(directory / "retriever")
        tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        row_tokenizer = RowTokenizer(tokenizer, recipe.max_tokens, recipe.layout, recipe.template)
        mke = None
        if recipe.model == "mke":
            from ..featurization.mke.retriever import MkeRetriever

            mke = MkeRetriever.load(directory / "mke", recipe, retriever.graph, retriever.analyzer)
        path_scorer = PathScorer.load_if_present(directory)
        return cls(recipe, retriever, row_tokenizer, saved.backbone, saved.build_scorer(), mke, path_scorer)
