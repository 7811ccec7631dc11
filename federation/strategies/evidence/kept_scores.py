"""A node keeps each version's held-out scores beside its features, so they are forgotten with the image."""

from collections.abc import Sequence

import torch
from torch import Tensor

from federation.node.samples import Sample
from federation.node.site import Site


def keep_scores(site: Site, key: str, held_out: Sequence[Sample], log_odds: Tensor) -> None:
    """The images that were trained on get NaN, which tells them from those that the run never had."""
    scores = {sample.picture: torch.nan for sample in site.samples}
    scores.update(zip((sample.picture for sample in held_out), log_odds.tolist(), strict=True))
    site.cache.add_features(list(scores), _name(key), torch.tensor(list(scores.values()))[:, None].numpy())


def kept_scores(site: Site, key: str, samples: Sequence[Sample]) -> tuple[Tensor, Tensor]:
    """For each sample, its log-odds or NaN, and whether the version's run had it."""
    found = [site.cache.features(sample.picture, _name(key)) for sample in samples]
    log_odds = [torch.nan if each is None else float(each[0]) for each in found]
    had = [each is not None for each in found]
    return torch.tensor(log_odds, dtype=torch.float64), torch.tensor(had, dtype=torch.bool)


def _name(key: str) -> str:
    return f"scores-{key}"
