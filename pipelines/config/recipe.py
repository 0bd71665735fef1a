"""A recipe holds every setting of a run. docs/recipes.md explains each key."""

import re
from collections.abc import Collection, Mapping, Set
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from ...features.data.answers import AnswerFormat
from ...features.data.benchmarks import BENCHMARKS
from ...features.data.column_names import format_column_mapping
from ...features.data.datasets import get_sample_directory
from ...features.data.tables import get_table_stem
from ...features.retrieval.pairs import Views
from ...features.retrieval.self_view import SelfViewRule
from ...infra.errors import UserError
from .mke_settings import PATH_KEYS, MkeSettings
from .settings import NonEmptyText, NonNegativeAmount, read_settings, require_pattern


def _format_column_mapping(value: Any) -> Any:
    """Return the `columns` setting `value`, which YAML may give as a mapping, as text."""
    if not isinstance(value, Mapping):
        return value
    return format_column_mapping(
        {role: [name] if isinstance(name, str) else name for role, name in value.items()}
    )


Columns = Annotated[NonEmptyText, BeforeValidator(_format_column_mapping)]
Name = Annotated[str, require_pattern(r"\w[\w.-]*", "letters and digits, with only _ . or - between them")]
Device = Literal["auto", "cpu", "cuda"]

# These values are never paths, even if a file of that name exists.
_RESERVED_VALUES = ("auto", "none", "conceptnet", "commons")
# These keys do not affect the result, so a run that ran out of memory can resume with other values.
EXECUTION_KEYS = {
    "device",
    "devices",
    "attention",
    "batch_tokens",
    "activation_checkpointing",
    "cache",
    "checkpoint_seconds",
    "encoding",  # The fingerprints of the decoded questions and graph cover it.
}
# The behaviour of format 1, for keys that it does not have and whose defaults differ.
FORMAT_1_VALUES = {"path_scorer": False, "view_features": "none", "image_weighting": "equal"}


