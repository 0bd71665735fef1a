"""The stored form of the model's value objects, which several file formats share."""

from ..infra.schema import Schema
from ..models.encoder.backbone import BackboneFingerprint
from ..models.scoring.config import MkeConfig, ScorerConfig

BACKBONE_SCHEMA = Schema(
    BackboneFingerprint, {"name": "name", "revision": "revision", "weights_hash": "weights_hash"}
)
_MKE_CONFIG_SCHEMA = Schema(
    MkeConfig,
    {
        "encoding_widths": "encoding_sizes",
        "name_width": "name_size",
        "graph_width": "node_size",
        "graph_layers": "graph_layers",
        "interaction_layers": "interaction_layers",
        "fusion": "fusion",
        "vocabulary": "vocab_size",
    },
)
SCORER_CONFIG_SCHEMA = Schema(
    ScorerConfig,
    {
        "readout": "readout",
        "readout_layer": "readout_layer",
        "tuned_layers": "tuned_layers",
        "prefix_length": "prefix_length",
        "mke": ("mke", _MKE_CONFIG_SCHEMA),
    },
)
