"""Which device to run on, and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from greyswan.errors import GreyswanError


def choose_device(name: str) -> torch.device:
    """The named device, or for "auto" a CUDA GPU if there is one and the CPU otherwise."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.ones(1, device=name).add(1).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise GreyswanError(
            f"PyTorch cannot use the device {name!r} here; use --device cpu"
        ) from error


@cache
def working_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is tens of times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_wide = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
        native = is_wide and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def sharing_threads(workers: int) -> Iterator[None]:
    """Divide PyTorch's own threads among this many Python threads that will call it at once."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, before // workers))
    try:
        yield
    finally:
        torch.set_num_threads(before)
