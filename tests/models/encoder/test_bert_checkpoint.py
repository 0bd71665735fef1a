import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from mvpqa.models.encoder import backbone
from mvpqa.models.encoder.backbone import load_backbone
from mvpqa.models.encoder.bert_checkpoint import read_bert_checkpoint
from mvpqa.models.errors import ModelError
from mvpqa.models.inputs.packing import PackedBatch
from mvpqa.models.inputs.tokenization import Row
from tests.models.helpers import MINILM
from tests.tiny import save_checkpoint

CPU = torch.device("cpu")


def compute_states(loaded):
    encoder = loaded.encoder
    rows = [Row(torch.arange(5, 5 + length, dtype=torch.int32).numpy(), 3, 5) for length in (9, 20)]
    batch = PackedBatch([rows], "first", CPU)
    return encoder(batch, encoder.embed(batch), 0, len(encoder.layers))


def reload_backbone(original, name=None):
    fingerprint = original.fingerprint
    return load_backbone(
        str(name or fingerprint.name), CPU, torch.float32, fingerprint.revision, fingerprint.weights_hash
    )


@pytest.mark.parametrize("family", ["bert", "roberta", pytest.param(MINILM, marks=pytest.mark.slow)])
def test_direct_read_equals_transformers(tiny_checkpoint, monkeypatch, family):
    expected = load_backbone(family if family == MINILM else tiny_checkpoint(family), CPU, torch.float32)
    monkeypatch.delattr(backbone, "load_complete_model")
    actual = reload_backbone(expected)
    assert (actual.fingerprint, actual.max_length) == (expected.fingerprint, expected.max_length)
    assert actual.encoder.state_dict().keys() == expected.encoder.state_dict().keys()
    assert torch.equal(compute_states(actual), compute_states(expected))


@pytest.mark.parametrize(("family", "options"), [("deberta-v3", {}), ("bert", {"hidden_act": "relu"})])
def test_other_architectures_load_through_transformers(tmp_path, family, options):
    name = save_checkpoint(family, tmp_path, **options)
    assert read_bert_checkpoint(name, None) is None
    expected = load_backbone(name, CPU, torch.float32)
    assert torch.equal(compute_states(reload_backbone(expected)), compute_states(expected))


def test_changed_weights_get_another_hash_and_missing_ones_an_error(tiny_checkpoint, tmp_path):
    original = load_backbone(tiny_checkpoint("bert"), CPU, torch.float32)
    path = shutil.copytree(tiny_checkpoint("bert"), tmp_path / "copy") / "model.safetensors"
    weights = {key: value.clone() for key, value in load_file(path).items()}
    weights["bert.encoder.layer.2.output.dense.bias"][0] += 1e-3
    save_file(weights, path)
    assert (
        reload_backbone(original, path.parent).fingerprint.weights_hash != original.fingerprint.weights_hash
    )
    del weights["bert.encoder.layer.2.output.dense.bias"]
    save_file(weights, path)
    with pytest.raises(ModelError, match="lacks 1 of its weights"):
        reload_backbone(original, path.parent)
