"""Times the frozen layers in fp32 and in int8 on CommonsenseQA's dev questions, and measures the error."""

import argparse
import gc
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from mvpqa.features.data.datasets import load_dataset
from mvpqa.models.encoder.encoder import Encoder
from mvpqa.models.inputs.packing import PackedBatch
from mvpqa.models.inputs.tokenization import Example, RowText
from mvpqa.models.scoring.scorer import map_questions
from mvpqa.pipelines.preparation.probe import get_default_readout_layer
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.preparation.task import build_row_tokenizer, load_recipe_backbone

from .report import print_table, time_call


def extract_features(encoder: Encoder, layer: int, examples: list[Example], max_tokens: int) -> Tensor:
    """Return the read-out at `layer`, centred by question, since only differences decide an answer."""

    def process_batch(indices: Sequence[int]) -> Tensor:
        batch = PackedBatch([examples[index] for index in indices], "first+stem+choice", encoder.device)
        states = encoder(batch, encoder.embed(batch), 0, layer)
        readout = encoder.normalize_readout(states[batch.readout_indices], layer)
        return batch.pad_by_question(batch.pool(readout), 0)

    rows = map_questions(process_batch, examples, range(len(examples)), max_tokens)
    return torch.cat([values - values.mean(0) for _, values in rows])


def compare_precisions(name: str, question_count: int) -> tuple[object, ...]:
    recipe = load_recipe(name, precision="int8", device="cpu")
    backbone = load_recipe_backbone(recipe)
    texts = [
        [RowText(q.stem, choice) for choice in q.choices] for q in load_dataset("csqa").dev[:question_count]
    ]
    examples, _ = build_row_tokenizer(recipe, backbone).encode_questions(texts)
    layer = get_default_readout_layer(recipe, backbone)
    extract = partial(extract_features, backbone.encoder, layer, examples, recipe.get_max_batch_tokens("cpu"))
    features = []
    int8_seconds = time_call(lambda: features.append(extract()))
    backbone.encoder.int8_layers = []
    fp32_seconds = time_call(lambda: features.append(extract()))
    error = (features[0] - features[1]).norm() / features[1].norm()
    return name, layer, fp32_seconds, int8_seconds, fp32_seconds / int8_seconds, f"{error:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=["sample", "roberta-large", "modernbert-large"])
    parser.add_argument("--questions", type=int, default=64)
    options = parser.parse_args()
    rows = []
    for name in options.recipes:
        rows.append(compare_precisions(name, options.questions))
        gc.collect()
    header = ["Recipe", "Layers", "fp32 seconds", "int8 seconds", "Ratio", "Relative error"]
    print_table(f"The frozen layers on {options.questions} questions", header, rows)


if __name__ == "__main__":
    main()
