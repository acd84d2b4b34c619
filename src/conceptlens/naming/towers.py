"""Runs a CLIP or SigLIP model from transformers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

from conceptlens.models.devices import choose_device
from conceptlens.models.loading.hf import quiet
from conceptlens.naming.checkpoint import EncoderUnavailable
from conceptlens.naming.crops import Crop


def gains_from_bfloat16(device: torch.device) -> bool:
    """Only with instructions for it: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class Towers:
    """Each tower is moved to the device when it is first used: most jobs need only one."""

    def __init__(self, folder: Path, device: str | None, precision: str) -> None:
        self.folder = folder
        self.device = choose_device(device)
        half = precision == "bf16" or (precision == "auto" and gains_from_bfloat16(self.device))
        self.dtype = torch.bfloat16 if half else torch.float32
        with _loading(folder):
            self.model, loaded = AutoModel.from_pretrained(folder, output_loading_info=True)
        if not all(hasattr(self.model, f"get_{kind}_features") for kind in ("image", "text")):
            raise EncoderUnavailable(f"{folder} is no text-image encoder. Name a CLIP or SigLIP model.")
        if loaded["missing_keys"]:
            raise EncoderUnavailable(f"The encoder in {folder} lacks weights: {min(loaded['missing_keys'])}.")
        self.side = self.model.config.vision_config.image_size

    def pixels(self, crop: Crop) -> Image.Image:
        """Stretched, because CLIP's own centre crop would cut off part of the evidence."""
        return crop.read(self.side).resize((self.side, self.side), Image.Resampling.BICUBIC)

    def encode_images(self, images: Sequence[Image.Image]) -> np.ndarray:
        inputs = self._processor(images=list(images), do_resize=False, return_tensors="pt")
        with torch.inference_mode():
            pixels = inputs["pixel_values"].to(self.device, self.dtype)
            return _unit(self.model.get_image_features(pixel_values=pixels))

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        # SigLIP reads its embedding at the last position, so it needs all of its padding. CLIP needs none.
        inputs = self._tokenizer(
            list(texts),
            padding="longest" if self.model.config.model_type == "clip" else "max_length",
            max_length=self.model.config.text_config.max_position_embeddings,
            truncation=True,
            return_tensors="pt",
        )
        with torch.inference_mode():
            return _unit(self.model.get_text_features(**inputs.to(self.device)))

    @cached_property
    def _processor(self) -> Any:
        return self._open_tower(("vision", "visual"), AutoImageProcessor)

    @cached_property
    def _tokenizer(self) -> Any:
        return self._open_tower(("text",), AutoTokenizer)

    def _open_tower(self, prefixes: tuple[str, ...], preprocessing: Any) -> Any:
        for name, part in self.model.named_children():
            if name.startswith(prefixes):
                part.to(self.device, self.dtype)
        with _loading(self.folder):
            return preprocessing.from_pretrained(self.folder)


def _unit(output: Any) -> np.ndarray:
    return torch.nn.functional.normalize(output.pooler_output.float()).cpu().numpy()


@contextmanager
def _loading(folder: Path) -> Iterator[None]:
    try:
        with quiet():
            yield
    except Exception as error:  # a damaged file raises whatever its parser raises
        raise EncoderUnavailable(f"The encoder in {folder} cannot be loaded: {error}") from error
