import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from mvpqa.models.encoder.backbone import load_backbone
from mvpqa.models.mke.text_encoder import TextEncoder
from tests.models.helpers import CPU


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_an_encoding_is_the_mean_of_transformers_last_hidden_state(tiny_checkpoint, family):
    texts = ["a red kite", "Swallowed food travels down to which place first?", "ice"]
    directory = tiny_checkpoint(family)
    model = AutoModel.from_pretrained(directory)
    tokenizer = AutoTokenizer.from_pretrained(directory)
    with torch.no_grad():
        expected = [model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0).numpy() for text in texts]
    text_encoder = TextEncoder(load_backbone(directory, CPU, torch.float32))
    np.testing.assert_allclose(text_encoder([*texts, "ice " * 600])[:3], expected, atol=1e-4)
