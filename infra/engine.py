"""Starts the DeepSpeed engine with no launcher, no compiler and no port open beyond loopback."""

import logging
import os
import sys
from typing import Any

import torch
from torch import distributed

from .errors import UserError


def init_process_group(
    device: torch.device,
    rank: int = 0,
    world_size: int = 1,
    rendezvous_path: str | None = None,
    *,
    is_single_node: bool = True,
) -> None:
    """Join a process group, unless already in one. A CUDA `device` with no index means GPU number `rank`."""
    if distributed.is_initialized():
        return
    if is_single_node:
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)
        os.environ.setdefault("NCCL_SOCKET_IFNAME", loopback)
    local_rank = rank if device.index is None else device.index
    os.environ["LOCAL_RANK"] = str(local_rank)
    if device.type == "cuda":
        torch.cuda.set_device(local_rank)
    store = distributed.FileStore(rendezvous_path, world_size) if rendezvous_path else distributed.HashStore()
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=world_size)


def initialize_engine(
    module: torch.nn.Module, optimizer: torch.optim.Optimizer, device: torch.device, max_grad_norm: float
) -> Any:
    """Return an engine whose `backward` accumulates, and whose `step` averages, clips and updates."""
    os.environ["DS_ACCELERATOR"] = device.type
    import deepspeed
    import deepspeed.ops
    from deepspeed.accelerator import get_accelerator

    # `set_accelerator` is not enough: DeepSpeed binds op builders and memory functions to it on import.
    accelerator_type = get_accelerator().device_name()  # pyright: ignore[reportOptionalMemberAccess]
    if accelerator_type != device.type:
        raise UserError(
            f"device={device.type} cannot be used, because DeepSpeed was initialised with "
            f"device={accelerator_type} in this process. Train in a new process"
        )
    init_process_group(device)
    # DeepSpeed requires it, also where the group outlived the environment that it was created in.
    os.environ.setdefault("LOCAL_RANK", str(torch.cuda.current_device() if device.type == "cuda" else 0))
    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    # Otherwise start-up probes the compiler and builds a C++ extension. So would an optimizer in the config.
    deepspeed.ops.__dict__.setdefault("__compatible_ops__", {})["deepspeed_shm_comm"] = False
    config = {
        "train_micro_batch_size_per_gpu": 1,  # Required, and used only for DeepSpeed's own statistics.
        "managed_gradient_accumulation": False,
        # DeepSpeed's own clipping and its throughput timer each wait for the GPU at every step.
        "gradient_clipping": 0,
        "timers": {"throughput": {"enabled": False}},
    }

    def clip_gradients(*_: object) -> None:
        torch.nn.utils.clip_grad_norm_(module.parameters(), max_grad_norm)

    if max_grad_norm:
        optimizer.register_step_pre_hook(clip_gradients)
    return deepspeed.initialize(model=module, optimizer=optimizer, config=config)[0]
