"""An image of the resource base, and the search of a directory's images by keyword."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from ..graph.graph import Triple
from ..retrieval.bm25 import Bm25
from ..text.analyzer import ANALYZER

UNKNOWN_LICENCE = "unknown"

# A scene graph omits what its detector has no class for, so a lone "person" does not describe the image.
_UNLISTED_OBJECT_COUNT = 2


@dataclass(frozen=True)
class ImageResource:
    pixel_hash: str = ""  # A hash of the pixels. It is empty for a keyword that has no image.
    file: str = ""
    source: str = ""
    licence: str = ""
    caption: str = ""
    scene_graph: tuple[Triple, ...] = ()
    thumbnail: bytes = b""

    @property
    def scene_text(self) -> str:
        return " ".join(f"{' '.join(triple)}." for triple in self.scene_graph)

    def compute_relevance(self, terms: Set[str]) -> float:
        """Return the largest share of a description's words that are among a question's `terms`.

        The descriptions are the caption, the scene's objects, and the name of the file and of each directory.
        """

        def compute_share(text: str, unlisted_count: int = 0) -> float:
            words = {term for term in ANALYZER.extract_terms(text) if not term.isdigit()}
            return len(words & terms) / max(len(words) + unlisted_count, 1)

        objects = " ".join(head for head, _, _ in self.scene_graph)
        texts = self.caption, *PurePosixPath(self.file.rpartition(".")[0]).parts
        return max(compute_share(objects, _UNLISTED_OBJECT_COUNT), *map(compute_share, texts))

    def to_row(self) -> dict[str, Any]:
        """Return the stored columns, in the order of the feature view."""
        scene_graph = [*map(Triple.to_cell, self.scene_graph)]
        return self.to_json() | {"scene_graph": scene_graph, "thumbnail": self.thumbnail}

    def to_cells(self) -> tuple[Any, ...]:
        return tuple(self.to_row().values())

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> ImageResource:
        cells = row["image"], row["file"], row["source"], row["licence"], row["caption"]
        return cls(*cells, tuple(map(Triple.from_cell, row["scene_graph"] or ())), row["thumbnail"])

    def to_json(self) -> dict[str, Any]:
        record = {"image": self.pixel_hash, "file": self.file, "source": self.source, "licence": self.licence}
        return record | {"caption": self.caption, "scene_graph": [*map(list, self.scene_graph)]}


def search_descriptions(descriptions: Sequence[str], keywords: Sequence[str]) -> list[int]:
    """Return the index of BM25's best match in `descriptions` for each of `keywords`, or -1 for none."""
    index = Bm25([ANALYZER.extract_terms(text) for text in descriptions])
    queries = [keyword.split() for keyword in keywords]
    return index.search(queries, [[]] * len(queries), np.arange(len(queries)), 1)[0][:, 0].tolist()
