from functools import cache

import numpy as np
import pytest
from PIL import Image
from skimage.draw import disk

from federation.data.synthetic import draw
from federation.data.tasks import built_in_task
from federation.imaging import cells
from federation.imaging.cells import find_cells, looks_like_field
from federation.imaging.editing import Box, crop
from federation.imaging.scan import Scan

LABELS = built_in_task("pap-cells").labels
SLIDE = np.array([242, 240, 242], dtype=np.float32)
CYTOPLASM, NUCLEUS = (150, 190, 210), (70, 60, 120)


def bare_field():
    return np.tile(SLIDE, (1536, 2048, 1))


def paste(field, picture, x, y):
    """Within an oval, so that a crop's corners do not show. Stains absorb light, so they multiply."""
    height, width = picture.shape[:2]
    rows, columns = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    weight = np.clip(12 * (1 - np.hypot(rows, columns)), 0, 1)[..., None]
    field[y : y + height, x : x + width] *= 1 - weight + weight * picture / SLIDE


def add_cell(field, x, y, radius=100):
    """A round cell, whose box is known exactly."""
    field[disk((y, x), radius, shape=field.shape)] = CYTOPLASM
    field[disk((y, x), 22, shape=field.shape)] = NUCLEUS
    return Box(x - radius, y - radius, 2 * radius, 2 * radius)


def as_scan(field):
    return Scan(field.clip(0, 255).astype(np.uint8))


def overlap(a, b):
    width = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    height = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    shared = max(width, 0) * max(height, 0)
    return shared / (a.width * a.height + b.width * b.height - shared)


def best_overlap(box, found):
    return max(overlap(box, other) for other in found.boxes)


