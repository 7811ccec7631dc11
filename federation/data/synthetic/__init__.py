"""Drawn X-rays, CT slices and Pap cells with findings at known places, for demonstrations and tests."""

from federation.data.synthetic.canvas import Drawing
from federation.data.synthetic.png import is_synthetic, synthetic_png
from federation.data.synthetic.sets import SYNTHETIC_TASKS, draw, write_synthetic_set

__all__ = ["SYNTHETIC_TASKS", "Drawing", "draw", "is_synthetic", "synthetic_png", "write_synthetic_set"]
