import shutil
import warnings
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, GPT2Config

from mvpqa.models.encoder.backbone import load_backbone, load_tokenizer, select_device
from mvpqa.models.errors import ModelError
from tests.models.helpers import MINILM
from tests.tiny import save_checkpoint


def load_on_cpu(name, dtype=torch.float32):
    return load_backbone(str(name), torch.device("cpu"), dtype)


def test_an_unsupported_model_type_is_rejected(tmp_path):
    GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="model_type='gpt2', which is not supported"):
        load_on_cpu(tmp_path)


def test_an_unsupported_config_option_is_rejected(tmp_path):
    with pytest.raises(ModelError, match="talking_head=True"):
        load_on_cpu(save_checkpoint("deberta-v1", tmp_path, talking_head=True))


def test_the_error_for_a_missing_directory_names_it(tmp_path):
    with pytest.raises(ModelError, match="absent' cannot be loaded"):
        load_on_cpu(tmp_path / "absent")


def test_a_checkpoint_with_missing_weights_is_rejected(tiny_checkpoint, tmp_path):
    path = shutil.copytree(tiny_checkpoint("bert"), tmp_path / "copy") / "model.safetensors"
    save_file({key.replace("query", "q"): value for key, value in load_file(path).items()}, path)
    with pytest.raises(ModelError, match=r"lacks 6 .* such as encoder\.layer\.0\.attention\.self\.query"):
        load_on_cpu(path.parent)


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v2"])
def test_a_checkpoint_without_a_vocabulary_is_rejected(tiny_checkpoint, tmp_path, family):
    shutil.copy(Path(tiny_checkpoint(family), "config.json"), tmp_path)
    with pytest.raises(ModelError, match=r"tokenizer"):
        load_tokenizer(str(tmp_path))


def test_the_hash_depends_on_weights_but_not_file_format_or_precision(tiny_checkpoint, tmp_path):
    original_hash = load_on_cpu(tiny_checkpoint("deberta-v2")).fingerprint.weights_hash
    directory = shutil.copytree(tiny_checkpoint("deberta-v2"), tmp_path / "copy")
    weights = {key: value.clone() for key, value in load_file(directory / "model.safetensors").items()}
    (directory / "model.safetensors").unlink()
    torch.save(weights, directory / "pytorch_model.bin")
    assert load_on_cpu(directory, torch.bfloat16).fingerprint.weights_hash == original_hash
    weights["deberta.encoder.conv.conv.bias"][0] += 1e-3
    torch.save(weights, directory / "pytorch_model.bin")
    assert load_on_cpu(directory).fingerprint.weights_hash != original_hash


@pytest.mark.slow
def test_a_hub_model_is_pinned_to_its_commit():
    assert len(load_on_cpu(MINILM).fingerprint.revision) == 40


def test_max_length_excludes_robertas_reserved_positions(tiny_checkpoint):
    assert (
        load_on_cpu(tiny_checkpoint("roberta")).max_length
        == load_on_cpu(tiny_checkpoint("bert")).max_length
        == 512
    )


def test_loading_hides_progress_bars_only_for_its_duration(tiny_checkpoint, capsys):
    directory = tiny_checkpoint("bert")
    capsys.readouterr()
    load_on_cpu(directory)
    assert capsys.readouterr().err == ""
    AutoModel.from_pretrained(directory)
    assert "Loading weights" in capsys.readouterr().err


@pytest.fixture
def outdated_driver(monkeypatch):
    """Mock the native calls of a machine with one GPU, which NVML lists and the CUDA runtime rejects."""
    if not torch.version.cuda:
        pytest.skip("needs a CUDA build of PyTorch")
    message = "The NVIDIA driver on your system is too old (found version 12040)."

    def count_devices():
        warnings.warn(f"CUDA initialization: {message}", stacklevel=1)
        return 0

    def initialize_cuda():
        raise RuntimeError(message)

    for name in ("CUDA_VISIBLE_DEVICES", "PYTORCH_NVML_BASED_CUDA_CHECK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(torch.cuda, "_initialized", False)
    monkeypatch.setattr(torch.cuda, "_cached_device_count", None)
    monkeypatch.setattr(torch.cuda, "_raw_device_count_nvml", lambda: 1)
    monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", count_devices)
    monkeypatch.setattr(torch._C, "_cuda_init", initialize_cuda)


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_an_unusable_gpu_is_an_error_that_names_the_cause(outdated_driver, name):
    with pytest.raises(ModelError, match=r"device=cpu.*too old \(found version 12040\)"):
        select_device(name)
    assert select_device("cpu").type == "cpu"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("visible_devices", ["", "-1"])
def test_a_hidden_gpu_selects_the_cpu_without_a_warning(outdated_driver, monkeypatch, visible_devices):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    assert select_device().type == "cpu"
    with pytest.raises(ModelError, match="finds no GPU"):
        select_device("cuda")


@pytest.mark.filterwarnings("error")
def test_nvml_without_a_gpu_selects_the_cpu_without_a_warning(outdated_driver, monkeypatch):
    def count_nvml_devices():
        warnings.warn("Can't initialize NVML", stacklevel=1)
        return -1

    monkeypatch.setattr(torch.cuda, "_raw_device_count_nvml", count_nvml_devices)
    monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", lambda: 0)
    assert select_device().type == "cpu"


def test_a_usable_gpu_is_selected(outdated_driver, monkeypatch):
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", lambda: 1)
    assert select_device().type == "cuda"
