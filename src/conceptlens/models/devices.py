"""Choosing a device, and how many images it takes at once."""

import torch

from conceptlens.errors import ConceptLensError

#: Pixels in a batch. A CPU is fastest while the activations stay in its cache.
_CPU_PIXELS = 4 * 224 * 224
_GPU_PIXELS = 16 * 480 * 640
_OUT_OF_MEMORY = ("out of memory", "Invalid buffer size", "can't allocate memory", "not enough memory")


def _best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or a GPU if there is one."""
    if name is None:
        name = _best_device()
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ConceptLensError(f"Cannot use the device {str(name)!r}: {reason}. Try --device cpu.") from None
    return probe.device


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception of its own for this. Apple GPUs and the CPU raise a plain RuntimeError."""
    if isinstance(error, torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(text in str(error) for text in _OUT_OF_MEMORY)


def too_large(device: torch.device) -> ConceptLensError:
    return ConceptLensError(
        f"One image does not fit in the memory of {device}. Use a smaller --size, --precision bf16 or "
        "--device cpu."
    )


def batch_size(device: torch.device, size: tuple[int, int]) -> int:
    pixels = _CPU_PIXELS if device.type == "cpu" else _GPU_PIXELS
    return max(1, min(256, pixels // (size[0] * size[1])))
