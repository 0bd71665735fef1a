"""The recipe keys that only MKE reads. docs/mke.md explains each key."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from .settings import NonEmptyText, NonNegativeAmount, Settings

MODALITIES = ("image", "caption", "scene")
# The keys whose value names a file, a directory or a model.
PATH_KEYS = (
    *("images", "captions", "scene_graphs", "credits", "captioner", "detector"),
    *(f"{kind}_encoder" for kind in (*MODALITIES, "node")),
)


class MkeSettings(Settings):
    images: NonEmptyText = "auto"
    captions: NonEmptyText = "none"
    scene_graphs: NonEmptyText = "none"
    credits: NonEmptyText = "none"
    captioner: NonEmptyText = "Salesforce/blip-image-captioning-base"
    detector: NonEmptyText = "facebook/detr-resnet-50"
    keywords: Annotated[int, Field(ge=1, le=20)] = 2
    keyword_source: Literal["auto", "question", "context"] = "auto"
    image_weighting: Literal["relevance", "equal"] = "relevance"

    modalities: Literal[
        "all", "none", "image", "caption", "scene", "image+caption", "image+scene", "caption+scene"
    ] = "all"
    fusion: Literal["both", "text", "graph", "none"] = "both"
    max_nodes: Annotated[int, Field(ge=0, le=2000)] = 200
    image_encoder: NonEmptyText = "google/vit-base-patch16-224"
    caption_encoder: NonEmptyText = "FacebookAI/roberta-base"
    scene_encoder: NonEmptyText = "FacebookAI/roberta-base"
    node_encoder: NonEmptyText = "sentence-transformers/all-MiniLM-L6-v2"
    graph_width: Annotated[int, Field(ge=4, multiple_of=4)] = 200
    graph_layers: NonNegativeInt = 1
    interaction_layers: PositiveInt = 5
    network_learning_rate: NonNegativeAmount = 1e-3

    @property
    def active_modalities(self) -> list[str]:
        selected = MODALITIES if self.modalities == "all" else self.modalities.split("+")
        return [modality for modality in MODALITIES if modality in selected and self.images != "none"]
