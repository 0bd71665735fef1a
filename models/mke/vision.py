"""The frozen vision models: a captioner (equation 2), a detector, and the encoder (7)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoImageProcessor,
    AutoModel,
    AutoModelForImageTextToText,
    AutoModelForObjectDetection,
    AutoTokenizer,
    ResNetConfig,
)

from ..encoder.pretrained import from_pretrained, load_complete_model

_MAX_CAPTION_TOKENS = 30
_MIN_SCORE = 0.7
# DETR is trained on this size and larger. Upscaling an image further costs time and adds no detail.
_MIN_EDGE = 480


def _preprocess_images(processor: Any, images: Sequence[Any], **options: Any) -> Tensor:
    # The format is explicit, or a height of one or three pixels would be taken for the channel dimension.
    options |= {"input_data_format": "channels_last", "return_tensors": "pt"}
    return processor(images=list(images), **options)["pixel_values"]


class ImageEncoder:
    def __init__(self, name: str, device: torch.device) -> None:
        self._processor = from_pretrained(AutoImageProcessor, name, None)
        model = load_complete_model(AutoModel, name, None)
        self._model = getattr(model, "vision_model", model).to(device)  # CLIP also has a text model.

    @torch.no_grad()
    def __call__(self, images: Sequence[Any]) -> np.ndarray:
        """Return the mean of the last hidden state of each of `images`, over patches or spatial positions."""
        pixels = _preprocess_images(self._processor, images).to(self._model.device)
        states = self._model(pixel_values=pixels).last_hidden_state
        return states.mean((2, 3) if states.ndim == 4 else 1).cpu().numpy()


class Captioner:
    def __init__(self, name: str, device: torch.device) -> None:
        self._processor = from_pretrained(AutoImageProcessor, name, None)
        self._tokenizer = from_pretrained(AutoTokenizer, name, None)
        self._model = load_complete_model(AutoModelForImageTextToText, name, None).to(device)

    def __call__(self, images: Sequence[Any]) -> list[str]:
        pixels = _preprocess_images(self._processor, images).to(self._model.device)
        tokens = self._model.generate(
            pixel_values=pixels, max_new_tokens=_MAX_CAPTION_TOKENS, do_sample=False
        )
        captions = self._tokenizer.batch_decode(tokens, skip_special_tokens=True)
        return [" ".join(caption.split()) for caption in captions]


class Detector:
    def __init__(self, name: str, device: torch.device) -> None:
        self._processor = from_pretrained(AutoImageProcessor, name, None)
        config = from_pretrained(AutoConfig, name, None)
        options = {"config": config, "key_mapping": _replace_timm_backbone(config)}
        self._model = load_complete_model(AutoModelForObjectDetection, name, None, **options).to(device)

    @torch.no_grad()
    def __call__(self, image: Any) -> list[tuple[str, tuple[float, float, float, float]]]:
        """Return the labels and boxes in `image` by descending score. Batch padding would change them."""
        size = {key: value for key, value in dict(self._processor.size).items() if value}
        if "shortest_edge" in size:
            size["shortest_edge"] = min(size["shortest_edge"], max(min(image.size), _MIN_EDGE))
        pixels = _preprocess_images(self._processor, [image], size=size)
        output = self._model(pixel_values=pixels.to(self._model.device, memory_format=torch.channels_last))
        (result,) = self._processor.post_process_object_detection(output, _MIN_SCORE, [image.size[::-1]])
        order = result["scores"].argsort(descending=True)
        labels = self._model.config.id2label
        return [(labels[int(result["labels"][i])], tuple(result["boxes"][i].tolist())) for i in order]


def _replace_timm_backbone(config: Any) -> dict[str, str] | None:
    """Set the backbone in DETR's `config` to transformers' ResNet-50, and return the weights' key mapping.

    It is the same network as timm's, which would require torchvision and tie PyTorch's version to it.
    """
    backbone = getattr(config, "backbone_config", None)
    if getattr(backbone, "backbone", None) != "resnet50" or getattr(config, "dilation", False):
        return None
    config.backbone_config = ResNetConfig(out_indices=list(backbone.out_indices))  # pyright: ignore
    key_mapping = {
        r"\.model\.conv1\.": ".model.embedder.embedder.convolution.",
        r"\.model\.bn1\.": ".model.embedder.embedder.normalization.",
        r"\.downsample\.0\.": ".shortcut.convolution.",
        r"\.downsample\.1\.": ".shortcut.normalization.",
    }
    for index in range(4):
        key_mapping[rf"\.conv{index + 1}\."] = f".layer.{index}.convolution."
        key_mapping[rf"\.bn{index + 1}\."] = f".layer.{index}.normalization."
        key_mapping[rf"\.layer{index + 1}\."] = f".encoder.stages.{index}.layers."
    return key_mapping
