"""Words and crops → unit embeddings in one space. Nothing is encoded twice, and the model loads on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from conceptlens.data.dataset import Tally, Unusable
from conceptlens.errors import unknown
from conceptlens.files import digest
from conceptlens.naming.cache import STORED, EmbeddingCache
from conceptlens.naming.checkpoint import DEFAULT_ENCODER, Checkpoint, find_checkpoint
from conceptlens.naming.crops import Crop
from conceptlens.naming.vocabulary import Words, prompt, shipped_embeddings
from conceptlens.progress import bar

if TYPE_CHECKING:
    from conceptlens.naming.towers import Towers

PRECISIONS = ("auto", "fp32", "bf16")


class Encoder:
    """A CLIP or SigLIP model behind its cache. `name` is a Hugging Face repository or a folder."""

    def __init__(
        self, name: str | None = None, *, device: str | None = None, precision: str = "auto"
    ) -> None:
        if precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        self.name = str(name or DEFAULT_ENCODER)
        self.device = device
        self.precision = precision
        self.encoded = 0  # how many crops and texts have gone through the model

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return find_checkpoint(self.name)

    @cached_property
    def towers(self) -> Towers:
        folder = self.checkpoint.folder
        from conceptlens.naming.towers import Towers

        return Towers(folder, self.device, self.precision)

    def words(self, words: Sequence[str]) -> Words:
        """Each word with its embedding within the prompt."""
        prompts = [prompt(word) for word in words]
        known = shipped_embeddings(self.checkpoint.weights)
        if new := [text for text in prompts if text not in known]:
            known.update(zip(new, self.texts(new), strict=True))
        return Words(list(words), np.array([known[text] for text in prompts], np.float64))

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        def encode(places: list[int]) -> Iterator[np.ndarray]:
            size = 32 if self.towers.device.type == "cpu" else 256
            for start in range(0, len(places), size):
                yield self.towers.encode_texts([texts[place] for place in places[start : start + size]])

        return self._through_cache([digest("text", text) for text in texts], encode, "Encoding words")

    def crops(self, crops: Sequence[Crop]) -> np.ndarray:
        def encode(places: list[int]) -> Iterator[np.ndarray]:
            from conceptlens.models.batches import prefetch

            size = 8 if self.towers.device.type == "cpu" else 64
            for images in prefetch([crops[place] for place in places], self.towers.pixels, size):
                yield self.towers.encode_images(images)

        return self._through_cache([crop.key for crop in crops], encode, "Encoding crops")

    def can_embed(self, crops: Sequence[Crop], tally: Tally) -> list[bool]:
        """Whether each crop is cached or its file is as it was. Other files are counted in the tally."""
        cached = self._cache.read(crop.key for crop in crops)
        lost = set()
        for path, crop in {crop.path: crop for crop in crops if crop.key not in cached}.items():
            try:
                crop.image.check()
            except Unusable as error:
                tally.add(f"skipped, {error.reason}", path.name)
                lost.add(path)
        return [crop.path not in lost or crop.key in cached for crop in crops]

    @cached_property
    def _cache(self) -> EmbeddingCache:
        return EmbeddingCache(digest(self.checkpoint.fingerprint, self.precision))

    def _through_cache(
        self, keys: list[str], encode: Callable[[list[int]], Iterator[np.ndarray]], description: str
    ) -> np.ndarray:
        """`encode` yields batches of embeddings for the places it is given. Each batch is kept at once."""
        places = {key: place for place, key in enumerate(keys)}
        known = self._cache.read(places)
        if missing := [key for key in places if key not in known]:
            waiting = iter(missing)
            with bar(description, len(missing)) as advance:
                for batch in encode([places[key] for key in missing]):
                    # Rounded as the cache rounds, so that a first run and a second agree to the last bit.
                    fresh = {next(waiting): vector for vector in batch.astype(STORED)}
                    self._cache.write(fresh)
                    known.update(fresh)
                    self.encoded += len(fresh)
                    advance(len(fresh))
        return np.array([known[key] for key in keys], np.float32)


def as_encoder(encoder: Encoder | str | None, device: object = None) -> Encoder:
    if isinstance(encoder, Encoder):
        return encoder
    return Encoder(encoder, device=None if device is None else str(device))
