import hashlib
import io
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from mvpqa.infra import console
from mvpqa.infra.downloads import Download, fetch_archive, fetch_file
from mvpqa.infra.errors import UserError

pytestmark = pytest.mark.slow

CONTENT = b"official content\n" * 10_000


def hash_bytes(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture
def server(monkeypatch):
    """Yield the state of an HTTP server on loopback, whose response a test can change."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    state = SimpleNamespace(
        body=CONTENT, status=200, missing_bytes=0, request_count=0, on_request=lambda: None
    )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.request_count += 1
            state.on_request()
            self.send_response(state.status)
            self.send_header("Content-Length", str(len(state.body) + state.missing_bytes))
            self.end_headers()
            self.wfile.write(state.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=[0.01], daemon=True).start()
        state.url = f"http://127.0.0.1:{http_server.server_port}/files"
        state.download = Download(f"{state.url}/train.jsonl?version=2", hash_bytes(CONTENT))
        yield state
        http_server.shutdown()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    directory = tmp_path / "mirror"
    directory.mkdir()
    monkeypatch.setenv("MVP_MIRROR", str(directory))
    return directory


def test_concurrent_calls_download_once_under_the_official_name(server, mirror, mvp_home, capsys):
    with ThreadPoolExecutor(3) as pool:
        paths = set(pool.map(fetch_file, [server.download] * 3))
    assert paths == {mvp_home / "downloads" / "train.jsonl"}
    assert paths.pop().read_bytes() == CONTENT
    assert server.request_count == 1
    output = capsys.readouterr()
    assert server.download.url in output.err
    assert not output.out


def test_slow_download_reports_its_progress(server, monkeypatch, capsys):
    monkeypatch.setattr(console, "_LOG_INTERVAL_SECONDS", 0)
    fetch_file(server.download)
    assert "train.jsonl: 65,536 of 170,000 bytes" in capsys.readouterr().err


def test_mirror_file_is_used_without_a_copy(server, mirror):
    (mirror / "train.jsonl").write_bytes(CONTENT)
    assert fetch_file(server.download) == mirror / "train.jsonl"
    assert server.request_count == 0


def test_mirror_file_with_a_wrong_checksum_is_rejected_and_preserved(server, mirror):
    (mirror / "train.jsonl").write_bytes(b"other")
    with pytest.raises(UserError, match=f"mirror/train.jsonl.*{hash_bytes(b'other')}.*{hash_bytes(CONTENT)}"):
        fetch_file(server.download)
    assert (mirror / "train.jsonl").read_bytes() == b"other"


def test_missing_mirror_directory_starts_no_download(server, mirror):
    mirror.rmdir()
    with pytest.raises(UserError, match=r"MVP_MIRROR .* not a directory"):
        fetch_file(server.download)
    assert server.request_count == 0


def test_corrupt_download_is_downloaded_again(server):
    for _ in range(2):
        fetch_file(server.download).write_bytes(b"damaged")
        assert fetch_file(server.download).read_bytes() == CONTENT


def test_user_file_with_the_official_name_is_preserved(server, mvp_home):
    user_file = mvp_home / "downloads" / "train.jsonl"
    user_file.parent.mkdir(parents=True)
    user_file.write_bytes(b"user questions")
    for _ in range(2):
        path = fetch_file(server.download)
        assert (path.name, path.read_bytes()) == ("train.jsonl", CONTENT)
    assert (user_file.read_bytes(), server.request_count) == (b"user questions", 1)


def test_file_created_during_the_download_is_preserved(server, mvp_home):
    user_file = mvp_home / "downloads" / "train.jsonl"
    server.on_request = lambda: user_file.write_bytes(b"user questions")
    with pytest.raises(UserError, match="not overwritten"):
        fetch_file(server.download)
    assert user_file.read_bytes() == b"user questions"


@pytest.mark.parametrize(
    ("response", "checksum", "cause"),
    [
        ({"status": 404}, hash_bytes(CONTENT), "404"),
        ({"body": b"Please log in"}, hash_bytes(CONTENT), "checksum"),
        ({"missing_bytes": 5}, None, "IncompleteRead"),
    ],
)
def test_failed_download_leaves_no_file_and_explains_the_manual_steps(
    server, mvp_home, response, checksum, cause
):
    vars(server).update(response)
    download = Download(server.download.url, checksum)
    with pytest.raises(UserError, match=cause) as error:
        fetch_file(download)
    directory = mvp_home / "downloads"
    assert f"Get it from {download.url} and put it in {directory}" in str(error.value)
    assert [path.name for path in directory.iterdir() if path.suffix != ".lock"] == []

    (directory / "train.jsonl").write_bytes(CONTENT)
    assert fetch_file(download) == directory / "train.jsonl"
    assert server.request_count == 1


def test_changed_archive_is_extracted_again(server):
    for text in ("first", "second"):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("inner/facts.txt", text)
        server.body = buffer.getvalue()
        directory = fetch_archive(Download(f"{server.url}/data.zip", hash_bytes(server.body)))
        assert (directory / "inner" / "facts.txt").read_text() == text
