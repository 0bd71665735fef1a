"""The resource base (equations 1 to 3): for each keyword, an image with its caption and scene graph."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import torch

from ....features.mke import scene_graphs
from ....features.mke.annotations import ImageAnnotations, read_annotations
from ....features.mke.image_files import ImageInspection, find_images, inspect_image
from ....features.mke.resources import ImageResource, search_descriptions
from ....features.store.feast_view import FeastView
from ....features.text.analyzer import LEMMATISER
from ....infra.console import get_logger
from ....infra.downloads import get_downloads_directory
from ....infra.errors import UserError
from ....infra.files import compute_fingerprint, hash_directory_files, hash_file, write_atomically
from ....infra.settings import get_commons_settings
from ...config.recipe import Recipe
from .annotator import MAX_SCENE_TRIPLES, ImageAnnotator, ImageFile
from .frozen_outputs import open_output_store

logger = get_logger(__name__)

_MAX_WARNINGS = 10
_RATE_LIMIT_KEYWORD_COUNT = 5  # This many keywords with unavailable thumbnails indicate a general rate limit.
_INSPECTION_COLUMNS = {"image": pa.string(), "thumbnail": pa.binary(), "error": pa.string()}
_FindResources = Callable[[Sequence[str]], list[ImageResource]]


@dataclass(frozen=True)
class ResourceBase:
    view_name: str = "none"
    by_keyword: dict[str, ImageResource] = field(default_factory=dict)  # Omits keywords with no image.
    paths: dict[str, Path] = field(default_factory=dict)  # By `ImageResource.pixel_hash`.
    skipped: dict[str, str] = field(default_factory=dict)  # The error of each unreadable file.


def acquire_resources(recipe: Recipe, keywords: Sequence[str]) -> ResourceBase:
    if not recipe.active_modalities:
        return ResourceBase()
    if recipe.images == "auto":
        raise UserError("MKE needs an image source: set images=DIRECTORY, images=commons or images=none")
    acquire = _acquire_from_commons if recipe.images == "commons" else _acquire_from_directory
    return acquire(recipe, keywords)


def _acquire_from_directory(recipe: Recipe, keywords: Sequence[str]) -> ResourceBase:
    directory = Path(recipe.images)
    files = find_images(directory)
    annotations = _read_user_annotations(recipe, files)
    images: dict[str, ImageFile] = {}
    stems = defaultdict(list)
    skipped = {}
    for file, inspection in zip(files, _inspect_images([directory / file for file in files]), strict=True):
        if inspection.error:
            skipped[file] = inspection.error
            continue
        display_name = file.encode(errors="replace").decode()  # A file name need not be valid UTF-8.
        image = ImageFile(display_name, directory / file, inspection, ImageAnnotations())
        images.setdefault(inspection.pixel_hash, image).annotations.merge(annotations[file])
        stems[inspection.pixel_hash].append(str(PurePosixPath(file).with_suffix("")))
    for file, reason in list(skipped.items())[:_MAX_WARNINGS]:
        logger.warning(f"{directory / file} is skipped, because {reason}")
    if len(skipped) > _MAX_WARNINGS:
        logger.info(f"{len(skipped):,} files are skipped in total. The run's resources.json lists them")

    def find_resources(missing_keywords: Sequence[str]) -> list[ImageResource]:
        resources = ImageAnnotator(recipe)([*images.values()])
        descriptions = map(_build_description, images.values(), resources, stems.values(), strict=True)
        best_indices = search_descriptions([*descriptions], missing_keywords)
        return [resources[index] if index >= 0 else ImageResource() for index in best_indices]

    source = stems, [(image.file, image.annotations.to_json()) for image in images.values()], LEMMATISER
    view_name, by_keyword = _fill_view(recipe, source, keywords, find_resources, len(keywords) + 1)
    return ResourceBase(view_name, by_keyword, {key: image.path for key, image in images.items()}, skipped)


def _read_user_annotations(recipe: Recipe, files: Sequence[str]) -> Mapping[str, ImageAnnotations]:
    table_paths = [Path(file) for file in (recipe.credits, recipe.captions) if file != "none"]
    scene_graph_path = None if recipe.scene_graphs == "none" else Path(recipe.scene_graphs)
    annotations = read_annotations(files, table_paths, scene_graph_path)
    if recipe.captions != "none" and not any(entry.captions for entry in annotations.values()):
        raise UserError(f"captions={recipe.captions} has no captions for any image in {recipe.images}")
    if scene_graph_path and not any(entry.scene_graph for entry in annotations.values()):
        raise UserError(f"scene_graphs={scene_graph_path} has no triples for any image in {recipe.images}")
    return annotations


def _build_description(image: ImageFile, resource: ImageResource, stems: Sequence[str]) -> str:
    """Return the text that keywords are matched against: captions, scene objects and the file `stems`."""
    objects = []
    for head, relation, tail in resource.scene_graph:
        # A colour is not an object, and would match any image to a question about colours.
        objects += [head] if relation == "has colour" else [head, tail]
    return " ".join([*(image.annotations.captions or [resource.caption]), *dict.fromkeys(objects), *stems])


def _inspect_images(paths: Sequence[Path]) -> list[ImageInspection]:
    def hash_if_readable(path: Path) -> str:
        try:
            return hash_file(path)
        except OSError:
            return ""

    def compute_rows(batch: Sequence[str]) -> list[ImageInspection]:
        return [*executor.map(inspect_image, [path_by_digest[digest] for digest in batch])]

    store = open_output_store("inspections", None, _INSPECTION_COLUMNS)
    with ThreadPoolExecutor(torch.get_num_threads()) as executor:
        digests = [*executor.map(hash_if_readable, paths)]
        path_by_digest = {digest: path for digest, path in zip(digests, paths, strict=True) if digest}
        store.fill_missing([*path_by_digest], compute_rows, "Reading images", batch_size=256)
    rows = store.read_table([*path_by_digest]).to_pylist()
    inspections = {row["key"]: ImageInspection(row["image"], row["thumbnail"], row["error"]) for row in rows}
    return [inspections.get(digest) or ImageInspection("", b"", "it cannot be opened") for digest in digests]


def _acquire_from_commons(recipe: Recipe, keywords: Sequence[str]) -> ResourceBase:
    from ....features.mke.commons import CommonsClient, ThumbnailUnavailableError

    if {recipe.captions, recipe.scene_graphs, recipe.credits} != {"none"}:
        raise UserError("captions, scene_graphs and credits need images=DIRECTORY, not images=commons")
    url, contact = get_commons_settings()
    client = CommonsClient(url, contact)
    annotator = ImageAnnotator(recipe)
    directory = get_downloads_directory() / "commons"
    columns = dict.fromkeys(("file", "source", "licence", "image"), pa.string()) | {"thumbnail": pa.binary()}
    # This store is separate from the resource base, so that changing the captioner repeats no request.
    store = open_output_store("commons", url, columns)

    @cache  # A batch is repeated after one of its keywords is skipped.
    def download_image(keyword: str) -> tuple[Any, ...]:
        if not (match := client.find_image(keyword)):
            return "", "", "", "", b""
        with write_atomically(directory / match.inspection.pixel_hash) as temp_path:
            temp_path.write_bytes(match.content)
        return (
            match.title,
            match.source,
            match.licence,
            match.inspection.pixel_hash,
            match.inspection.thumbnail,
        )

    def find_resources(missing_keywords: Sequence[str]) -> list[ImageResource]:
        store.fill_missing(missing_keywords, lambda keys: [*map(download_image, keys)], "Querying Commons", 4)
        rows = store.read_table(missing_keywords).to_pylist()
        images = {}
        for row in rows:
            if key := row["image"]:
                credit = ImageAnnotations(source=row["source"], licence=row["licence"])
                inspection = ImageInspection(key, row["thumbnail"])
                images[key] = ImageFile(row["file"], directory / key, inspection, credit)
        resources = dict(zip(images, annotator([*images.values()]), strict=True))
        return [resources.get(row["image"], ImageResource()) for row in rows]

    # A stored row is permanent, so a skipped keyword gets none, and the next run queries it again.
    for _ in range(_RATE_LIMIT_KEYWORD_COUNT):
        try:
            view_name, by_keyword = _fill_view(recipe, url, keywords, find_resources, batch_size=256)
        except ThumbnailUnavailableError as error:
            logger.warning(f"{error}. The keyword has no image in this run")
            keywords = [keyword for keyword in keywords if keyword != error.keyword]
        else:
            paths = {resource.pixel_hash: directory / resource.pixel_hash for resource in by_keyword.values()}
            return ResourceBase(view_name, by_keyword, paths)
    raise UserError(
        f"Wikimedia Commons serves no thumbnail for {_RATE_LIMIT_KEYWORD_COUNT} keywords, which indicates a "
        "rate limit or an outage. Run the same command later to resume"
    )


def _fill_view(
    recipe: Recipe, source: object, keywords: Sequence[str], find_resources: _FindResources, batch_size: int
) -> tuple[str, dict[str, ImageResource]]:
    """Add the missing `keywords` to the feature view of `source`, and return its name and their resources."""

    def compute_rows(batch: Sequence[str]) -> list[tuple[Any, ...]]:
        return [resource.to_cells() for resource in find_resources(batch)]

    def validate_rows(rows: pa.Table) -> None:
        from ....features.mke.validation import check_resources

        check_resources(rows)

    models = [(name, hash_directory_files(name)) for name in (recipe.captioner, recipe.detector)]
    fingerprint = compute_fingerprint(source, models, scene_graphs.REVISION, MAX_SCENE_TRIPLES)
    view = FeastView("resources", fingerprint)
    view.fill_missing(keywords, compute_rows, "Finding images", batch_size, validate_rows)
    rows = view.read_offline(keywords).to_pylist() if keywords else []
    return view.view_name, {row["key"]: ImageResource.from_row(row) for row in rows if row["image"]}
