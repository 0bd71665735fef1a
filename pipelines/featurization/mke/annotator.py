"""Annotates each image with a caption, a scene graph and a credit. Models supply what the user did not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa

from ....features.graph.graph import Triple
from ....features.mke.annotations import ImageAnnotations
from ....features.mke.image_files import ImageInspection, open_image
from ....features.mke.resources import UNKNOWN_LICENCE, ImageResource
from ....features.mke.scene_graphs import REVISION, build_scene_graph
from ....models.encoder.backbone import select_device
from ....models.mke.vision import Captioner, Detector
from ...config.recipe import Recipe
from .frozen_outputs import get_model_version, open_output_store

# The limit keeps a scene graph's text short, and reserves subgraph nodes for the knowledge graph.
MAX_SCENE_TRIPLES = 32


@dataclass(frozen=True)
class ImageFile:
    file: str
    path: Path
    inspection: ImageInspection
    annotations: ImageAnnotations


class ImageAnnotator:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        # These must not refer to self, or a reference cycle would keep the models in memory during training.
        self._load_captioner = cache(lambda: Captioner(recipe.captioner, select_device(recipe.device)))
        self._load_detector = cache(lambda: Detector(recipe.detector, select_device(recipe.device)))

    def __call__(self, images: Sequence[ImageFile]) -> list[ImageResource]:
        without_caption = [image for image in images if not image.annotations.captions]
        without_graph = [image for image in images if not image.annotations.scene_graph]
        captions = _run_model("captioner", self._recipe.captioner, without_caption, self._generate_captions)
        graphs = _run_model("detector", self._recipe.detector, without_graph, self._generate_scene_graphs)
        resources = []
        for image in images:
            key, thumbnail, _ = image.inspection
            source = image.annotations.source or image.file
            licence = image.annotations.licence or UNKNOWN_LICENCE
            caption = (image.annotations.captions or captions.get(key, [""]))[0]
            triples = image.annotations.scene_graph or [*map(Triple.from_cell, graphs.get(key, ()))]
            scene_graph = tuple(triples[:MAX_SCENE_TRIPLES])
            resources.append(ImageResource(key, image.file, source, licence, caption, scene_graph, thumbnail))
        return resources

    def _generate_captions(self, paths: Sequence[Path]) -> list[list[str]]:
        return [[caption] for caption in self._load_captioner()([*map(open_image, paths)])]

    def _generate_scene_graphs(self, paths: Sequence[Path]) -> list[list[str]]:
        graphs = (build_scene_graph(image, self._load_detector()(image)) for image in map(open_image, paths))
        return [[*map(Triple.to_cell, graph)] for graph in graphs]


def _run_model(
    role: str, name: str, images: Sequence[ImageFile], generate: Callable[[Sequence[Path]], list[list[str]]]
) -> Mapping[str, list[str]]:
    """Return the texts of the model `name` by image hash. `generate` computes those that are not stored."""
    if name == "none" or not images:
        return {}
    store = open_output_store(role, (get_model_version(name), REVISION), {"texts": pa.list_(pa.string())})
    paths = {image.inspection.pixel_hash: image.path for image in images}
    description = f"Running the {role}"
    store.fill_missing([*paths], lambda keys: [*zip(generate([paths[key] for key in keys]))], description, 8)
    return dict(zip(paths, store.read_table([*paths])["texts"].to_pylist(), strict=True))
