"""Upload to opinion and Grad-CAM through the portal, beside a plain script with the same weights.

python -m benchmarks.opinion_speed --model DIR FILE...
"""

import argparse
import io
import os
import tempfile
import time
from pathlib import Path
from statistics import median

import django
import httpx
import numpy as np
import pydicom
import torch
from captum.attr import LayerAttribution, LayerGradCam
from matplotlib.figure import Figure
from PIL import Image
from pydicom.pixels import apply_modality_lut, apply_voi_lut
from torch import nn

from federation.imaging.reader import read_image
from federation.models.bundle import Bundle, load_bundle
from federation.models.inference import Model
from federation.models.network import Network

LARGE_PIXELS = 2_000_000
COLUMNS = {
    "plain": "plain",
    "opinion": "opinion",
    "gradcam": "with Grad-CAM",
    "saliency": "with saliency",
    "queued": "opinion while LIME runs",
}


def plain_network(bundle: Bundle) -> Network:
    network = Model("", bundle).network
    for module in network.modules():
        if isinstance(module, nn.Linear):
            module.__class__ = nn.Linear
    return network


def plain_pipeline(network: Network, data: bytes) -> float:
    began = time.perf_counter()
    if data[128:132] == b"DICM":
        dataset = pydicom.dcmread(io.BytesIO(data))
        values = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
        values = (values - values.min()) / np.ptp(values)
        values = 1 - values if dataset.PhotometricInterpretation == "MONOCHROME1" else values
        picture = Image.fromarray((255 * values).astype(np.uint8)).convert("RGB")
    else:
        picture = Image.open(io.BytesIO(data)).convert("RGB")
    image = torch.from_numpy(np.array(picture.resize((224, 224)))).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        label = int(network(image).softmax(1).argmax())
    layer = nn.Identity()

    def forward(images: torch.Tensor) -> torch.Tensor:
        return network.logits_from_maps(layer(network.feature_maps(network.backbone(images))))

    heat = LayerGradCam(forward, layer).attribute(image.requires_grad_(), label, relu_attributions=True)
    stretched = LayerAttribution.interpolate(heat, picture.size[::-1], "bilinear")
    figure = Figure()
    axes = figure.add_subplot()
    axes.imshow(picture)
    axes.imshow(stretched[0, 0].detach(), alpha=0.5)
    figure.savefig(io.BytesIO(), format="png")
    return time.perf_counter() - began


def through_portal(api: httpx.Client, task: str, data: bytes) -> dict[str, float]:
    """Seconds from the start of the upload until the client holds each thing that the page shows."""
    began = time.perf_counter()
    case = api.post("cases/", data={"task": task}, files={"image": data}).raise_for_status().json()
    seconds = {"opinion": time.perf_counter() - began}
    if case["probabilities"] is None:
        raise SystemExit(f"The model declined a file, so there is nothing to time: {case['reason']}")
    for method, pause in (("gradcam", 0.005), ("saliency", 0.05)):
        while method not in case["overlays"]:
            time.sleep(pause)
            case = api.get(f"cases/{case['id']}/").json()
        api.get(f"{case['overlays'][method]}layer/").raise_for_status()
        seconds[method] = time.perf_counter() - began
    return seconds


def is_large(data: bytes) -> bool:
    scan = read_image(data).scans[0]
    return scan.width * scan.height >= LARGE_PIXELS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("files", type=Path, nargs="+", help="images that the model does not decline")
    options = parser.parse_args()
    bundle = load_bundle(options.model)[1]
    files = [file.read_bytes() for file in options.files]
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(CONFERRA_HOME=home, DJANGO_SETTINGS_MODULE="portal.settings")
        django.setup()
        rows = measure(bundle, files)
    print(f"| files | {' | '.join(COLUMNS.values())} | plain ÷ with Grad-CAM |")
    print("|---" * 7 + "|")
    for name, large in (("ordinary", False), ("large", True)):
        if group := [row for row, data in zip(rows, files, strict=True) if is_large(data) == large]:
            ms = {key: 1000 * median(row[key] for row in group) for key in group[0]}
            times = " | ".join(f"{ms[key]:.0f} ms" for key in COLUMNS)
            print(f"| {len(group)} {name} | {times} | {ms['plain'] / ms['gradcam']:.1f} |")


def measure(bundle: Bundle, files: list[bytes]) -> list[dict[str, float]]:
    from portal.accounts.models import Role, User
    from portal.cases.models import Case
    from portal.console.server import listen, prepared_portal, serving
    from portal.hospitals.models import Hospital
    from portal.registry import versions

    def clear_queue() -> None:
        Case.objects.all().delete()
        while True:
            used = time.process_time()
            time.sleep(0.2)
            if time.process_time() - used < 0.02:
                return

    listener, network, task = listen("127.0.0.1", 0), plain_network(bundle), bundle.card.plan.task.name
    with prepared_portal(), serving(listener):
        versions.make_live(versions.register(bundle))
        user = User.objects.create(
            username="timer", role=Role.CLINICIAN, hospital=Hospital.objects.create(name="A")
        )
        headers = {"Authorization": f"Bearer {user.issue_token('benchmark')}"}
        api = httpx.Client(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}/api/v1/", headers=headers, timeout=60
        )
        rows = []
        for data in [files[0], *files]:
            row = {"plain": plain_pipeline(network, data)} | through_portal(api, task, data)
            # The first upload's LIME is running now.
            rows.append(row | {"queued": through_portal(api, task, data)["opinion"]})
            clear_queue()
    return rows[1:]


if __name__ == "__main__":
    main()
