import numpy as np
import pytest
from PIL import Image

from mvpqa.models.errors import ModelError
from mvpqa.models.mke.vision import Captioner, Detector, ImageEncoder
from tests.models.helpers import CPU

IMAGES = [Image.new("RGB", (40, 3), "red"), Image.new("RGB", (9, 30), "blue")]


def test_encodings_and_captions_are_independent_of_the_batch(tiny_checkpoint):
    encoder = ImageEncoder(tiny_checkpoint("encoder"), CPU)
    captioner = Captioner(tiny_checkpoint("captioner"), CPU)
    np.testing.assert_allclose(encoder(IMAGES), [encoder([image])[0] for image in IMAGES], atol=1e-5)
    assert captioner(IMAGES) == [captioner([image])[0] for image in IMAGES]
    assert all(text and "[CLS]" not in text for text in captioner(IMAGES))


def test_a_text_checkpoint_is_rejected(tiny_checkpoint):
    for model_class in (ImageEncoder, Captioner, Detector):
        with pytest.raises(ModelError, match="cannot be loaded"):
            model_class(tiny_checkpoint("bert"), CPU)


@pytest.mark.slow
def test_detr_detects_an_object_without_timm(public_data):
    image = Image.open(public_data / "images/photos/000000000285.jpg")
    detections = Detector("facebook/detr-resnet-50", CPU)(image)
    assert [name for name, _ in detections] == ["bear"]
