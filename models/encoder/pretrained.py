"""Loading of transformers checkpoints, with one-line errors, no remote code and no uninitialised weight."""

import os
from pathlib import Path
from typing import Any

import torch

from ..errors import ModelError


def from_pretrained(loader: Any, name: str, revision: str | None, **options: Any) -> Any:
    from transformers.utils import logging

    # After loading `.bin` weights, transformers would also download a safetensors copy, and never read it.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    # transformers would list the pooler and the language-model head as missing or unused. Neither is used.
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    # Unlike `disable_progress_bar`, a hook leaves the Hub's download bars and their settings unchanged.
    tqdm_hook = logging.set_tqdm_hook(lambda _, args, kwargs: logging.EmptyTqdm(*args, **kwargs))
    try:
        return loader.from_pretrained(name, revision=revision, trust_remote_code=False, **options)
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            f"The model {name!r} cannot be loaded. Specify a Hugging Face model id, or a directory that "
            f"save_pretrained wrote. transformers says: {reason}"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(tqdm_hook)


def load_complete_model(loader: Any, name: str, revision: str | None, **options: Any) -> Any:
    """Load the model `name` in fp32, and raise `ModelError` if its checkpoint lacks any weight."""
    options |= {"dtype": torch.float32, "output_loading_info": True}
    model, loading_info = from_pretrained(loader, name, revision, **options)
    if missing := sorted(key for key in loading_info["missing_keys"] if not key.startswith("pooler.")):
        raise ModelError(f"The model {name!r} lacks {len(missing)} of its weights, such as {missing[0]}")
    return model


def resolve_commit(name: str, revision: str | None) -> str | None:
    """Return the immutable commit for `revision` of a Hub model whose configuration is already cached."""
    from transformers.utils import CONFIG_NAME
    from transformers.utils.hub import cached_file, extract_commit_hash

    config_file = cached_file(name, CONFIG_NAME, revision=revision, local_files_only=True)
    return None if Path(name).is_dir() else extract_commit_hash(config_file, None)