class Recipe(MkeSettings):
    data: NonEmptyText = "sample"
    graph: NonEmptyText = "auto"
    backbone: NonEmptyText = "sentence-transformers/all-MiniLM-L6-v2"
    views: Literal["auto", Views] = "auto"
    train_size: PositiveInt | Literal["all"] = "all"
    epochs: NonNegativeInt | Literal["auto"] = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    name: Name = "auto"

    answer_format: AnswerFormat = "auto"
    encoding: NonEmptyText = "auto"
    columns: Columns = "auto"
    names: NonEmptyText = "auto"
    path_scorer: bool | Literal["auto"] = "auto"
    view_features: Literal["auto", "none", "links", "consensus"] = "auto"
    self_view: SelfViewRule = "relevant"
    dictionary: NonEmptyText = "none"
    aliases: NonEmptyText = "none"
    m: Annotated[int, Field(ge=0, le=100)] = 3
    siblings: Literal["keep", "exclude"] = "keep"
    facts: Annotated[int, Field(ge=0, le=100)] = 3
    layout: Literal["separate", "joint", "unimc"] = "separate"
    template: Literal["auto", "pair", "prose"] = "auto"
    max_tokens: Annotated[int, Field(ge=16)] = 512

    model: Literal["mvp", "mke"] = "mvp"
    start_from: NonEmptyText = "none"
    revision: NonEmptyText = "main"
    tuning: Literal["prefix", "full"] = "prefix"
    prefix_length: NonNegativeInt = 32
    prefix_form: Literal["table", "mlp"] = "table"
    prefix_init: Literal["random", "relation"] = "random"
    tuned_layers: PositiveInt | Literal["all"] = 2
    readout: Literal["first", "first+choice", "first+stem+choice"] = "first+choice"
    readout_layer: PositiveInt | Literal["auto", "last"] = "auto"
    head: Literal["fitted", "random"] = "fitted"

    batch_size: PositiveInt = 8
    learning_rate: NonNegativeAmount = 4e-2
    head_learning_rate: NonNegativeAmount = 3e-4
    backbone_learning_rate: NonNegativeAmount = 2e-5
    weight_decay: NonNegativeAmount = 0.0
    schedule: Literal["linear", "constant"] = "linear"
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.02
    gradient_clipping: NonNegativeAmount = 1.0
    evaluations_per_epoch: PositiveInt = 2
    patience: PositiveInt | Literal["none"] = 4

    device: Device = "auto"
    devices: PositiveInt = 1
    precision: Literal["auto", "fp32", "bf16", "int8"] = "auto"
    attention: Literal["auto", "triton", "torch"] = "auto"
    batch_tokens: PositiveInt | Literal["auto"] = "auto"
    activation_checkpointing: bool = False
    cache: bool = True
    checkpoint_seconds: NonNegativeAmount = 60

    def fill_defaults(self) -> Recipe:
        """Return this recipe with the graph and the name filled in, and with absolute paths."""
        sample_directory = get_sample_directory(self.data)
        is_builtin = sample_directory or self.data in BENCHMARKS
        data = self.data if is_builtin else _to_absolute_path(self.data)
        graph = _to_absolute_path(self.graph)
        if graph == "auto" and is_builtin:
            graph = str(sample_directory / "graph.csv") if sample_directory else "conceptnet"
        source = Path(graph if data == "none" else data)
        stem = source.name if source.is_dir() else get_table_stem(source)
        default_name = re.sub(r"[^\w.-]+", "-", stem).strip(".-") or "model"
        # `views=none` asks for no knowledge, unless the graph is read in another way.
        reads_graph = self.views != "none" or data == "none" or (self.model == "mke" and self.max_nodes > 0)
        changes: dict[str, Any] = {
            "data": data,
            "graph": graph,
            **{
                key: _to_absolute_path(getattr(self, key))
                for key in ("backbone", "dictionary", "aliases", "names", *PATH_KEYS)
            },
            "views": "none" if graph == "none" else self.views,
            "path_scorer": graph != "none"
            and (reads_graph if self.path_scorer == "auto" else self.path_scorer),
            "name": default_name if self.name == "auto" else self.name,
        }
        if not changes["path_scorer"]:  # The features read the path scorer's links.
            if self.view_features not in ("auto", "none"):
                raise UserError(f"view_features={self.view_features} needs a graph and path_scorer=true")
            changes["view_features"] = "none"
        if self.view_features == "consensus" and self.views == "multi-hop":
            raise UserError("view_features=consensus cannot be combined with views=multi-hop. Omit one")
        if self.tuning == "full":
            changes.update(prefix_length=0, prefix_form="table", prefix_init="random", tuned_layers="all")
        if self.model == "mke":
            changes |= self._get_mke_defaults(sample_directory)
        return self.model_copy(update=changes)

    def _get_mke_defaults(self, sample_directory: Path | None) -> dict[str, str]:
        if self.layout != "separate":
            raise UserError(f"layout={self.layout} is not for MKE, which gives each choice its own subgraph")
        defaults = {}
        if self.keyword_source == "auto":
            defaults["keyword_source"] = "context" if self.data == "siqa" else "question"
        if self.images == "auto" and sample_directory and self.data == "mke-sample":
            files = {"images": "images", "captions": "captions.csv", "scene_graphs": "scene_graphs.json"}
            defaults |= {key: str(sample_directory / name) for key, name in files.items()}
        return defaults

    def dump_active_settings(self) -> dict[str, Any]:
        """Return the settings as a dictionary, with MKE's keys only if `model` is mke."""
        return self.model_dump(exclude=set() if self.model == "mke" else set(MkeSettings.model_fields))

    def dump_result_settings(self, exclude: Set[str] = frozenset()) -> dict[str, Any]:
        """Return the settings that identify a checkpoint or a search, given the name of its feature view."""
        # That name and the questions' fingerprints cover these keys, which format 1 does not have.
        excluded = EXECUTION_KEYS | {"path_scorer", "aliases", "columns", "names", *exclude}
        unchanged = {key for key, value in FORMAT_1_VALUES.items() if getattr(self, key) == value}
        unread = set() if self.model == "mke" else {"image_weighting"}
        return self.model_dump(exclude=excluded | unchanged | unread)

    @property
    def text_views(self) -> Views:
        """These are the `views` of a recipe that training has resolved."""
        return cast("Views", self.views)

    @property
    def read_views(self) -> Views:
        """These are the views that a trained model reads, as text or as features."""
        return "multi" if self.view_features == "consensus" else self.text_views

    def to_mlflow_params(self) -> dict[str, Any]:
        """Return the active settings under a prefix, because `mlflow run` already logs the bare keys."""
        return {f"recipe.{key}": value for key, value in self.dump_active_settings().items()}

    @property
    def learning_rates(self) -> dict[str, float]:
        """The peak learning rate of each of a scorer's module groups."""
        body_rate = self.backbone_learning_rate if self.tuning == "full" else self.learning_rate
        return {"body": body_rate, "head": self.head_learning_rate, "network": self.network_learning_rate}

    def get_max_batch_tokens(self, device_type: str) -> int:
        if self.batch_tokens != "auto":
            return self.batch_tokens
        return 3072 if device_type == "cpu" else 8192


def _to_absolute_path(value: str) -> str:
    path = Path(value).expanduser()
    return str(path.absolute()) if value not in _RESERVED_VALUES and path.exists() else value


def read_recipe_settings(recipe: str | Path | Recipe, allowed_keys: Collection[str]) -> dict[str, Any]:
    """Return the keys that `recipe` sets. It is a shipped recipe's name, a YAML file or a `Recipe`."""
    if isinstance(recipe, Recipe):
        return recipe.model_dump(exclude_unset=True)
    return read_settings(recipe, allowed_keys)
