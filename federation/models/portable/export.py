"""Writing a model's graph, and proving it against the model.

Torch's exporter patches global state, so nothing else may use torch in this process meanwhile.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxscript import opset20

from federation.data.synthetic import SYNTHETIC_TASKS, draw
from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.home import write_whole
from federation.imaging.scan import Scan
from federation.messages import digest_of
from federation.models.inference import Model
from federation.models.portable.description import DESCRIPTION_FILE, GRAPH_FILE, Description, why_not_portable
from federation.models.portable.judge import GATE_MARGIN, LOGIT_MARGIN, Answer, Judge
from federation.models.preprocessing import prepare
from federation.plan import INPUT_SIZE
from federation.progress import Progress, no_progress

_MAP_TOLERANCE = 0.02
#: With these settings and 8 bits, ONNX Runtime resizes as Pillow does: a pass each way, rounded after each.
_PREPARE = f"""
prepare (uint8[height, width, channels] pixels) => (uint8[3, {INPUT_SIZE}, {INPUT_SIZE}] picture)
<int64[1] one = {{0}}, int64[2] sides = {{{INPUT_SIZE}, {INPUT_SIZE}}}, int64[3] three = {{3, 1, 1}}> {{
    shape = Shape(pixels)
    planes = Transpose<perm = [2, 0, 1]>(pixels)
    batch = Unsqueeze(planes, one)
    resized = Resize<mode = "cubic", cubic_coeff_a = -0.5, antialias = 1, exclude_outside = 1, axes = [2, 3]>(
        batch, , , sides
    )
    prepared = Squeeze(resized, one)
    picture = Expand(prepared, three)
}}
"""


def export(model: Model, folder: Path, progress: Progress = no_progress) -> None:
    if reason := why_not_portable(model.plan):
        raise ConferraError(reason)
    progress("Converting the model", 1, 3)
    judge = Judge(model).eval()
    graph = _traced(judge).SerializeToString()
    progress("Checking it against the portal's", 2, 3)
    check(graph, judge)
    description = Description(sha256=digest_of(graph), size=len(graph), sentences=judge.sentences)
    write_whole(folder / GRAPH_FILE, graph)
    write_whole(folder / DESCRIPTION_FILE, description.model_dump_json().encode())


def runner(graph: bytes) -> Callable[[np.ndarray, bool], dict[str, np.ndarray]]:
    """Takes 8-bit pixels and whether they are synthetic."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def run(pixels: np.ndarray, is_synthetic: bool) -> dict[str, np.ndarray]:
        inputs = {"pixels": np.atleast_3d(pixels), "is_synthetic": np.array(is_synthetic)}
        return dict(zip(names, session.run(None, inputs), strict=True))

    return run


def check(graph: bytes, judge: Judge) -> None:
    """On drawn images, since the portal may use no patient's. The graph scores what it declines too."""
    run = runner(graph)
    for name in SYNTHETIC_TASKS:
        pixels = draw(name, built_in_task(name).labels[-1], 0).pixels[:, :-7]
        given = run(pixels, judge.card.is_synthetic)
        picture = np.atleast_3d(prepare(Scan(pixels), judge.model.task)).transpose(2, 0, 1)
        shape = torch.tensor(np.atleast_3d(pixels).shape)
        own = judge(torch.from_numpy(given["picture"]), shape, torch.tensor(judge.card.is_synthetic))
        # Most of each margin is left for the device and for the resize, whose weights have fewer digits.
        agrees = (
            np.abs(given["picture"].astype(int) - picture).max() <= 1
            and np.allclose(given["logits"], own.logits, rtol=1e-3, atol=LOGIT_MARGIN / 4)
            and np.allclose(given["distances"], own.distances, rtol=GATE_MARGIN / 4)
            and np.abs(given["maps"] - own.maps.numpy()).mean() < _MAP_TOLERANCE
            and all(
                np.array_equal(given[part], getattr(own, part)) for part in ("sentence", "called", "in_play")
            )
        )
        if not agrees:
            raise ConferraError("This model needs the portal: once converted, it gave other answers.")


def _stable_sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """For a vote of neighbours. The exporter lacks it, and ONNX's TopK keeps equal values in order."""
    axis: Any = opset20.Constant(value_ints=[dim])
    count = opset20.Gather(opset20.Shape(values), axis)
    return opset20.TopK(values, count, axis=dim, largest=descending)


def _traced(judge: Judge) -> onnx.ModelProto:
    try:
        program = torch.onnx.export(
            judge,
            judge.example,
            input_names=["picture", "shape", "is_synthetic"],
            output_names=Answer._fields,
            opset_version=opset20.version,
            custom_translation_table={torch.ops.aten.sort.stable: _stable_sort},
            dynamo=True,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        raise ConferraError("This model needs the portal: it cannot be converted for a browser.") from error
    assert program is not None
    model, front = program.model_proto, onnx.parser.parse_graph(_PREPARE)
    graph = model.graph
    for node in graph.node:
        # These are stack traces, with the server's paths.
        node.ClearField("metadata_props")
    for node in reversed(front.node):
        graph.node.insert(0, node)
    del graph.input[:2]
    graph.input.extend(front.input)
    graph.output.extend(front.output)
    graph.initializer.extend(front.initializer)
    return model
