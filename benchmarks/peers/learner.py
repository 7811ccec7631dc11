"""A peer's client: an ordinary torch loop, with its images decoded once and kept in memory."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers.jobs import Images, Job

BATCH_SIZE = 16


class Learner:
    def __init__(self, job: Job, number: int) -> None:
        torch.manual_seed(0)
        self._job, self._images = job, job.shares[number]
        self._model = timm.create_model(job.timm_name, pretrained=True, num_classes=job.labels)
        if self._images:
            self._model.to(memory_format=torch.channels_last)
            # timm's random head is large enough to undo some of the pretraining.
            nn.init.zeros_(self._model.get_classifier().weight)  # type: ignore[operator]
        torch.manual_seed(number)

    def weights(self) -> list[np.ndarray]:
        return [each.numpy() for each in self._weights()]

    def load(self, weights: Sequence[np.ndarray]) -> None:
        for mine, sent in zip(self._weights(), weights, strict=True):
            mine.copy_(torch.from_numpy(sent))

    def train(self) -> int:
        """One epoch. Gives the client's weight in the mean."""
        if not self._images:
            return 1
        (pictures, labels), job = self._training, self._job
        optimiser = torch.optim.Adam(self._model.parameters(), job.learning_rate, fused=True)
        self._model.train(not job.frozen_batchnorm)
        for batch in torch.randperm(len(labels)).split(BATCH_SIZE):
            flips = [axis for axis in (1, 2) if torch.rand(()) < 0.5]
            optimiser.zero_grad()
            functional.cross_entropy(self._logits(pictures[batch].flip(flips)), labels[batch]).backward()
            optimiser.step()
        return len(labels)

    @torch.no_grad()
    def accuracy(self) -> float:
        pictures, labels = self._test
        self._model.eval()
        calls = torch.cat([self._logits(batch).argmax(1) for batch in pictures.split(BATCH_SIZE)])
        return float((calls == labels).double().mean())

    def _weights(self) -> list[Tensor]:
        return [each for each in self._model.state_dict().values() if each.is_floating_point()]

    def _logits(self, pictures: Tensor) -> Tensor:
        mean, deviation = map(torch.tensor, (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD))
        return self._model(((pictures / 255 - mean) / deviation).permute(0, 3, 1, 2))

    @cached_property
    def _training(self) -> tuple[Tensor, Tensor]:
        return self._decoded(self._images)

    @cached_property
    def _test(self) -> tuple[Tensor, Tensor]:
        return self._decoded(self._job.test)

    def _decoded(self, images: Images) -> tuple[Tensor, Tensor]:
        size = (self._job.pixels,) * 2
        pictures = [np.asarray(Image.open(file).convert("RGB").resize(size)) for file, _ in images]
        return torch.from_numpy(np.stack(pictures)), torch.tensor([label for _, label in images])


def accuracies_in_one_process(job: Job) -> list[float]:
    """After each round of the FedAvg that a peer would run, for choosing its settings."""
    learners, accuracies = [Learner(job, number) for number in range(len(job.shares))], []
    for _ in range(job.rounds):
        images = np.array([learner.train() for learner in learners], np.float32)
        by_tensor = zip(*(learner.weights() for learner in learners), strict=True)
        mean = [np.average(each, axis=0, weights=images) for each in by_tensor]
        for learner in learners:
            learner.load(mean)
        accuracies.append(learners[0].accuracy())
    return accuracies
