"""Choosing a device, and how many images it takes at once."""

import torch

from conceptlens.errors import ConceptLensError

#: Pixels in a batch. A CPU is fastest while the activations stay in its cache.
_CPU_PIXELS = 4 * 224 * 224
_GPU_PIXELS = 16 * 480 * 640


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or a GPU if there is one."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ConceptLensError(f"Cannot use the device {str(name)!r}: {reason}. Try --device cpu.") from None
    return probe.device


def batch_size(device: torch.device, size: tuple[int, int]) -> int:
    pixels = _CPU_PIXELS if device.type == "cpu" else _GPU_PIXELS
    return max(1, min(256, pixels // (size[0] * size[1])))
