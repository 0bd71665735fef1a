"""Random-weight checkpoints of every model family, in the published format and with its options enabled."""

import json
import re
from pathlib import Path

import numpy as np
import sentencepiece
import torch
from safetensors.torch import load_file, save_file
from tokenizers import ByteLevelBPETokenizer
from tokenizers.processors import BertProcessing
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForImageTextToText,
    AutoModelForMaskedLM,
    AutoModelForObjectDetection,
)

from mvpqa.models.inputs.tokenization import Row

SIZES = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 3, "intermediate_size": 48}
# Large enough that attention is far from uniform, so that a bug in it overrides the output.
SIZES["initializer_range"] = 0.2
RELATIVE = {"relative_attention": True, "position_biased_input": False, "type_vocab_size": 0}
V2 = RELATIVE | {
    "model_type": "deberta-v2",
    "pos_att_type": ["p2c", "c2p"],
    "position_buckets": 8,
    "max_relative_positions": 32,
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
}
CONFIGS = {
    "bert": {"model_type": "bert"},
    "roberta": {"model_type": "roberta", "max_position_embeddings": 514, "type_vocab_size": 1},
    "deberta-v1": RELATIVE
    | {"model_type": "deberta", "pos_att_type": ["c2p", "p2c"], "max_relative_positions": 16},
    "deberta-v2": V2 | {"conv_kernel_size": 3, "conv_act": "gelu"},
    "deberta-v3": V2,
    "deberta-unshared": V2 | {"share_att_key": False, "position_biased_input": True, "type_vocab_size": 2},
    "modernbert": {"model_type": "modernbert", "local_attention": 12, "global_attn_every_n_layers": 2}
    | {"pad_token_id": 0, "cls_token_id": 1, "bos_token_id": 1, "sep_token_id": 2, "eos_token_id": 2},
}
VOCAB_SIZE = 1500
# Read directly: GPU images lack the Python version and the libraries that `mvpqa.features` needs.
SAMPLE_TRAIN_PATH = Path(__file__).parents[1] / "features" / "sample" / "train.jsonl"


def save_checkpoint(family, directory, *, has_legacy_head=False, **overrides):
    """With `has_legacy_head`, a DeBERTa has the key names of `save_pretrained`, and not Microsoft's."""
    directory = Path(directory)
    torch.manual_seed(0)
    config = AutoConfig.for_model(**SIZES | CONFIGS[family] | {"vocab_size": VOCAB_SIZE} | overrides)
    model = AutoModelForMaskedLM.from_config(config)
    for weight in model.parameters():
        if weight.ndim == 1:  # Biases start at zero and norms at one, which would hide swapped parameters.
            weight.data += torch.randn_like(weight) * 0.1
    model.save_pretrained(directory)
    if family.startswith("deberta") and not has_legacy_head:
        _convert_to_published_deberta(family, config, directory)
    _save_vocabulary(config.model_type, directory)
    return str(directory)


def _convert_to_published_deberta(family, config, directory):
    """Rewrite the checkpoint in `directory` with the key names and unused weights of Microsoft's."""
    weights = {
        re.sub(r"^cls\.predictions\.(transform\.)?", "lm_predictions.lm_head.", key): weight.clone()
        for key, weight in load_file(directory / "model.safetensors").items()
        if ".decoder." not in key
    }
    size = config.hidden_size
    unused_shapes = {}
    if family == "deberta-v3":  # The head for replaced token detection.
        for name, shape in {"dense": (size, size), "LayerNorm": (size,), "classifier": (1, size)}.items():
            unused_shapes |= {
                f"mask_predictions.{name}.weight": shape,
                f"mask_predictions.{name}.bias": shape[:1],
            }
    if not config.position_biased_input:
        unused_shapes["deberta.embeddings.position_embeddings.weight"] = config.max_position_embeddings, size
    weights |= {key: torch.ones(shape) for key, shape in unused_shapes.items()}
    save_file(weights, directory / "model.safetensors", {"format": "pt"})
    settings = json.loads((directory / "config.json").read_text())
    settings = {key: value for key, value in settings.items() if key not in ("architectures", "legacy")}
    (directory / "config.json").write_text(json.dumps(settings))


