"""Independent random streams, each identified by a seed and a key such as `("crops", step)`."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import xxhash


def derive_seed(seed: int, *stream_key: str | int) -> int:
    """Derive the 63-bit seed of one stream, as in `derive_seed(0, "crops", step)`."""
    return xxhash.xxh3_64_intdigest(repr((int(seed), *stream_key)).encode()) >> 1


def create_generator(seed: int, *stream_key: str | int) -> torch.Generator:
    """Create a CPU generator. Sampling on the CPU makes the values independent of the target device."""
    return torch.Generator().manual_seed(derive_seed(seed, *stream_key))


@contextmanager
def seed_global_rng(seed: int, *stream_key: str | int) -> Iterator[None]:
    """Seed torch's global RNG for code that accepts no generator (layers, dropout); restore it on exit."""
    uses_cuda = torch.cuda.is_initialized()
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if uses_cuda else []):
        torch.default_generator.manual_seed(derive_seed(seed, *stream_key))
        if uses_cuda:
            torch.cuda.manual_seed(derive_seed(seed, *stream_key))
        yield
