import hashlib
import os

import pytest

from mvpqa.infra.files import hash_file, write_atomically


def test_failed_write_preserves_the_target_and_leaves_no_temp_files(tmp_path):
    target = tmp_path / "file"
    target.write_text("old")
    with pytest.raises(OSError, match="disk full"), write_atomically(target) as temp_path:
        temp_path.write_text("partial")
        assert target.read_text() == "old"
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_cached_digest_is_invalidated_by_a_change_with_equal_size_and_mtime(tmp_path):
    path = tmp_path / "large"
    for filler in (b"a", b"b"):
        path.write_bytes(content := filler * 33 * 2**20)
        os.utime(path, (0, 0))
        assert hash_file(path) == hash_file(path) == hashlib.sha256(content).hexdigest()


def test_only_temp_files_of_killed_writers_are_removed(tmp_path):
    (tmp_path / ".partial-mvpqa-killed").mkdir()
    (tmp_path / ".partial-mvpqa-killed" / "draft").write_text("partial")
    with write_atomically(tmp_path / "outer") as outer_path:
        outer_path.write_text("complete")
        with write_atomically(tmp_path / "inner") as inner_path:
            inner_path.write_text("complete")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["complete"] * 2


def test_user_directory_that_resembles_a_temporary_one_is_preserved(tmp_path):
    user_file = tmp_path / ".partial-chapter1" / "draft"
    user_file.parent.mkdir()
    user_file.write_text("notes")
    with write_atomically(tmp_path / "output") as temp_path:
        temp_path.write_text("complete")
    assert user_file.read_text() == "notes"
