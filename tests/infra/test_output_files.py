import os
import stat

import pytest

from mvpqa.infra.errors import UserError
from mvpqa.infra.output_files import OutputFile, append_checksum, has_valid_checksum


def open_output(path, command="mvp submit"):
    return OutputFile(path, command=command, remedy="give out=", is_unmodified_output=lambda _: False)


def test_only_an_empty_file_or_an_unmodified_output_of_the_same_command_is_replaced(tmp_path):
    path = tmp_path / "answers.csv"
    path.touch(0o600)
    for content in (b"first", b"second"):
        open_output(path).write(content)
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"second", 0o600)
    with pytest.raises(UserError, match="mvp predict"):
        open_output(path, command="mvp predict")
    path.write_bytes(b"Second")
    with pytest.raises(UserError, match=r"answers\.csv is not overwritten.*Move or delete it, or give out="):
        open_output(path)


@pytest.mark.parametrize("exists_at_start", [False, True])
def test_content_written_after_the_first_check_is_preserved(tmp_path, exists_at_start):
    path = tmp_path / "outputs" / "answers.csv"
    path.parent.mkdir()
    if exists_at_start:
        open_output(path).write(b"first")
    output_file = open_output(path)
    path.write_bytes(b"notes")
    with pytest.raises(UserError, match="not overwritten"):
        output_file.write(b"second")
    assert [child.read_bytes() for child in path.parent.iterdir()] == [b"notes"]


def test_symbolic_link_is_preserved_and_its_target_is_checked(tmp_path):
    link = tmp_path / "link.csv"
    target = tmp_path / "results" / "answers.csv"
    link.symlink_to(target)
    for content in (b"first", b"second"):
        open_output(link).write(content)
        assert (link.readlink(), target.read_bytes()) == (target, content)
    target.write_bytes(b"notes")
    with pytest.raises(UserError, match="not overwritten"):
        open_output(link)


@pytest.mark.parametrize("create_path", [os.mkdir, os.mkfifo])
def test_directory_or_special_file_is_rejected(tmp_path, create_path):
    create_path(tmp_path / "answers.csv")
    with pytest.raises(UserError, match="directory or a special file"):
        open_output(tmp_path / "answers.csv")


def test_unwritable_home_does_not_prevent_the_output(tmp_path, mvp_home):
    mvp_home.touch()
    open_output(tmp_path / "answers.csv").write(b"first")
    assert (tmp_path / "answers.csv").read_bytes() == b"first"


def test_checksum_line_detects_any_changed_inserted_or_deleted_byte():
    content = append_checksum(b"key: value\n", "# {}")
    assert has_valid_checksum(content, "# {}")
    for index in range(len(content)):
        for replacement in (b"", b"~", content[index : index + 1] + b"~"):
            assert not has_valid_checksum(content[:index] + replacement + content[index + 1 :], "# {}")
