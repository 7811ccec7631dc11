"""Images a second at a node, beside a plain torch loop with a DataLoader.

Both sides start from the same files and weights, with the same threads, batch size and optimiser. The node's
time "from files" includes checking, decoding and storing each picture, which it does once. "Prepared" is the
rest, which is what each run costs.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.sets import print_header, print_row
from federation.data.splits import TRAINED_ON
from federation.data.tasks import BUILT_IN_TASKS
from federation.messages import Tensors
from federation.models.architectures import ARCHITECTURES
from federation.models.network import Head, Spread
from federation.models.pretrained import pretrained_weights
from federation.node.cache import Cache
from federation.node.keep import Keep
from federation.node.samples import read_folder
from federation.node.site import GlobalBackbone, Site
from federation.plan import INPUT_SIZE, ArchitectureName, RunPlan
from federation.progress import no_progress
from federation.startup import tune_process
from federation.strategies.gradient.fedavg import Train

TASK = BUILT_IN_TASKS["pap-cells"]
#: How many images each network is timed on: features, then training. Whole batches, a few seconds' worth.
IMAGES = {
    ArchitectureName.DINOV2_S: (48, 48),
    ArchitectureName.RESNET18: (128, 96),
    ArchitectureName.MOBILENET: (256, 128),
}


def our_site(plan: RunPlan, weights: Tensors, folder: Path) -> Site:
    home = Path(tempfile.mkdtemp(dir=folder.parent))
    cache = Cache(home / "cache.sqlite3")
    # None is held out, so that both sides train on all of them.
    read = read_folder(folder, TASK, cache, no_progress).samples
    samples = [replace(sample, fold=min(TRAINED_ON)) for sample in read]
    backbone = GlobalBackbone.of(plan, plan.architecture, weights, "pretrained")
    return Site(plan, samples, backbone, cache, no_progress, Keep(home), lambda name: backbone)


def our_features(site: Site) -> int:
    return len(site.features(site.samples))


def our_training(site: Site) -> int:
    plan, labels = site.plan, len(TASK.labels)
    width = ARCHITECTURES[plan.architecture].head_features
    spread = Spread(mean=torch.zeros(width), deviation=torch.ones(width))
    head = Head(spread=spread, weight=torch.randn(labels, width) / width, bias=torch.zeros(labels))
    request = Train(round=1, head=head, class_weights=torch.ones(labels), images=len(site.samples))
    return int(request.update(site).tensors()["images"])


def plain_network(name: ArchitectureName, labels: int) -> nn.Module:
    """In eval mode, as the node's is: its BatchNorm layers have less to do."""
    architecture = ARCHITECTURES[name]
    size: dict[str, Any] = {"img_size": INPUT_SIZE} if architecture.is_transformer else {}
    return timm.create_model(architecture.timm_name, pretrained=True, num_classes=labels, **size).eval()


def plain_loader(plan: RunPlan, folder: Path, shuffle: bool) -> DataLoader[tuple[Tensor, int]]:
    steps = [
        transforms.Resize((INPUT_SIZE, INPUT_SIZE), transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
    return DataLoader(ImageFolder(folder, transforms.Compose(steps)), plan.batch_size, shuffle=shuffle)


@torch.inference_mode()
def plain_features(plan: RunPlan, network: nn.Module, folder: Path) -> int:
    return len(torch.cat([network(images) for images, _ in plain_loader(plan, folder, shuffle=False)]))


def plain_training(plan: RunPlan, network: nn.Module, folder: Path) -> int:
    optimiser, seen = (
        torch.optim.Adam(network.parameters(), ARCHITECTURES[plan.architecture].learning_rate),
        0,
    )
    for images, labels in plain_loader(plan, folder, shuffle=True):
        optimiser.zero_grad()
        functional.cross_entropy(network(images), labels).backward()
        optimiser.step()
        seen += len(images)
    return seen


def some_files(data: Path, count: int, scratch: Path) -> Path:
    files, folder = sorted((data / TASK.name / "train").glob("*/*")), Path(tempfile.mkdtemp(dir=scratch))
    for file in files[:: len(files) // count][:count]:
        (folder / file.parent.name).mkdir(exist_ok=True)
        shutil.copy(file, folder / file.parent.name)
    return folder


def rows(
    data: Path, quick: bool = False, clock: Callable[[], float] = time.perf_counter
) -> Iterator[tuple[str, float, float]]:
    """Each measure, then the node's and the plain loop's images a second."""
    # A node sets up its allocator so. The plain loop gains from that too.
    tune_process()
    with tempfile.TemporaryDirectory() as scratch:
        warm_up = some_files(data, len(TASK.labels), Path(scratch))
        for name, counts in IMAGES.items():
            plan, weights = RunPlan(task=TASK, architecture=name, local_epochs=1), pretrained_weights(name)
            measures = (
                ("features", our_features, partial(plain_features, plan, plain_network(name, 0))),
                (
                    "training",
                    our_training,
                    partial(plain_training, plan, plain_network(name, len(TASK.labels))),
                ),
            )
            for (measure, ours, plain), count in zip(measures, counts, strict=True):
                ours(our_site(plan, weights, warm_up))
                plain(warm_up)
                folder = some_files(data, plan.batch_size if quick else count, Path(scratch))
                start, site, read = clock(), our_site(plan, weights, folder), clock()
                images, done = ours(site), clock()
                theirs = plain(folder) / (clock() - done)
                yield f"`{name}` {measure}, from files", images / (done - start), theirs
                yield f"`{name}` {measure}, prepared", images / (done - read), theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="has pap-cells/train")
    parser.add_argument("--quick", action="store_true", help="one batch of each")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is doing other work")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    print_header("images a second", "Conferra", "plain loop", "ratio")
    for measure, ours, plain in rows(options.data, options.quick, clock):
        print_row(measure, f"{ours:.1f}", f"{plain:.1f}", f"{ours / plain:.2f}")


if __name__ == "__main__":
    main()
