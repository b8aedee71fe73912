"""The command line, the console and folders' permissions."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from lanewise.system.files import is_private, replacing
from lanewise.system.process import command_line, expand_wildcards
from tests.systems import let_everyone_write, windows_only


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("*.jpg", ["photo1.jpg", "photo[1].jpg"]),
        ("photo?.jpg", ["photo1.jpg"]),
        ("photo[1].jpg", ["photo[1].jpg"]),
        ("photo[1].*", ["photo[1].jpg"]),
        ("*.png", ["*.png"]),
        ("%PATH%", ["%PATH%"]),
    ],
)
def test_only_stars_and_question_marks_are_wildcards(tmp_path, monkeypatch, argument, expected):
    monkeypatch.chdir(tmp_path)
    for name in ("photo1.jpg", "photo[1].jpg"):
        (tmp_path / name).touch()
    assert expand_wildcards(argument) == expected


def test_windows_commands_expand_the_home_folder(tmp_path, monkeypatch):
    (tmp_path / "a.jpg").touch()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["lanewise", f"~{os.sep}*.jpg", "~", "~root"])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        arguments = command_line()
    assert arguments == [str(tmp_path / "a.jpg"), str(tmp_path), "~root"]


def test_a_pipe_gets_any_letter_as_utf8():
    script = r"from lanewise.system.process import prepare_console; prepare_console(); print('\xe9\u732b', end='')"
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"LC_ALL": "C.UTF-8"})
    assert printed == "é猫".encode()


def test_a_folder_is_private_until_everyone_may_write_it(tmp_path):
    (folder := tmp_path / "dossier é").mkdir(mode=0o700)
    assert is_private(folder)
    let_everyone_write(folder)
    assert not is_private(folder)
    with pytest.raises(FileNotFoundError):
        is_private(tmp_path / "absent")


def test_a_read_only_file_is_replaced_or_kept_and_no_draft_stays(tmp_path):
    (file := tmp_path / "file").write_text("old")
    file.chmod(0o444)
    try:
        with replacing(file) as draft:
            draft.write_text("new")
    except PermissionError as error:
        assert (sys.platform, file.read_text()) == ("win32", "old") and "read-only" in error.strerror
    else:
        assert file.read_text() == "new"
    assert list(tmp_path.iterdir()) == [file]


@windows_only("files that cannot be replaced while they are open")
def test_a_file_that_is_open_for_a_moment_is_waited_for_and_one_that_stays_open_is_named(tmp_path):
    (file := tmp_path / "file").write_text("old")
    with file.open() as scanner:
        with pytest.raises(PermissionError, match="open in a program"), replacing(file) as draft:
            draft.write_text("new")
        assert file.read_text() == "old" and list(tmp_path.iterdir()) == [file]
        with replacing(file) as draft:
            draft.write_text("new")
            threading.Timer(0.02, scanner.close).start()
    assert file.read_text() == "new"


def test_a_whole_draft_can_outlast_a_file_that_will_not_give_way(tmp_path):
    file = tmp_path / "recording.mp4"
    with pytest.raises(OSError) as refusal, replacing(file, keeps_whole_draft=True) as draft:
        draft.write_text("whole")
        (file / "obstacle").mkdir(parents=True)
    assert refusal.value.filename == str(file)
    assert Path(refusal.value.strerror.partition("is kept as ")[2]).read_text() == "whole"