def _save_vocabulary(model_type, directory):
    """Write only the tokenizer files that published checkpoints of `model_type` have."""
    records = map(json.loads, SAMPLE_TRAIN_PATH.read_text(encoding="utf-8").splitlines())
    texts = [
        " ".join([record.get("context", ""), record["question"], *record["choices"]]).lstrip()
        for record in records
    ]
    if model_type == "bert":
        words = sorted(set(re.findall(r"\w+", " ".join(texts).casefold())))[: VOCAB_SIZE - 10]
        specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[", "]", "?", ";"]
        (directory / "vocab.txt").write_text("\n".join(specials + words))
    elif model_type == "deberta-v2":
        with (directory / "spm.model").open("wb") as file:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts),
                model_writer=file,
                vocab_size=600,
                pad_id=0,
                bos_id=1,
                eos_id=2,
                unk_id=3,
                pad_piece="[PAD]",
                bos_piece="[CLS]",
                eos_piece="[SEP]",
                unk_piece="[UNK]",
                minloglevel=2,
            )
        (directory / "tokenizer_config.json").write_text(
            json.dumps({"do_lower_case": False, "vocab_type": "spm"})
        )
    else:
        specials = {
            "roberta": "<s> <pad> </s> <unk> <mask>",
        }
        tokenizer = ByteLevelBPETokenizer()
        tokenizer.train_from_iterator(
            texts,
            1000,
            show_progress=False,
            special_tokens=specials.get(model_type, "[PAD] [CLS] [SEP] [UNK] [MASK]").split(),
        )
        if model_type == "modernbert":
            tokenizer.post_processor = BertProcessing(("[SEP]", 2), ("[CLS]", 1))
            tokenizer.save(str(directory / "tokenizer.json"))
            return
        tokenizer.save_model(str(directory))
        if model_type == "deberta":
            (directory / "tokenizer_config.json").write_text(
                json.dumps({"do_lower_case": False, "vocab_type": "gpt2"})
            )


def build_random_examples(lengths, seed=0):
    """Return random examples. `lengths` has a list for each question, with the length of each row."""
    rng = np.random.default_rng(seed)

    def build_row(length):
        start = int(rng.integers(2, length - 1))
        end = int(rng.integers(start + 1, min(start + 5, length)))
        return Row(rng.integers(5, 600, length).astype(np.int32), start, end)

    return [[build_row(length) for length in question] for question in lengths]


def save_vision_checkpoint(role, directory):
    """Save a ViT, a BLIP or a DETR, for the `role` "encoder", "captioner" or "detector"."""
    torch.manual_seed(0)
    vision_config = SIZES | {"num_hidden_layers": 1, "image_size": 16, "patch_size": 8}
    processor = {"size": {"height": 16, "width": 16}}
    if role == "encoder":
        model = AutoModel.from_config(AutoConfig.for_model("vit", **vision_config))
        processor["image_processor_type"] = "ViTImageProcessor"
    elif role == "captioner":
        text_config = SIZES | {"vocab_size": 200, "bos_token_id": 2, "sep_token_id": 3}
        config = AutoConfig.for_model("blip", text_config=text_config, vision_config=vision_config)
        model = AutoModelForImageTextToText.from_config(config)
        processor["image_processor_type"] = "BlipImageProcessor"
        _save_vocabulary("bert", Path(directory))
    else:
        backbone = AutoConfig.for_model(
            "resnet", embedding_size=8, hidden_sizes=[8], depths=[1], out_indices=[1]
        )
        sizes = {"encoder_layers": 1, "encoder_ffn_dim": 16, "decoder_layers": 1, "decoder_ffn_dim": 16}
        config = AutoConfig.for_model(
            "detr", backbone_config=backbone, d_model=32, num_queries=4, id2label={0: "kite"}, **sizes
        )
        model = AutoModelForObjectDetection.from_config(config)
        processor["image_processor_type"] = "DetrImageProcessor"
        model.class_labels_classifier.bias.data[0] = 9
    model.save_pretrained(directory)
    Path(directory, "preprocessor_config.json").write_text(json.dumps(processor))
    return str(directory)
