"""Shamir's secret sharing (1979) of 32-byte keys. Shares are numbered from 0."""

import math
import secrets
from collections.abc import Mapping
from functools import lru_cache

from federation.privacy.identity import KEY_BYTES

_PRIME = 2**255 - 19


def random_key() -> bytes:
    return secrets.randbelow(_PRIME).to_bytes(KEY_BYTES)


def split(key: bytes, shares: int, threshold: int) -> list[bytes]:
    coefficients = [secrets.randbelow(_PRIME) for _ in range(threshold - 1)] + [int.from_bytes(key)]

    def at(x: int) -> bytes:
        value = 0
        for coefficient in coefficients:
            value = value * x + coefficient
        return (value % _PRIME).to_bytes(KEY_BYTES)

    return [at(number + 1) for number in range(shares)]


def combine(shares: Mapping[int, bytes]) -> bytes:
    weighted = zip(_lagrange_weights(tuple(shares)), shares.values(), strict=True)
    return (sum(weight * int.from_bytes(share) for weight, share in weighted) % _PRIME).to_bytes(KEY_BYTES)


@lru_cache(maxsize=1)
def _lagrange_weights(numbers: tuple[int, ...]) -> list[int]:
    return [
        math.prod(other + 1 for other in numbers if other != number)
        * pow(math.prod(other - number for other in numbers if other != number), -1, _PRIME)
        % _PRIME
        for number in numbers
    ]
