import pytest
import torch

from mvpqa.infra.engine import initialize_engine
from mvpqa.infra.errors import UserError
from mvpqa.models.encoder.backbone import select_device


def build_engine(device):
    module = torch.nn.Linear(2, 1)
    return initialize_engine(module, torch.optim.AdamW(module.parameters()), device, 1.0)


def test_a_second_device_type_is_rejected_and_the_first_still_works(monkeypatch):
    device = select_device()
    other_type = "cpu" if device.type == "cuda" else "cuda"
    build_engine(device)
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "current_device", lambda: 0)
        with pytest.raises(UserError, match=f"device={other_type}.*device={device.type}.*new process"):
            build_engine(torch.device(other_type))
    assert build_engine(device).device.type == device.type