@cache
def drawn_field():
    """Twenty drawn cells, four of each label, and where their nuclei are."""
    field, nuclei = bare_field(), []
    for number in range(20):
        drawing = draw("pap-cells", LABELS[number % 5], number)
        x, y = 80 + 390 * (number % 5), 70 + 370 * (number // 5)
        paste(field, drawing.pixels, x, y)
        left, top, width, height = drawing.lesion
        nuclei.append((x + left + width / 2, y + top + height / 2))
    return field, nuclei


def boxes_around_each(nuclei, found, scale=1.0):
    return [
        sum(0 < x * scale - box.x < box.width and 0 < y * scale - box.y < box.height for box in found.boxes)
        for x, y in nuclei
    ]


@pytest.mark.parametrize("width", [640, 2048, 4000])
def test_each_drawn_cell_gets_one_box_at_any_resolution(width):
    field, nuclei = drawn_field()
    scan = Scan(np.array(Image.fromarray(as_scan(field).pixels).resize((width, width * 3 // 4))))
    found = find_cells(scan)
    assert looks_like_field(scan)
    assert boxes_around_each(nuclei, found, width / 2048) == [1] * 20
    assert (len(found.boxes), found.skipped) == (20, 0)


def test_a_dim_tinted_unevenly_lit_noisy_field_gives_the_same_cells():
    field, nuclei = drawn_field()
    rows, columns = np.ogrid[-1:1:1536j, -1:1:2048j]
    light = (0.8 - 0.12 * (rows**2 + columns**2))[..., None] * (1, 0.9, 0.75)
    found = find_cells(as_scan(field * light + np.random.default_rng(0).normal(0, 4, (1536, 2048, 1))))
    assert boxes_around_each(nuclei, found) == [1] * 20
    assert len(found.boxes) == 20


def test_a_field_of_view_half_as_wide_again_gives_the_same_cells():
    field, nuclei = drawn_field()
    wider = np.pad(as_scan(field).pixels, ((0, 768), (0, 1024), (0, 0)), mode="edge")
    assert boxes_around_each(nuclei, find_cells(Scan(wider))) == [1] * 20


def test_a_box_is_the_cells_bounding_box():
    field = bare_field()
    cell = add_cell(field, 700, 500)
    [box], skipped = find_cells(as_scan(field))
    assert overlap(box, cell) > 0.85
    assert skipped == 0


def test_touching_cells_are_parted():
    field = bare_field()
    touching = [add_cell(field, 600, 500), add_cell(field, 770, 500), add_cell(field, 690, 690, 130)]
    found = find_cells(as_scan(field))
    assert len(found.boxes) == 3
    assert min(best_overlap(cell, found) for cell in touching) > 0.7


def test_a_cell_with_two_nuclei_side_by_side_stays_whole():
    field = bare_field()
    cell = add_cell(field, 700, 500)
    field[disk((500, 746), 22)] = NUCLEUS
    [box] = find_cells(as_scan(field)).boxes
    assert overlap(box, cell) > 0.85


def test_cells_cut_by_the_edge_are_skipped_and_one_beside_it_is_kept():
    field = bare_field()
    add_cell(field, 50, 500)
    add_cell(field, 1000, 1490)
    cell = add_cell(field, 1937, 111)
    [box], skipped = find_cells(as_scan(field))
    assert skipped == 2
    assert overlap(box, cell) > 0.85
    assert crop(as_scan(field), box).width == box.width


@pytest.mark.parametrize("nuclei", [[], [(700, 900)]])
def test_a_clump_is_skipped(nuclei):
    field = bare_field()
    field[disk((700, 900), 400)] = CYTOPLASM
    for centre in nuclei:
        field[disk(centre, 22)] = NUCLEUS
    assert find_cells(as_scan(field)) == ([], 1)


def test_debris_is_neither_a_cell_nor_skipped():
    field = bare_field()
    for x in range(200, 1800, 200):
        field[disk((300, x), x // 80 + 3)] = NUCLEUS
    field[900:908, 200:1500] = NUCLEUS
    assert find_cells(as_scan(field)) == ([], 0)


def test_cells_beyond_the_cap_are_skipped():
    field = bare_field()
    for number in range(14 * 11):
        add_cell(field, 100 + 140 * (number % 14), 100 + 130 * (number // 14), 45)
    found = find_cells(as_scan(field))
    assert (len(found.boxes), found.skipped) == (cells.MAX_CELLS, 14 * 11 - cells.MAX_CELLS)


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 3000, 3), (700, 900), (700, 900, 3)])
@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_has_no_cells(shape, level):
    assert find_cells(Scan(np.full(shape, level, dtype=np.uint8))) == ([], 0)


@pytest.mark.parametrize("label", LABELS)
def test_a_drawn_cell_is_not_a_field(label):
    assert not looks_like_field(Scan(draw("pap-cells", label, 0).pixels))


def test_a_large_grey_image_is_not_a_field():
    assert not looks_like_field(Scan(np.zeros((2000, 2000), dtype=np.uint16)))


@pytest.fixture
def real_crops(shared_data):
    crops = [np.array(Image.open(path)) for path in sorted(shared_data.glob("pap-cells/train/*/*.jpg"))]
    assert crops
    return crops


def test_no_training_crop_is_a_field(real_crops):
    assert not any(looks_like_field(Scan(picture)) for picture in real_crops)


def test_real_cells_pasted_apart_are_found(real_crops):
    chosen, overlaps, boxes = real_crops[:: len(real_crops) // 36][:36], [], 0
    for start in range(0, 36, 6):
        field, pasted = bare_field(), []
        for number, picture in enumerate(chosen[start : start + 6]):
            pasted.append(Box(60 + 650 * (number % 3), 100 + 700 * (number // 3), *picture.shape[1::-1]))
            paste(field, picture, pasted[-1].x, pasted[-1].y)
        found = find_cells(as_scan(field))
        overlaps += [best_overlap(box, found) for box in pasted]
        boxes += len(found.boxes)
    assert np.mean(np.array(overlaps) >= 0.5) >= 0.9
    assert boxes <= 1.2 * len(chosen)
