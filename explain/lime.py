"""LIME (Ribeiro et al. 2016), with a designed experiment in place of a thousand random samples."""

import numpy as np
import torch
from lime.lime_base import LimeBase
from scipy import linalg, ndimage
from skimage.segmentation import quickshift
from torch import Tensor

from explain.hiding import washed_out
from explain.subject import Subject

#: A power of two, for Hadamard's construction. An explanation takes twice as many forward passes.
SAMPLE_PAIRS = 32
#: As many as the design has columns.
MOST_SEGMENTS = SAMPLE_PAIRS


def attribute(subject: Subject, label: int, seed: int = 0) -> Tensor:
    """H x W: what showing each pixel's segment, not washing it out, adds to the log-odds, over its width."""
    subject.pause()
    segments = segment(subject.image[0].permute(1, 2, 0).cpu().double().numpy())
    count = segments.max() + 1
    shown = design(count, seed)
    hidden = washed_out(subject.image, torch.from_numpy(segments).to(subject.image.device))
    masks = (torch.from_numpy(row[segments]).to(hidden.device) for row in shown)
    evidence = subject.rough.evidence_for_each((subject.image.where(mask, hidden) for mask in masks), label)
    # Samples count equally, because a proximity kernel would undo the design's orthogonality.
    _, ranked, _, _ = LimeBase(kernel_fn=np.ones_like, random_state=seed).explain_instance_with_data(
        neighborhood_data=shown.astype(float),
        neighborhood_labels=evidence.double().numpy()[:, None],
        distances=np.zeros(len(shown)),
        label=0,
        num_features=count,
        feature_selection="none",
    )
    # Rounded, or scaling would blow the solver's error up into a map when no segment matters.
    weights = np.round([weight for _, weight in sorted(ranked)], 5)
    # A large segment collects weight by size alone. Dividing by its whole area would magnify the noise in
    # the small ones, so the divisor is its width.
    return torch.from_numpy((weights / np.sqrt(np.bincount(segments.ravel())))[segments])


def design(segments: int, seed: int) -> np.ndarray:
    """Samples x segments, true where a segment is shown: a folded Hadamard design (Box and Wilson 1951).

    Orthogonal columns keep one segment's effect out of another's, and following every sample with
    its complement cancels the interactions of pairs. The seed deals the columns to the segments.
    """
    columns = np.random.default_rng(seed).permutation(SAMPLE_PAIRS)[:segments]
    half = linalg.hadamard(SAMPLE_PAIRS)[:, columns] > 0
    return np.concatenate([half, ~half])


def segment(picture: np.ndarray) -> np.ndarray:
    """H x W x 3 to H x W ids from 0: lime's usual superpixels, the smallest merged to fit the design."""
    segments = quickshift(picture, kernel_size=4, max_dist=200, ratio=0.2, rng=0)
    while segments.max() >= MOST_SEGMENTS:
        index = np.bincount(segments.ravel()).argmin()
        smallest = segments == index
        segments[smallest] = np.bincount(segments[ndimage.binary_dilation(smallest) & ~smallest]).argmax()
        segments[segments > index] -= 1
    return segments
