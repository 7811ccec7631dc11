import io
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from federation.data.folders import list_folder
from federation.data.synthetic import SYNTHETIC_TASKS, draw, is_synthetic, write_synthetic_set
from federation.data.tasks import built_in_task
from federation.errors import ConferraError


@pytest.mark.parametrize("name", SYNTHETIC_TASKS)
def test_drawings_follow_their_seed(name):
    for label in built_in_task(name).labels:
        first, again, other = (draw(name, label, seed).pixels for seed in (1, 1, 2))
        assert first.dtype == np.uint8
        assert first.shape == ((256, 256, 3) if name == "pap-cells" else (256, 256))
        assert np.array_equal(first, again)
        assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("name", "label"), [("xray-pneumonia", "pneumonia"), ("ct-lung", "benign"), ("ct-lung", "malignant")]
)
@given(seed=st.integers())
def test_the_box_holds_what_differs_from_the_healthy_image(name, label, seed):
    healthy, ill = draw(name, "normal", seed), draw(name, label, seed)
    x, y, width, height = ill.lesion
    change = np.abs(ill.pixels.astype(int) - healthy.pixels)
    inside = change[y : y + height, x : x + width]
    assert healthy.lesion is None
    assert inside.sum() > 0.9 * change.sum()
    assert inside.mean() > 25


@pytest.mark.parametrize("label", built_in_task("pap-cells").labels)
def test_a_cells_box_is_its_dark_nucleus(label):
    cell = draw("pap-cells", label, 3)
    x, y, width, height = cell.lesion
    assert cell.pixels[y : y + height, x : x + width].mean() < 0.7 * cell.pixels.mean()


@pytest.mark.parametrize("name", SYNTHETIC_TASKS)
def test_sets_are_balanced_marked_and_apart(tmp_path, name):
    task, entries = built_in_task(name), []
    for seed in (1, 2):
        write_synthetic_set(task, tmp_path / str(seed), 2 * len(task.labels), seed)
        listing = list_folder(tmp_path / str(seed), task)
        assert listing.skipped == []
        entries += listing.entries
    assert Counter(entry.label for entry in entries) == dict.fromkeys(range(len(task.labels)), 4)
    assert len({entry.patient for entry in entries}) == len(entries)
    assert len({entry.path.read_bytes() for entry in entries}) == len(entries)
    for entry in entries:
        assert is_synthetic(entry.path.read_bytes())
        assert "synthetic" in entry.path.parent.name
        assert entry.variables["synthetic"] == "yes"
        assert entry.variables["lesion_width"].isdigit() == (task.labels[entry.label] != "normal")


def test_other_files_are_not_synthetic():
    unmarked = io.BytesIO()
    Image.fromarray(draw("ct-lung", "normal", 0).pixels).save(unmarked, "PNG")
    for data in (b"", b"\x89PNG\r\n\x1a\n", b"Synthetic image drawn by Conferra", unmarked.getvalue()):
        assert not is_synthetic(data)


def test_what_cannot_be_drawn_is_refused(tmp_path):
    with pytest.raises(ConferraError, match="normal, benign, malignant"):
        draw("ct-lung", "pneumonia", 0)
    with pytest.raises(ConferraError, match="not for xray-tuberculosis"):
        write_synthetic_set(built_in_task("xray-tuberculosis"), tmp_path / "set", 4, 0)
    assert not any(tmp_path.iterdir())
