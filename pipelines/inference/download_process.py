"""Downloads a model in a child process, so that MLflow's import overlaps with PyTorch's in the parent."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...infra.errors import UserError
from ...infra.process import configure_imports

_MODEL_DIRECTORY = "model"
_ERROR_FILE = "error.pickle"
# The child searches the parent's path, so that it imports the same mvpqa from any working directory.
_SCRIPT = f"import sys; sys.path[:] = sys.argv[3:]; import {__name__} as m; m.run_download(*sys.argv[1:3])"


@contextmanager
def start_download(uri: str) -> Iterator[Callable[[], Path]]:
    """Yield a function that waits for a temporary copy of the model at `uri`, or raises the child's error."""
    with tempfile.TemporaryDirectory() as temp_directory:
        command = [sys.executable, "-P", "-c", _SCRIPT, uri, temp_directory, *sys.path]
        # Ctrl-C reaches only the parent. TMPDIR lets it remove what a killed child leaves.
        environment = os.environ | {"TMPDIR": temp_directory}
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, env=environment, process_group=0
        )

        def wait_for_model() -> Path:
            if status := process.wait():
                raise UserError(f"The process that downloads {uri} exited with status {status}")
            if (error_path := Path(temp_directory, _ERROR_FILE)).exists():
                raise pickle.loads(error_path.read_bytes())
            return Path(temp_directory, _MODEL_DIRECTORY)

        try:
            yield wait_for_model
        finally:
            process.kill()
            process.wait()


def run_download(uri: str, output_directory: str) -> None:
    """Run the child process, which exits without the interpreter's slow teardown."""
    configure_imports()
    from ...infra.model_registry import download_model

    try:
        with download_model(uri) as directory:
            shutil.copytree(directory, Path(output_directory, _MODEL_DIRECTORY))
    except Exception as error:
        Path(output_directory, _ERROR_FILE).write_bytes(pickle.dumps(error))
    os._exit(0)
