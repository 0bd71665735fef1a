"""Packages a model for MLflow's pyfunc flavour, and adds it to the registry."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema

from ...infra.console import get_logger
from ...infra.model_registry import register_directory
from ..evaluation.metrics import Accuracy
from ..inference.bundle import ModelBundle
from ..inference.lineage import ModelLineage
from ..inference.predictor import EnsembleSpec
from ..inference.serving_requests import INPUT_EXAMPLE
from ..records import Trained
from .model_card import format_model_card

logger = get_logger(__name__)

MODEL_SCRIPT = """from mlflow.models import set_model

from mvpqa.pipelines.pyfunc import AnswererModel

set_model(AnswererModel())
"""

# `parse_questions` validates the input. See its module for why there is no input schema.
SIGNATURE = ModelSignature(
    outputs=Schema(
        [
            ColSpec("string", "id"),
            ColSpec("long", "answer"),
            ColSpec("string", "text"),
            ColSpec(Array(DataType.double), "probabilities"),
            ColSpec(Array(AnyType()), "knowledge"),
            ColSpec(Array(AnyType()), "images"),
            ColSpec(Array(DataType.string), "truncated", required=False),
            ColSpec(Array(Array(DataType.long)), "indistinguishable_choices", required=False),
            ColSpec("boolean", "abstained"),
            ColSpec("double", "unanswerable_probability"),
            ColSpec("string", "fallback", required=False),
            ColSpec(Array(DataType.double), "graph_scores"),
            ColSpec(Array(AnyType()), "evidence"),
            ColSpec(Array(AnyType()), "members", required=False),
        ]
    ),
)

# What answering imports. Feast, DeepSpeed and Great Expectations are for training only.
REQUIREMENTS = (
    "filelock",
    "huggingface-hub",
    "mlflow",
    "numpy",
    "pandas",
    "platformdirs",
    "pyarrow",
    "pydantic",
    "pyyaml",
    "rank-bm25",
    "regex",
    "rich",
    "safetensors",
    "scipy",
    "simplemma",
    "tokenizers",
    "torch",
    "transformers",
)
MKE_REQUIREMENTS = ("yake",)


def register_model(
    name: str,
    members: Sequence[ModelBundle],
    lineage: ModelLineage,
    accuracy: Accuracy,
    ensemble: EnsembleSpec | None = None,
    tags: Mapping[str, Any] = {},
) -> str:
    """Register `members` as a version of `name`, and return its URI. A single model has no `ensemble`."""
    card = format_model_card(name, members, lineage, accuracy, ensemble)
    backbones = ", ".join(dict.fromkeys(member.backbone.name for member in members))
    one_at_a_time = bool(ensemble and ensemble.one_at_a_time)
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        for index, member in enumerate(members):
            member_directory = EnsembleSpec.get_member_directory(directory, index) if ensemble else directory
            member_directory.mkdir(parents=True, exist_ok=True)
            member.save(member_directory)
        if ensemble:
            ensemble.save(directory)
        lineage.save(directory)
        (directory / "README.md").write_text(card, encoding="utf-8")
        return register_directory(
            name,
            directory,
            script=MODEL_SCRIPT,
            signature=SIGNATURE,
            input_example=INPUT_EXAMPLE,
            # MLflow logs these as run parameters, where a bare `backbone` would clash with the recipe's.
            config={"serving_device": "auto", "serving_backbone": "", "serving_one_at_a_time": one_at_a_time},
            requirements=REQUIREMENTS + MKE_REQUIREMENTS * any(member.mke for member in members),
            description=card,
            tags={**lineage.tags, **accuracy.to_metrics("dev_accuracy"), "backbone": backbones, **tags},
        )


def summarize_model(
    run_id: str, uri: str, members: Sequence[ModelBundle], lineage: ModelLineage, accuracy: Accuracy
) -> Trained:
    """Return the record of the registered `members`, and log the caveats of their dev `accuracy`."""
    for note in lineage.notes:
        logger.info(note)
    return Trained(
        run_id=run_id,
        model_uri=uri,
        dev_accuracy=accuracy.value,
        dev_interval=list(accuracy.interval),
        trainable_parameters=sum(member.count_parameters() for member in members),
        oracle=lineage.is_oracle,
        generated=lineage.is_generated,
    )
