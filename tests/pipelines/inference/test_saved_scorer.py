import json
import shutil
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from mvpqa.models.encoder.backbone import load_tokenizer
from mvpqa.models.inputs.tokenization import RowText
from mvpqa.pipelines.inference.bundle import ModelBundle
from mvpqa.pipelines.inference.saved_scorer import METADATA_FILE, SavedScorer
from tests.pipelines.support import ROOT


@pytest.fixture
def model_directory(tmp_path):
    """A format-1 model with `template=auto`."""
    return shutil.copytree(ROOT / "tests/stored/format-1/mvp", tmp_path / "model")


@pytest.mark.parametrize(
    ("template", "expected_template", "expected_text"),
    [
        ("auto", "prose", "[CLS]Q: Where is ice? A: a lake.[SEP][SEP] Ice is cold.[SEP]"),
        ("pair", "pair", "[CLS]Where is ice?[SEP][SEP] a lake[SEP] Ice is cold.[SEP]"),
    ],
)
def test_a_format_1_deberta_v1_model_keeps_its_input_when_loaded_and_resaved(
    model_directory, tiny_checkpoint, tmp_path, template, expected_template, expected_text
):
    # Format 1 stored transformers' tokenizer unchanged.
    tokenizer = AutoTokenizer.from_pretrained(tiny_checkpoint("deberta-v1"))
    tokenizer.backend_tokenizer.save(str(model_directory / "tokenizer.json"))
    metadata = json.loads((model_directory / METADATA_FILE).read_text())
    metadata["recipe"]["template"] = template
    (model_directory / METADATA_FILE).write_text(json.dumps(metadata))
    (resaved_directory := tmp_path / "resaved").mkdir()
    ModelBundle.load(model_directory).save(resaved_directory)

    for bundle in map(ModelBundle.load, (model_directory, resaved_directory)):
        [[row]], _ = bundle.row_tokenizer.encode_questions(
            [[RowText("Where is ice?", "a lake", "Ice is cold.")]]
        )
        assert tokenizer.decode(row.tokens) == expected_text
        assert bundle.recipe.template == expected_template  # `start_from` inherits it.


@pytest.mark.parametrize("family", ["roberta", "deberta-v2", None])
def test_other_format_1_models_keep_template_auto(model_directory, tiny_checkpoint, family):
    tokenizer_path = Path(model_directory, "tokenizer.json")
    tokenizer_path.unlink()  # A pre-trained model has none.
    if family:
        load_tokenizer(tiny_checkpoint(family)).save(str(tokenizer_path))
    assert SavedScorer.load(model_directory).recipe.template == "auto"
