"""The stages before step 0: the scorer's configuration and its initial weights."""

import torch
from torch import Tensor

from ...infra.console import get_logger
from ...models.encoder.backbone import Backbone
from ...models.encoder.encoder import Encoder
from ...models.factory import get_scorer_class
from ...models.mke.inputs import MkeInputs
from ...models.mke.pretrainer import PretrainingScorer
from ...models.scoring.config import MkeConfig, ScorerConfig
from ...models.scoring.fine_tuning import TunedWeights
from ...models.scoring.head import LinearHead
from ...models.scoring.language_head import YesHead
from ...models.scoring.prefix import build_prefix
from ...models.scoring.scorer import Scorer
from ...models.scoring.stacking import fit_stacking, pad_features, pad_scores
from ..config.recipe import Recipe
from ..path_scoring.view_features import FEATURE_NAMES
from .head_fit import fit_head
from .objective import ChoiceObjective, Objective
from .probe import get_default_readout_layer, select_readout_layer
from .task import Task
from .warm_start import load_start_path_scorer

logger = get_logger(__name__)


def build_scorer_config(task: Task, backbone: Backbone) -> ScorerConfig:
    recipe = task.recipe
    depth = len(backbone.encoder.layers)
    readout = "mask" if recipe.layout == "unimc" else recipe.readout
    if recipe.readout_layer == "auto" and readout != "mask" and isinstance(task.train, ChoiceObjective):
        layer = select_readout_layer(recipe, backbone, task.train)
        logger.info(f"Cross-validation on the training questions picks layer {layer} of {depth} to read")
    else:
        layer = depth if recipe.readout_layer == "auto" else get_default_readout_layer(recipe, backbone)
    tuned_layers = layer if recipe.tuned_layers == "all" else min(recipe.tuned_layers, layer)
    # A head that is trained alone needs just one layer at each step. With no steps, the usual cache serves.
    if recipe.tuning == "prefix" and not recipe.prefix_length and recipe.epochs != 0:
        tuned_layers = 1
    if not isinstance(task.train.inputs, MkeInputs):
        return ScorerConfig(readout, layer, tuned_layers, recipe.prefix_length)
    knowledge = task.train.inputs.knowledge
    is_pretraining = not isinstance(task.train, ChoiceObjective)
    mke = MkeConfig(
        {modality: table.shape[1] for modality, table in knowledge.encodings.items()},
        knowledge.vectors.shape[1],
        recipe.graph_width,
        recipe.graph_layers,
        min(recipe.interaction_layers, layer),
        recipe.fusion,
        task.row_tokenizer.tokenizer.get_vocab_size() if is_pretraining else None,
    )
    return ScorerConfig(readout, layer, max(tuned_layers, mke.interaction_layers), recipe.prefix_length, mke)


def build_scorer(
    recipe: Recipe, config: ScorerConfig, encoder: Encoder, relation_embeddings: Tensor | None = None
) -> Scorer:
    """Return a scorer whose random weights depend on `recipe.seed` alone."""
    tuned = TunedWeights.from_encoder(encoder, config.readout_layer) if recipe.tuning == "full" else None
    hidden_size = encoder.hidden_size
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)
        prefix_shape = config.tuned_layers, config.prefix_length, hidden_size
        prefix = build_prefix(recipe.prefix_form, *prefix_shape, relation_embeddings)
        scorer_class = get_scorer_class(config)
        return scorer_class(config, prefix, hidden_size, tuned, checkpointed=recipe.activation_checkpointing)


def initialize_head(recipe: Recipe, scorer: Scorer, backbone: Backbone, train: Objective) -> Tensor | None:
    """Initialise the head of `scorer`, and return its out-of-fold scores if it is fitted."""
    if isinstance(scorer, PretrainingScorer):
        if (
            recipe.start_from == "none"
            and scorer.word_head.load_pretrained_head(backbone.fingerprint) is None
        ):
            logger.info(f"{recipe.backbone} has no masked-language-model head, so a new one is trained")
    elif isinstance(scorer.head, YesHead):
        scorer.head.initialize_from_backbone(backbone.fingerprint)
    elif recipe.head == "fitted" and isinstance(train, ChoiceObjective):
        return fit_head(recipe, scorer, backbone, train)
    return None


def fit_knowledge_weights(
    task: Task, scorer: Scorer, text_scores: Tensor | None
) -> tuple[float, dict[str, float]]:
    """Return the weights of the path scores and view features. A head with `text_scores` is scaled too."""
    train = task.train
    if not (isinstance(train, ChoiceObjective) and train.graph_scores):
        return 1.0, {}
    names = FEATURE_NAMES[task.recipe.view_features]
    start = load_start_path_scorer(task.recipe, task.lineage_tags)
    if start and (*start.view_weights,) == names:
        return start.graph_weight, start.view_weights
    subset = slice(None if text_scores is None else len(text_scores))
    graph_scores = pad_scores(train.graph_scores[subset])
    features = pad_features(train.view_features[subset])
    stacking = fit_stacking(text_scores, graph_scores, torch.tensor(train.labels[subset]), features)
    if text_scores is not None and isinstance(scorer.head, LinearHead):
        scorer.head.weight.data *= stacking.text_weight
        logger.info(
            f"Out of fold, text weighs {stacking.text_weight:.2f} and paths {stacking.graph_weight:.2f}"
        )
    return stacking.graph_weight, dict(zip(names, stacking.feature_weights, strict=True))
