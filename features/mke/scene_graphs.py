"""A scene graph (equation 3) from a detector's boxes: each object's colour, relative size and position."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from PIL import Image

from ..graph.graph import Triple

# Increment this with any change to the generated triples.
REVISION = 1
Box = tuple[float, float, float, float]  # Left, top, right and bottom, in pixels.

_MAX_OBJECTS = 5
# Each hue's exclusive upper bound, in degrees.
_HUE_BOUNDS = (15, 42, 70, 170, 260, 300, 340, 361)
_HUE_NAMES = ("red", "orange", "yellow", "green", "blue", "purple", "pink", "red")


def build_scene_graph(image: Image.Image, detections: Sequence[tuple[str, Box]]) -> list[Triple]:
    """Describe the first detection of each name in `detections`, which are sorted most confident first."""
    boxes: dict[str, Box] = {}
    for name, (left, top, right, bottom) in detections:
        box = max(left, 0), max(top, 0), min(right, image.width), min(bottom, image.height)
        if min(box[2] - box[0], box[3] - box[1]) >= 1 and len(boxes) < _MAX_OBJECTS:
            boxes.setdefault(name.lower(), box)
    triples = [Triple(name, "has colour", _classify_colour(image, box)) for name, box in boxes.items()]
    for small, large in combinations(sorted(boxes, key=lambda name: _compute_area(boxes[name])), 2):
        triples.append(_build_spatial_triple(small, boxes[small], large, boxes[large]))
        if _compute_area(boxes[large]) >= 2 * _compute_area(boxes[small]):
            triples.append(Triple(large, "larger than", small))
    return triples


def _compute_area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def _build_spatial_triple(small: str, small_box: Box, large: str, large_box: Box) -> Triple:
    left, top = map(max, small_box[:2], large_box[:2], strict=True)
    right, bottom = map(min, small_box[2:], large_box[2:], strict=True)
    if _compute_area((left, top, right, bottom)) >= 0.9 * _compute_area(small_box):
        return Triple(small, "within", large)
    dx = small_box[0] + small_box[2] - large_box[0] - large_box[2]
    dy = small_box[1] + small_box[3] - large_box[1] - large_box[3]
    relation, offset = ("left of", dx) if abs(dx) >= abs(dy) else ("above", dy)
    return Triple(small, relation, large) if offset < 0 else Triple(large, relation, small)


def _classify_colour(image: Image.Image, box: Box) -> str:
    """Return the most frequent colour in the centre of `box`, whose margins are mostly background."""
    left, top, right, bottom = box
    x_margin = (right - left) / 4
    y_margin = (bottom - top) / 4
    centre_box = left + x_margin, top + y_margin, right - x_margin, bottom - y_margin
    crop = image.resize((24, 24), Image.Resampling.NEAREST, centre_box)
    hue, saturation, value = np.asarray(crop.convert("HSV")).reshape(-1, 3).T / 255
    names = np.array(_HUE_NAMES)[np.searchsorted(_HUE_BOUNDS, hue * 360, side="right")]
    is_achromatic = saturation < 0.2
    masks = [value < 0.2, is_achromatic & (value > 0.8), is_achromatic, (names == "orange") & (value < 0.7)]
    names = np.select(masks, ["black", "white", "grey", "brown"], names)
    colours, counts = np.unique(names, return_counts=True)
    return str(colours[counts.argmax()])
