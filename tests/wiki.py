"""A mock MediaWiki server on loopback that implements the Action API's image search."""

import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

from PIL import Image


@contextmanager
def serve_mock_wiki(results):
    """Serve `results`, which maps keywords to ranked files: a colour, `gone`, `broken` or `unlicensed`.

    A file whose name is an HTTP status always returns that status.
    Each of the yielded `injected_errors`, an HTTP status or an API error code, fails one request in order.
    An entry of None lets one request succeed.
    """
    state = SimpleNamespace(requests=[], injected_errors=[], api_url="")

    def build_page(index, name):
        metadata = {"Artist": {"value": '<a href="//x">A &amp; B</a>'}, "LicenseShortName": {"value": "CC0"}}
        info = {"thumburl": state.api_url.replace("api.php", name), "descriptionurl": f"wiki/{name}"}
        info["extmetadata"] = [] if name == "unlicensed" else metadata
        return {"title": f"File:{name}.png", "index": index + 1, "imageinfo": [info]}

    def build_response(path, query):
        error = state.injected_errors.pop(0) if state.injected_errors else None
        if isinstance(error, int):
            return error, b""
        if error:
            return 200, json.dumps({"error": {"code": error}}).encode()
        if path.isdigit():
            return int(path), b""
        if path in ("gone", "broken"):
            return (404 if path == "gone" else 200), b"<html>"
        if path != "api.php":
            Image.new("RGB", (20, 20), path).save(file := io.BytesIO(), "PNG")
            return 200, file.getvalue()
        names = results.get(query["gsrsearch"].split('"')[1], [])
        start = int(query.get("gsroffset", 0))
        end = start + int(query["gsrlimit"])
        body = {"batchcomplete": True}
        if names:
            body["query"] = {"pages": [build_page(*entry) for entry in enumerate(names)][start:end][::-1]}
        if end < len(names):
            body["continue"] = {"gsroffset": end, "continue": "gsroffset||"}
        return 200, json.dumps(body).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            query = dict(parse_qsl(url.query))
            state.requests.append((query, self.headers["User-Agent"]))
            status, body = build_response(url.path[1:], query)
            self.send_response(status)
            self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.api_url = f"http://127.0.0.1:{server.server_port}/api.php"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield state
        finally:
            server.shutdown()
