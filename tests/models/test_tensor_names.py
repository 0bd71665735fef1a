import json
from pathlib import Path

import pytest
from safetensors.torch import load_file

from mvpqa.models.factory import get_scorer_class
from mvpqa.models.scoring.config import MkeConfig, ScorerConfig
from mvpqa.models.scoring.fine_tuning import TunedWeights
from mvpqa.models.scoring.prefix import build_prefix
from mvpqa.models.tensor_names import from_stored_names, to_stored_names
from tests.models.helpers import load_encoder

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "stored" / "format-1"


def build_scorer(config, prefix_form="table", tuned=None):
    prefix = build_prefix(prefix_form, config.tuned_layers, config.prefix_length, 8)
    return get_scorer_class(config)(config, prefix, 8, tuned)


def load_stored_config(directory):
    """Read the fields by position, so that this does not depend on their attribute names."""
    *fields, mke = json.loads((directory / "answerer.json").read_text())["shape"].values()
    return ScorerConfig(*fields, mke and MkeConfig(*mke.values()))


@pytest.mark.parametrize("name", ["mvp", "mke", "full"])
def test_scorers_have_exactly_the_tensor_names_of_format_1(name):
    config = load_stored_config(FIXTURE_DIRECTORY / name)
    encoder = load_encoder(str(FIXTURE_DIRECTORY / "backbone"))
    tuned = TunedWeights.from_encoder(encoder, config.readout_layer) if name == "full" else None
    scorer = build_scorer(config, tuned=tuned)
    stored = load_file(FIXTURE_DIRECTORY / name / "weights.safetensors")
    assert to_stored_names(scorer.state_dict()).keys() == stored.keys()
    scorer.load_state_dict(from_stored_names(stored))
    # A checkpoint stores the optimizer state by parameter index.
    tuned_names = [key for key, _ in scorer.named_parameters() if key.startswith("tuned.")]
    assert tuned_names == sorted(key for key in stored if key.startswith("tuned."))


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (ScorerConfig("mask", 1, 1, 2), {"head.dense", "head.norm", "head.word"}),
        (
            ScorerConfig("first", 1, 1, 2, MkeConfig({}, 4, 4, 1, 1, "both", 10)),
            {"word_head.dense", "word_head.norm", "word_bias", "link_relations"},
        ),
    ],
    ids=["unimc", "pretraining"],
)
def test_modules_without_a_fixture_keep_their_stored_names(config, expected):
    state_dict = build_scorer(config, "mlp").state_dict()
    stored = to_stored_names(state_dict)
    names = {key.removesuffix(".weight").removesuffix(".bias") for key in stored if "network." not in key}
    assert names == expected | {"prefix.embeddings", "prefix.mlp.0", "prefix.mlp.2"}
    assert from_stored_names(stored).keys() == state_dict.keys()
