"""Readers of user-supplied image annotations: captions, credits and scene graphs."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from ...infra.console import get_logger
from ...infra.errors import UserError
from ..data.cells import UnreadableCell, make_row_error
from ..data.tables import read_rows, report_ignored_columns
from ..data.text_files import read_lines
from ..graph.graph import Triple

logger = get_logger(__name__)

_FILE_COLUMNS = ("file", "file_name", "file name", "filename", "image")
_ANNOTATION_COLUMNS = ("caption", "source", "licence", "license")


@dataclass
class ImageAnnotations:
    captions: list[str] = field(default_factory=list)
    scene_graph: list[Triple] = field(default_factory=list)
    source: str = ""
    licence: str = ""

    def merge(self, other: ImageAnnotations) -> None:
        """Add the annotations of `other`. Existing values take precedence."""
        self.captions = [*dict.fromkeys(self.captions + other.captions)]
        self.scene_graph = [*dict.fromkeys(self.scene_graph + other.scene_graph)]
        self.source = self.source or other.source
        self.licence = self.licence or other.licence

    def to_json(self) -> dict[str, Any]:
        content = {"captions": self.captions, "scene_graph": [*map(list, self.scene_graph)]}
        return content | {"source": self.source, "licence": self.licence}


_NamedAnnotations = Iterator[tuple[str, ImageAnnotations]]


def read_annotations(
    files: Sequence[str], tables: Iterable[Path], scene_graphs: Path | None
) -> dict[str, ImageAnnotations]:
    """Return the annotations of each of `files`. `tables` are tables or COCO files of captions or credits."""
    sources = [(path, _read_table_or_coco(path)) for path in tables]
    if scene_graphs:
        sources.append((scene_graphs, _read_json(scene_graphs, "Visual Genome", _parse_visual_genome)))
    annotations = {file: ImageAnnotations() for file in files}
    files_by_alias = defaultdict(list)
    for file in files:
        for alias in set(map(_normalize_name, (file, PurePosixPath(file).name, PurePosixPath(file).stem))):
            files_by_alias[alias].append(file)
    for path, records in sources:
        has_match = False
        unmatched_names = {}
        for name, record in records:
            # A path may be relative to an ancestor of the image directory.
            parts = _normalize_name(name).split("/")
            candidates = (files_by_alias.get("/".join(parts[start:])) for start in range(len(parts)))
            matches = [name] if name in annotations else next(filter(None, candidates), [])
            if len(matches) > 1:
                raise UserError(f"{path}: {name} could be {matches[0]} or {matches[1]}. Use its full path")
            if matches:
                annotations[matches[0]].merge(record)
                has_match = True
            else:
                unmatched_names[name] = None
        if not has_match:
            raise UserError(f"{path} names none of the images in the directory, such as {files[0]}")
        if count := len(unmatched_names):
            example = next(iter(unmatched_names))
            logger.info(f"{path} names {count:,} images that are not in the directory, such as {example}")
    return annotations


def _normalize_name(name: str) -> str:
    """Normalise `name`. Visual Genome's image ids are numbers, which file names may pad with zeros."""
    normalized = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    return normalized.lstrip("0") if normalized.isdecimal() else normalized


def _clean_text(value: Any) -> str:
    return " ".join(str("" if value is None else value).split())


def _read_table_or_coco(path: Path) -> _NamedAnnotations:
    is_json = path.name.lower().endswith((".json", ".json.gz"))
    return _read_json(path, "COCO", _parse_coco) if is_json else _read_table(path)


def _read_table(path: Path) -> _NamedAnnotations:
    supported_columns = _FILE_COLUMNS + _ANNOTATION_COLUMNS
    ignored_columns = {}
    for row_number, row in read_rows(path, supported_columns):
        for column, cell in row.items():
            if column not in supported_columns:
                ignored_columns[column] = None
            elif isinstance(cell, UnreadableCell):
                raise make_row_error(path, row_number, f"{column} {cell.cause}")
        if row.keys().isdisjoint(_ANNOTATION_COLUMNS):
            raise UserError(f"{path} has none of these columns: {', '.join(_ANNOTATION_COLUMNS)}")
        names = (str(row.get(column) or "").strip() for column in _FILE_COLUMNS)
        if not (name := next(filter(None, names), "")):
            raise make_row_error(path, row_number, f"it names no image in any of: {', '.join(_FILE_COLUMNS)}")
        caption, source, *licences = (_clean_text(row.get(column)) for column in _ANNOTATION_COLUMNS)
        yield name, ImageAnnotations([caption] if caption else [], [], source, max(licences))
    report_ignored_columns(path, ignored_columns)


def _read_json(path: Path, format_name: str, parser: Callable[[Any], _NamedAnnotations]) -> _NamedAnnotations:
    try:
        yield from parser(json.loads("".join(read_lines(path))))
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error
    except RecursionError:
        raise UserError(f"{path} is not in {format_name}'s format: its JSON is nested too deeply") from None
    except (LookupError, TypeError, AttributeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise UserError(f"{path} is not in {format_name}'s format ({cause})") from error


def _parse_coco(content: Any) -> _NamedAnnotations:
    licences = {entry["id"]: entry.get("url") or entry.get("name") for entry in content.get("licenses", ())}
    captions = defaultdict(list)
    for entry in content["annotations"]:
        captions[str(entry["image_id"])].append(_clean_text(entry["caption"]))
    for image in content["images"]:
        source = _clean_text(image.get("flickr_url") or image.get("coco_url"))
        licence = _clean_text(licences.get(image.get("license"))).replace("\\/", "/")
        file_name = image["file_name"]
        yield file_name, ImageAnnotations([*filter(None, captions[str(image["id"])])], [], source, licence)


def _parse_visual_genome(content: Any) -> _NamedAnnotations:
    """Parse `relationships.json`, which inlines objects, or `scene_graphs.json`, which has object ids."""
    for image in content:
        objects = {entry["object_id"]: entry for entry in image.get("objects", ())}
        triples = []
        for edge in image["relationships"]:
            nodes = (edge.get(role) or objects[edge[f"{role}_id"]] for role in ("subject", "object"))
            head, tail = (node.get("name") or next(iter(node.get("names", ())), "") for node in nodes)
            triples.append(Triple(*(_clean_text(name).lower() for name in (head, edge["predicate"], tail))))
        yield str(image["image_id"]), ImageAnnotations(scene_graph=[*filter(all, triples)])
