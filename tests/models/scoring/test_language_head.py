import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel, AutoModelForMaskedLM

from mvpqa.models.encoder.backbone import BackboneFingerprint, load_tokenizer
from mvpqa.models.scoring.language_head import MaskedLanguageHead, YesHead
from tests.tiny import SIZES, save_checkpoint


@pytest.mark.parametrize("family", ["deberta-v1", "deberta-v2", "deberta-v3"])
@pytest.mark.parametrize("layout", ["published", "legacy", "legacy=False"])
def test_the_yes_head_matches_debertas_logit_in_every_checkpoint_layout(tmp_path, family, layout):
    legacy_directory = save_checkpoint(family, tmp_path / "legacy", has_legacy_head=True)
    directory = legacy_directory if layout == "legacy" else save_checkpoint(family, tmp_path / "published")
    if layout == "legacy=False":
        config_path = Path(directory, "config.json")
        config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {"legacy": False}))
    head = YesHead(SIZES["hidden_size"])
    head.initialize_from_backbone(BackboneFingerprint(directory, None, ""))

    reference = AutoModelForMaskedLM.from_pretrained(legacy_directory).cls.predictions
    yes_id = load_tokenizer(directory).encode(" yes", add_special_tokens=False).ids[0]
    states = torch.randn(5, SIZES["hidden_size"])
    expected = reference(states)[:, yes_id] - reference.decoder.bias[yes_id]
    assert_close(head(states), expected, atol=1e-4, rtol=1e-4)


def test_the_yes_head_matches_modernberts_logit(tiny_checkpoint):
    directory = tiny_checkpoint("modernbert")
    head = YesHead(SIZES["hidden_size"])
    head.initialize_from_backbone(BackboneFingerprint(directory, None, ""))
    reference = AutoModelForMaskedLM.from_pretrained(directory)
    yes_id = load_tokenizer(directory).encode(" yes", add_special_tokens=False).ids[0]
    states = torch.randn(5, SIZES["hidden_size"])
    expected = reference.head(states) @ reference.decoder.weight[yes_id]
    assert_close(head(states), expected, atol=1e-4, rtol=1e-4)


def test_a_deberta_checkpoint_without_a_head_returns_no_embeddings(tiny_checkpoint, tmp_path):
    AutoModel.from_pretrained(tiny_checkpoint("deberta-v2")).save_pretrained(tmp_path)
    head = MaskedLanguageHead(SIZES["hidden_size"])
    assert head.load_pretrained_head(BackboneFingerprint(str(tmp_path), None, "")) is None
