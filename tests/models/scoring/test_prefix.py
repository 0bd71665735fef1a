import pytest
import torch
from torch.testing import assert_close

from mvpqa.models.scoring.prefix import average_word_embeddings, build_prefix
from tests.models.helpers import load_encoder


def test_the_xxlarge_table_has_the_papers_parameter_count():
    with torch.device("meta"):
        assert build_prefix("table", 48, 120, 1536)().numel() == 17_694_720


@pytest.mark.parametrize("form", ["table", "mlp"])
def test_relation_initialisation_gives_each_relation_one_position(tiny_checkpoint, form):
    encoder = load_encoder(tiny_checkpoint("bert"))
    table = encoder.embeddings.word_embeddings.weight
    embeddings = average_word_embeddings(encoder, [[10, 11], [12], [11, 10]])
    assert_close(embeddings[:2], torch.stack([(table[10] + table[11]) / 2, table[12]]))
    prefix = build_prefix(form, 2, 99, encoder.hidden_size, embeddings)()
    assert prefix.shape == (2, 2, 3, 32)
    assert_close(prefix[:, :, 0], prefix[:, :, 2])
    assert not torch.allclose(prefix[:, :, 0], prefix[:, :, 1])
