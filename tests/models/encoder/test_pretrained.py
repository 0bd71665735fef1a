import hashlib
import io
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

COMMIT = "a" * 40
LOAD_SCRIPT = f"""
from transformers import AutoModel
from mvpqa.models.encoder.pretrained import load_complete_model
load_complete_model(AutoModel, "owner/model", "{COMMIT}")
"""


@pytest.fixture
def mock_hub(tiny_checkpoint):
    """A Hub on loopback whose model has only `.bin` weights. Its API returns 404, which ends a conversion."""
    directory = Path(tiny_checkpoint("bert"))
    torch.save(load_file(directory / "model.safetensors"), weights := io.BytesIO())
    files = {"config.json": (directory / "config.json").read_bytes(), "pytorch_model.bin": weights.getvalue()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.command, self.path))
            content = files.get(self.path.removeprefix(f"/owner/model/resolve/{COMMIT}/"), b"")
            self.send_response(200 if content else 404)
            if not content:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_bin_weights_are_downloaded_once_and_start_no_conversion(mock_hub, tmp_path):
    # In a new process, because huggingface_hub reads its endpoint on import.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "DISABLE_SAFETENSORS"))}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{mock_hub.server_port}", "HF_HOME": str(tmp_path)}
    root = Path(__file__).parents[3]
    subprocess.run([sys.executable, "-c", LOAD_SCRIPT], env=environment, cwd=root, check=True)
    # A conversion starts with a GET of /api/models/owner/model.
    paths = [path for method, path in mock_hub.requests if method == "GET" and "owner/model" in path]
    assert paths == [f"/owner/model/resolve/{COMMIT}/{name}" for name in ("config.json", "pytorch_model.bin")]
