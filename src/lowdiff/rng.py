"""Independent random streams from one seed: changing one part of a run leaves the others alone."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def derive(seed: int, *names: str | int) -> int:
    """The 32-bit seed of the stream that `names` identifies."""
    return int.from_bytes(hashlib.blake2b(repr((seed, *names)).encode(), digest_size=4).digest())


def stream(seed: int, *names: str | int, device: torch.device | str = "cpu") -> torch.Generator:
    """A new generator at the start of the stream that `seed` and `names` identify."""
    return torch.Generator(device).manual_seed(derive(seed, *names))


@contextmanager
def global_stream(seed: int, *names: str | int) -> Iterator[None]:
    """Seed torch's global CPU generator, which `torch.nn` draws from, and restore it afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive(seed, *names))
        yield
