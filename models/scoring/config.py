"""The configuration of a scorer: its readout, its tuned layers and the sizes of its modules."""

from dataclasses import dataclass
from typing import Literal

from ..inputs.packing import Readout

Fusion = Literal["both", "text", "graph", "none"]


@dataclass(frozen=True)
class MkeConfig:
    encoding_sizes: dict[str, int]  # By modality.
    name_size: int
    node_size: int
    graph_layers: int
    interaction_layers: int
    fusion: Fusion
    vocab_size: int | None = None  # The vocabulary size. It is set only for pre-training.


@dataclass(frozen=True)
class ScorerConfig:
    readout: Readout
    readout_layer: int
    tuned_layers: int
    prefix_length: int
    mke: MkeConfig | None = None

    @property
    def frozen_layer_count(self) -> int:
        """This counts the layers below the prefix, whose output is the same at every step."""
        return self.readout_layer - self.tuned_layers
