"""Ridge regression from second moments."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from federation.errors import ConferraError

#: Per unit of image weight, on standardised features. A weaker ridge memorises who was trained on.
RIDGE_STRENGTHS = (1.0, 3.0, 10.0, 30.0)


def ridge(packed_gram: Tensor, cross: Tensor, strengths: Sequence[float] = RIDGE_STRENGTHS) -> Tensor:
    """Strength x label x (weights, then the intercept, which is not penalised)."""
    size = len(cross)
    gram = torch.zeros(size * size).index_put_((upper_triangle(size),), packed_gram.float()).view(size, size)
    plain_diagonal = gram.diagonal()[:-1].clone()
    solutions = []
    for strength in strengths:
        gram.diagonal()[:-1] = plain_diagonal + strength * gram[-1, -1]
        # Cholesky reads only the lower triangle, which is the transposed upper one.
        factor, failed = torch.linalg.cholesky_ex(gram.T)
        if failed:
            raise ConferraError("The hospitals' sums have no solution: too few patients, or a faulty node.")
        solutions.append(torch.cholesky_solve(cross.float(), factor).T)
    return torch.stack(solutions)


@cache
def upper_triangle(size: int) -> Tensor:
    rows, columns = torch.triu_indices(size, size)
    return rows * size + columns
