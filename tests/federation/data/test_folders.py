import errno
import os
from dataclasses import replace

import pytest

from federation.data.folders import Entry, list_folder, write_share
from federation.data.tasks import built_in_task
from federation.errors import ConferraError

TASK = built_in_task("xray-pneumonia")


def make(folder, *names, table=None):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    if table:
        (folder / "Labels.CSV").write_text(table)
    return folder


def listed(folder):
    listing = list_folder(folder, TASK)
    labels = [(entry.path.relative_to(folder).as_posix(), entry.label) for entry in listing.entries]
    return labels, {skip.name: skip.reason for skip in listing.skipped}


def test_class_folders(tmp_path):
    make(tmp_path, "PNEUMONIA/2024/IM1", "normal/b.png", "normal/a.dcm", "pnemonia/c.png", "notes.txt")
    make(tmp_path, "normal/.DS_Store", "normal/Thumbs.db", "__MACOSX/normal/a.dcm", ".git/config")
    labels, skipped = listed(tmp_path)
    assert labels == [("PNEUMONIA/2024/IM1", 1), ("normal/a.dcm", 0), ("normal/b.png", 0)]
    assert list(skipped) == ["notes.txt", "pnemonia/c.png"]
    assert "'pnemonia' is not a label" in skipped["pnemonia/c.png"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    folder = make(tmp_path / "set", "normal/a")
    (folder / "pneumonia").symlink_to(make(tmp_path / "elsewhere", "b"))
    (folder / "normal/loop").symlink_to(folder)
    (folder / "normal/broken").symlink_to("gone")
    labels, skipped = listed(folder)
    assert labels == [("normal/a", 0), ("pneumonia/b", 1)]
    assert list(skipped) == ["normal/broken", "normal/loop/"]


def test_the_table_wins(tmp_path):
    make(tmp_path, "normal/a.png", table="file,label,patient,age\nnormal/a.png,Pneumonia,P1,45\n")
    assert list_folder(tmp_path, TASK).entries == [Entry(tmp_path / "normal/a.png", 1, "P1", {"age": "45"})]


@pytest.mark.parametrize("written", ["./x/é.png", "X\\É.PNG", "é.png", "é", "x/e\u0301.png", "{}/x/é.png"])
def test_ways_to_name_a_file(tmp_path, written):
    make(tmp_path, "x/é.png", table=f"file,label\n{written.format(tmp_path)},normal\n")
    assert listed(tmp_path) == ([("x/é.png", 0)], {})


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("gone.png,normal,2", "no file 'gone.png'"),
        ("z/b.png,normal,2", "no file 'z/b.png'"),
        ("Total,,", "no file 'Total'"),
        (",normal,2", "names no file"),
        ("../outside.png,normal,2", "outside the folder"),
        ("{}/outside.png,normal,2", "outside the folder"),
        ("C:\\x\\b.png,normal,2", "outside the folder"),
        ("b.png,normal,2", "fits 2 files"),
        ("x/b.png,1,2", "'1' is not a label"),
        ("x/b.png,,2", "no label"),
        ("x/b.png,normal,", "no patient"),
        ("x/b.png,normal,N/A", "no patient"),
        ("x/b.png,normal,2\nX/B.png,pneumonia,2", "different labels"),
        ("x/b.png,normal,2\nx/b.png,normal,3", "different patients"),
        ("a.png,NORMAL,01", "repeats line 2"),
    ],
)
def test_a_bad_row_is_skipped_and_reported(tmp_path, rows, cause):
    make(tmp_path, "outside.png")
    table = f"file,label,patient\na.png,normal,1\n{rows.format(tmp_path)}\n"
    labels, skipped = listed(make(tmp_path / "set", "a.png", "x/b.png", "y/b.png", table=table))
    assert labels == [("a.png", 0)]
    assert cause in skipped["labels.csv line 3"]
    assert "no row" in skipped["y/b.png"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["sick/a.png"], "'sick' is not a label.*normal, pneumonia"),
        ([".hidden"], "no usable images.*normal, pneumonia"),
        (["normal/a.png", "labels.ods"], "labels.ods. Save it as CSV UTF-8"),
        ([], "cannot be read"),
    ],
)
def test_an_unusable_folder_is_refused(tmp_path, names, message):
    with pytest.raises(ConferraError, match=message):
        list_folder(make(tmp_path / "set", *names), TASK)


def no_links(*_):
    raise OSError(errno.EXDEV, "Invalid cross-device link")


@pytest.mark.parametrize("link", [os.link, no_links])
@pytest.mark.parametrize("patient", ["", 'P "1", left'])
def test_a_share_reads_back(tmp_path, monkeypatch, link, patient):
    monkeypatch.setattr(os, "link", link)
    names = ["z/a.png", "y/a.png", "x/odd, name "]
    make(tmp_path, *names)
    entries = [Entry(tmp_path / name, at % 2, patient, {"class": "a;b\nc"}) for at, name in enumerate(names)]
    write_share(entries, TASK, tmp_path / "shares/one")
    share = list_folder(tmp_path / "shares/one", TASK)
    assert [replace(entry, path=tmp_path / entry.path.read_text()) for entry in share.entries] == entries
    assert share.skipped == []


def test_a_share_is_whole_or_absent_and_overwrites_nothing(tmp_path):
    entries = list_folder(make(tmp_path / "set", "normal/a"), TASK).entries
    with pytest.raises(ConferraError, match="not empty"):
        write_share(entries, TASK, tmp_path / "set")
    with pytest.raises(ConferraError, match="could not be written"):
        write_share([*entries, Entry(tmp_path / "gone", 0)], TASK, tmp_path / "share")
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


@pytest.mark.parametrize(
    ("name", "images", "patients"),
    [
        ("pap-cells", 994, 462),
        ("xray-pneumonia", 5216, 2846),
        ("xray-tuberculosis", 377, 377),
        ("ct-lung", 757, 79),
    ],
)
def test_public_sets_list_whole(shared_data, name, images, patients):
    listing = list_folder(shared_data / name / "train", built_in_task(name))
    assert (len(listing.entries), listing.skipped) == (images, [])
    assert len({entry.patient for entry in listing.entries}) == patients
