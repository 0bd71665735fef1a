"""The Feast repository's definitions: a feature view for each kind of row and each set of inputs.

mvpqa copies this file into the repository, where `feast apply` runs it, so it must not import mvpqa.
"""

from pathlib import Path

from feast import Entity, FeatureView, Field, FileSource, ValueType
from feast.types import Array, Bytes, Int32, String

pair = Entity(
    name="pair", join_keys=["key"], value_type=ValueType.STRING, description="A question and a choice"
)
keyword = Entity(name="keyword", join_keys=["key"], value_type=ValueType.STRING, description="A lemma")

# An edge is its tab-separated head, relation and tail. An empty string means no edge.
_KNOWLEDGE = [
    Field(name="stem", dtype=String, description="The context and the question"),
    Field(name="choice", dtype=String),
    Field(name="self_view", dtype=String, description="An edge"),
    Field(name="consensus_view", dtype=Array(String), description="An edge a neighbour, the nearest first"),
    Field(name="facts", dtype=Array(String), description="Sentences from the book, the best first"),
    Field(name="paths", dtype=Array(String), description="Two edges a path, the best first"),
]
_LINKS = [
    Field(name="stem_entities", dtype=Array(String), description="Linked concepts, the most salient first"),
    Field(name="choice_entities", dtype=Array(String)),
    Field(name="relation_paths", dtype=Bytes, description="Fixed-size records that index the graph's edges"),
]
_RESOURCES = [
    Field(name="image", dtype=String, description="A hash of the pixels, or empty if there is no image"),
    Field(name="file", dtype=String),
    Field(name="source", dtype=String),
    Field(name="licence", dtype=String),
    Field(name="caption", dtype=String),
    Field(name="scene_graph", dtype=Array(String), description="Edges"),
    Field(name="thumbnail", dtype=Bytes, description="A JPEG"),
]
_SUBGRAPHS = [
    Field(name="size", dtype=Int32, description="The number of nodes"),
    Field(name="nodes", dtype=Array(String)),
    Field(name="kinds", dtype=Array(Int32), description="Of the choice 1, question 2, scene 3, or other 4"),
    Field(name="edges", dtype=Array(Int32), description="The numbers of each head, relation and tail"),
    Field(name="predicates", dtype=Array(String), description="Relations, numbered on from the graph's"),
]
KINDS = {
    "knowledge": (pair, _KNOWLEDGE),
    "paths": (pair, _KNOWLEDGE + _LINKS),
    "resources": (keyword, _RESOURCES),
    "subgraphs": (pair, _SUBGRAPHS),
}


def build_feature_view(directory: Path) -> FeatureView:
    entity, features = KINDS[directory.name.split("_")[0]]
    source = FileSource(name=f"{directory.name}_files", path=str(directory), timestamp_field="stored_at")
    schema = [Field(name="key", dtype=String), *features]
    return FeatureView(name=directory.name, entities=[entity], schema=schema, source=source)


# `feast apply` discovers feature views among a module's globals.
_VIEW_DIRECTORIES = {path.parent for path in Path(__file__).resolve().parent.glob("data/*/*.parquet")}
globals().update({directory.name: build_feature_view(directory) for directory in _VIEW_DIRECTORIES})
