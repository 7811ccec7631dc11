"""An axial chest slice in the lung window, with the spine at the bottom."""

import math

import numpy as np

from federation.data.synthetic.canvas import (
    Canvas,
    Drawing,
    Point,
    Stroke,
    box_around,
    paint,
    step,
    to_pixels,
    towards,
)

_AIR, _LUNG, _FAT, _MUSCLE, _BLOOD, _BONE = 0.03, 0.16, 0.7, 0.79, 0.84, 1.0


def draw_slice(label: str, random: np.random.Generator) -> Drawing:
    canvas = Canvas(random, variation=0.05)
    # A superellipse: a chest is squarer than an ellipse, and wider at the back.
    wall = (np.abs(canvas.x / (0.92 + 0.07 * canvas.y)) ** 2.5 + np.abs(canvas.y / 0.7) ** 2.5) ** 0.4
    wall += 0.005 * canvas.texture(7)
    lungs = _lungs(canvas, wall)
    image = paint(_body(canvas, wall), _lung_tissue(canvas), lungs)
    for side in (-1, 1):
        bronchus = (side * random.uniform(0.09, 0.14), random.uniform(0.03, 0.08))
        image = paint(image, _AIR, canvas.ellipse(bronchus, (0.045, 0.028), turn=side * 0.4))
    grain = canvas.texture(200)
    lesion = None
    if label != "normal":
        centre = (random.choice([-1, 1]).item() * random.uniform(0.44, 0.51), random.uniform(-0.12, 0.25))
        growth = _nodule(canvas, centre) if label == "benign" else _mass(canvas, centre) * lungs
        image = paint(image, 0.95 if label == "benign" else _BLOOD, growth)
        lesion = box_around(growth > 0.2)
    return Drawing(to_pixels(image + 0.012 * grain), lesion)


def _body(canvas: Canvas, wall: np.ndarray) -> np.ndarray:
    uniform = canvas.random.uniform
    table = step(0.009 - np.abs(canvas.y - 0.85 + 0.16 * canvas.x**2), 0.008)
    image = paint(_AIR + 0.5 * table, _FAT, step(uniform(0.98, 1.02) - wall, 0.015))
    image = paint(
        image, _MUSCLE, step(0.92 - wall + 0.012 * canvas.texture(20), 0.02) * step(wall - 0.55, 0.1)
    )
    around = np.arctan2(np.abs(canvas.x), canvas.y)
    ribs = step(0.028 - np.abs(wall - 0.84), 0.014) * step(np.sin(13 * around + uniform(0, 6)) - 0.1, 0.4)
    image = paint(image, _BONE, ribs)
    for centre, radii, shade in (
        ((0.05, -0.2), (0.21, 0.2), _BLOOD),
        ((0.12, 0.21), (0.07, 0.07), _BLOOD + 0.03),
        ((0, -0.58), (0.085, 0.032), _BONE),
        ((0, 0.37), (0.11, 0.1), _BONE),
        ((0, 0.37), (0.088, 0.078), 0.9),
        ((0, 0.53), (0.17, 0.035), _BONE),
        ((0, 0.58), (0.024, 0.08), _BONE),
        ((0, 0.49), (0.045, 0.04), _MUSCLE),
    ):
        image = paint(image, shade, canvas.ellipse(centre, radii))
    return image


def _lungs(canvas: Canvas, wall: np.ndarray) -> np.ndarray:
    uniform = canvas.random.uniform
    outside = [
        (0.79 - wall) * 0.8,
        (canvas.radius((0.05, -0.19), (uniform(0.25, 0.3), 0.28), turn=-0.5) - 1) * 0.27,
        (canvas.radius((0.03, 0.17), (0.19, 0.24)) - 1) * 0.2,
        (canvas.radius((0, 0.45), (0.14, 0.22)) - 1) * 0.16,
        np.abs(canvas.x) - 0.01,
    ]
    # A soft minimum of the distances rounds the corners where two outlines meet.
    depth = -np.log(sum(np.exp(-distance / 0.025) for distance in outside)) * 0.025
    return step(depth + 0.003 * canvas.texture(18), 0.012)


def _lung_tissue(canvas: Canvas) -> np.ndarray:
    vessels: list[Stroke] = []
    for side in (-1, 1):
        for slope in (-0.9, -0.25, 0.35, 0.95):
            heading = (slope if side > 0 else math.pi - slope) + canvas.random.uniform(-0.2, 0.2)
            vessels += canvas.branches((side * 0.18, 0.07), heading, 0.15, 0.028, 3)
    # Vessels pass in and out of the slice, and those that cross it are dots.
    in_plane = canvas.strokes(vessels, blur=0.004) * step(canvas.texture(22) + 0.5, 1.0)
    crossing = step(canvas.texture(110) - 2.1, 0.7)
    tissue = _LUNG + 0.04 * canvas.y + 0.012 * canvas.texture(48)
    return paint(tissue, _MUSCLE, np.maximum(0.8 * in_plane, 0.5 * crossing))


def _nodule(canvas: Canvas, centre: Point) -> np.ndarray:
    size = canvas.random.uniform(0.06, 0.078)
    return canvas.ellipse(centre, (size, size * canvas.random.uniform(0.92, 1.08)))


def _mass(canvas: Canvas, centre: Point) -> np.ndarray:
    uniform = canvas.random.uniform
    size = uniform(0.11, 0.145)
    radius = canvas.radius(centre, (size, size * uniform(0.85, 1.15)), turn=uniform(0, math.pi))
    core = step(1 - radius + 0.11 * canvas.texture(26), 0.16)
    spicules: list[Stroke] = []
    for heading in np.linspace(0, 2 * math.pi, 18, endpoint=False) + uniform(-0.15, 0.15, 18):
        reach = size * uniform(1.3, 1.85)
        spicules.append(([centre, towards(centre, heading, reach)], 0.008))
        spicules.append(([centre, towards(centre, heading, reach * 0.75)], 0.018))
    haze = 0.25 * step(1.25 - radius, 0.4)
    return np.maximum(np.maximum(core, haze), 0.85 * canvas.strokes(spicules, blur=0.004))
