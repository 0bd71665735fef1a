"""Reading of optionally gzipped files, with detection of their text encoding."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from ...infra.console import get_logger
from ...infra.errors import UserError

logger = get_logger(__name__)

MAX_FILE_BYTES = 2**31
# Real tables compress about tenfold, and deflate at most about 1,000-fold.
MAX_EXPANSION_RATIO = 200
_CHUNK_BYTES = 2**24
_SAMPLE_LINE_COUNT = 1000

# These identify themselves by validity or by a byte-order mark, so they apply whatever `encoding` is.
_UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# What spreadsheets write on Windows. With DOS or Mac code pages, cp874, cp932 or cp949 among the candidates,
# chardet misreads more short Windows-1252 files: "°C" is a Hangul syllable in cp949, but not in EUC-KR.
_LEGACY_ENCODINGS = (*(f"cp{page}" for page in range(1250, 1258)), "gb18030", "big5", "euc_kr", "shift_jis")
_NON_ASCII = re.compile(r"[^\x00-\x7f].{0,20}")


def check_file_size(path: Path, size: int, compressed_size: int) -> None:
    """Raise a UserError if `size` bytes, which take `compressed_size` in `path`, exceed a limit."""
    if size > MAX_FILE_BYTES:
        raise UserError(f"{path} holds more than {MAX_FILE_BYTES / 2**30:g} GiB of data, which is the limit")
    if size > max(_CHUNK_BYTES, MAX_EXPANSION_RATIO * compressed_size):
        raise UserError(
            f"{path} expands to more than {MAX_EXPANSION_RATIO} times its size, which is the limit. "
            "If it is a real table, decompress it first"
        )


def read_bytes(path: Path, max_bytes: int | None = None) -> bytes:
    """Return the decompressed content of `path`, or its first `max_bytes`."""
    is_gzip = path.suffix.lower() == ".gz"
    try:
        if max_bytes is None and is_gzip:
            _check_gzip_size(path)
        elif max_bytes is None:
            check_file_size(path, size := path.stat().st_size, size)
        with gzip.open(path) if is_gzip else path.open("rb") as stream:
            return stream.read(max_bytes)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be read: {error}") from error


def _check_gzip_size(path: Path) -> None:
    # The size in a gzip trailer is modulo 4 GiB, and of the last member only.
    with path.open("rb") as compressed, gzip.open(compressed) as stream:
        while stream.read(_CHUNK_BYTES):
            check_file_size(path, stream.tell(), compressed.tell())


def read_text(path: Path, *, encoding: str = "auto", max_bytes: int | None = None) -> str:
    """Return the text of the file at `path`. `encoding` applies only if it is not UTF-8 or UTF-16."""
    import chardet

    data = read_bytes(path, max_bytes)
    if len(data) == max_bytes:
        # No character is split before an ASCII space or line feed. UTF-16 also needs an even length.
        data = data[: max(data.rfind(b"\n"), data.rfind(b" "))]
        data = data[: len(data) - len(data) % 2] if b"\0" in data else data
    candidates = _LEGACY_ENCODINGS if encoding == "auto" else (encoding,)
    try:
        detection = chardet.detect(
            data,
            max_bytes=len(data) + 1,
            include_encodings=_UNICODE_ENCODINGS + candidates,
            no_match_encoding=None if encoding == "auto" else encoding,
            compat_names=False,
        )
    except ValueError:
        raise UserError(f"encoding={encoding!r} is not auto or a known codec, such as cp1250") from None
    codec = detection["encoding"] or "utf-8"
    try:
        text = data.decode(codec)
    except UnicodeDecodeError as error:
        row_number = error.object[: error.start].decode(codec, "replace").count("\n") + 1
        raise UserError(
            f"{path}, row {row_number}: the byte 0x{error.object[error.start]:02x} is not text in {codec}. "
            "Set encoding to the file's codec, or save the file as UTF-8"
        ) from None
    if encoding == "auto" and codec not in _UNICODE_ENCODINGS and (match := _NON_ASCII.search(text)):
        excerpt = text[max(match.start() - 10, 0) : match.end()].strip()
        logger.warning(
            f"{path} is not UTF-8, and is read as {codec}: {excerpt!r}. If that is garbled, set encoding"
        )
    return text


@dataclass(frozen=True)
class InputFile:
    """A user's file, whose text is decoded at most once. `max_bytes` limits a preview to its start."""

    path: Path
    encoding: str = "auto"
    max_bytes: int | None = None

    @cached_property
    def utf8(self) -> bytes:
        text = read_text(self.path, encoding=self.encoding, max_bytes=self.max_bytes)
        # Each part of a concatenated file may start with a byte-order mark.
        return text.removeprefix("\ufeff").replace("\n\ufeff", "\n").replace("\r\ufeff", "\r").encode()

    @cached_property
    def first_lines(self) -> list[str]:
        return [*islice(self.iter_lines(), _SAMPLE_LINE_COUNT)]

    def iter_lines(self) -> io.TextIOWrapper:
        """Return the lines, with universal newlines."""
        # StringIO would take four bytes a character.
        return io.TextIOWrapper(io.BytesIO(self.utf8), encoding="utf-8")


def read_lines(path: Path, *, encoding: str = "auto") -> Iterator[str]:
    return InputFile(path, encoding).iter_lines()
