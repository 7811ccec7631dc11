"""LIME (Ribeiro et al. 2016), with a designed experiment in place of a thousand random ones."""

import numpy as np
import torch
from lime.lime_base import LimeBase
from scipy.linalg import hadamard
from skimage.segmentation import slic
from torch import Tensor

from explain.filters import blur
from explain.subject import Subject


def attribute(subject: Subject, label: int, seed: int = 0) -> Tensor:
    picture = subject.image[0].permute(1, 2, 0).cpu().numpy()
    segments = torch.from_numpy(slic(picture, n_segments=25, compactness=30, sigma=1, start_label=0))
    count = int(segments.max()) + 1
    half = hadamard(32)[:, np.random.default_rng(seed).permutation(32)[:count]] > 0
    design = np.concatenate([half, ~half])
    hidden = blur(subject.image, 0.1)
    masks = (torch.from_numpy(row)[segments].to(hidden.device) for row in design)
    evidence = subject.evidence_for_each((subject.image.where(mask, hidden) for mask in masks), label)
    _, weights, _, _ = LimeBase(np.ones_like, random_state=seed).explain_instance_with_data(
        design.astype(float), evidence.double().numpy()[:, None], np.zeros(len(design)), 0, count, "none"
    )
    return torch.tensor([weight for _, weight in sorted(weights)])[segments]
