from pathlib import Path

import pytest

STUDY_YAML = """
title: A | study of $5 and $6
settings: {recipe: sample, epochs: 1, readout_layer: 3}
rows:
  short: {prefix_length: 2}
  deep: {readout_layer: 9, views: self}
columns:
  custom: {data: custom, graph: custom/graph.csv, split: test, train_size: 16}
paper:
  short: {custom: 12.5}
"""


@pytest.fixture
def study_settings(tiny_checkpoint, custom_data, disable_report):
    """Overrides for `study.yaml`, which this writes. Its row `deep` fails."""
    Path("study.yaml").write_text(STUDY_YAML)
    return {"backbone": tiny_checkpoint("bert")}
