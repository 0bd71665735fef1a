"""The names under which a scorer's tensors are stored, which must not follow a renamed attribute."""

from collections.abc import Mapping

from torch import Tensor

# From a component of a `state_dict` key to the stored one. Any other component is stored as it is.
_STORED_COMPONENTS = {
    "mean": "centre",
    "decoder": "word",
    "node_type_embeddings": "kinds",
    "source_proj": "from_node",
    "edge_proj": "from_edge",
    "name_proj": "names",
    "relation_proj": "relations",
    "exchange_proj": "mix",
    "text_proj": "to_text",
    "graph_proj": "to_graph",
    "hidden_proj": "hidden",
}
_ATTRIBUTE_COMPONENTS = {stored: attribute for attribute, stored in _STORED_COMPONENTS.items()}


def to_stored_names(state_dict: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {_rename_components(key, _STORED_COMPONENTS): value for key, value in state_dict.items()}


def from_stored_names(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {_rename_components(key, _ATTRIBUTE_COMPONENTS): value for key, value in tensors.items()}


def _rename_components(key: str, new_names: Mapping[str, str]) -> str:
    return ".".join(new_names.get(component, component) for component in key.split("."))
