import numpy as np
import torch

from mvpqa.models.encoder.backbone import load_backbone, load_tokenizer
from mvpqa.models.inputs.tokenization import RowTokenizer
from mvpqa.models.scoring.word_embeddings import WordEmbedder


def test_vectors_are_the_same_at_every_precision(tiny_checkpoint):
    name = tiny_checkpoint("roberta")
    encoders = (
        load_backbone(name, torch.device("cpu"), dtype).encoder for dtype in (torch.float32, torch.bfloat16)
    )
    embedders = [WordEmbedder(encoder, RowTokenizer(load_tokenizer(name), 64)) for encoder in encoders]
    full, half = (embed(["water", "unheardof", "water"]) for embed in embedders)
    assert np.array_equal(full, half)
    assert np.allclose((full @ full.T)[0, ::2], 1)
    assert embedders[0]([]).shape == (0, full.shape[1])
