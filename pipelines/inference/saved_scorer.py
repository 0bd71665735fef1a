"""A scorer's trained weights in a directory, with the recipe and the backbone that they belong to."""

import json
from pathlib import Path
from typing import NamedTuple

from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor

from ...infra.files import check_format
from ...models.encoder.backbone import BackboneFingerprint
from ...models.factory import get_scorer_class
from ...models.scoring.config import ScorerConfig
from ...models.scoring.fine_tuning import TunedWeights
from ...models.scoring.prefix import TablePrefix
from ...models.scoring.scorer import Scorer
from ...models.tensor_names import from_stored_names, to_stored_names
from ..config.recipe import FORMAT_1_VALUES, Recipe
from ..schemas import BACKBONE_SCHEMA, SCORER_CONFIG_SCHEMA

FORMAT = 2
METADATA_FILE = "answerer.json"


class SavedScorer(NamedTuple):
    recipe: Recipe
    config: ScorerConfig
    backbone: BackboneFingerprint
    directory: Path

    @classmethod
    def load(cls, directory: Path) -> SavedScorer:
        metadata = json.loads((directory / METADATA_FILE).read_text())
        check_format(metadata["format"], FORMAT, directory)
        config = SCORER_CONFIG_SCHEMA.load(metadata["shape"])
        backbone = BACKBONE_SCHEMA.load(metadata["backbone"])
        recipe = Recipe(**FORMAT_1_VALUES | metadata["recipe"])
        # With a new tokenizer, as in `start_from`, `auto` would now resolve to `pair`.
        if metadata["format"] == 1 and recipe.template == "auto" and _has_double_deberta_separator(directory):
            recipe = recipe.model_copy(update={"template": "prose"})
        return cls(recipe, config, backbone, directory)

    def load_weights(self) -> dict[str, Tensor]:
        return from_stored_names(load_file(self.directory / "weights.safetensors"))

    def build_scorer(self) -> Scorer:
        weights = self.load_weights()
        table = weights["prefix.table"]
        tuned = {name.removeprefix("tuned."): w for name, w in weights.items() if name.startswith("tuned.")}
        tuned_weights = TunedWeights(tuned) if tuned else None
        scorer_class = get_scorer_class(self.config)
        scorer = scorer_class(self.config, TablePrefix(table), table.shape[-1], tuned_weights)
        scorer.load_state_dict(weights)
        return scorer


def _has_double_deberta_separator(directory: Path) -> bool:
    path = directory / "tokenizer.json"  # A pre-trained scorer has none.
    return path.exists() and Tokenizer.from_file(str(path)).encode("a", "b").tokens.count("[SEP]") == 3


def save_scorer(directory: Path, recipe: Recipe, scorer: Scorer, backbone: BackboneFingerprint) -> None:
    """Write `scorer` to `directory`. Of a reparameterised prefix, only the resulting table is stored."""
    metadata = {
        "format": FORMAT,
        "recipe": recipe.dump_active_settings(),
        "shape": SCORER_CONFIG_SCHEMA.dump(scorer.config),
        "backbone": BACKBONE_SCHEMA.dump(backbone),
    }
    (directory / METADATA_FILE).write_text(json.dumps(metadata, indent=2))
    weights = {name: weight for name, weight in scorer.state_dict().items() if not name.startswith("prefix.")}
    weights["prefix.table"] = scorer.prefix()
    tensors = {name: weight.detach().cpu().contiguous() for name, weight in to_stored_names(weights).items()}
    save_file(tensors, directory / "weights.safetensors")
