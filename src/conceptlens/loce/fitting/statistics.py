"""What all of a study's fits share. It is stored before the first shard and never changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic, digest
from conceptlens.loce.whitening import Whitening
from conceptlens.store.writer import STATISTICS


@dataclass
class Statistics:
    """Tensors named `mean/LAYER`, `whitening/LAYER`, `global/LAYER/CONCEPT` and `background/IMAGE_HASH`."""

    tensors: dict[str, Tensor] = field(default_factory=dict)

    def add_whitening(self, layer: str, whitening: Whitening) -> None:
        self.tensors |= {f"mean/{layer}": whitening.mean, f"whitening/{layer}": whitening.matrix}

    def whitening(self, layer: str, device: torch.device) -> Whitening:
        return Whitening(*(self.tensors[f"{kind}/{layer}"].to(device) for kind in ("mean", "whitening")))

    def global_vector(self, layer: str, concept: str) -> Tensor:
        if (vector := self.tensors.get(f"global/{layer}/{concept}")) is None:
            raise ConceptLensError(
                f"There is no global vector for {concept!r} in layer {layer}. "
                "Take them from a study that has both, or choose other --concepts or --layers."
            )
        return vector

    def backgrounds(self, unlike: str) -> list[Tensor]:
        """The input-sized images to paste on, without the image whose hash is `unlike`."""
        names = sorted(name for name in self.tensors if name.startswith("background/"))
        return [self.tensors[name] for name in names if name != f"background/{unlike}"][: len(names) - 1]

    def write(self, study: Path) -> None:
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.tensors.items()}
        check = torch.tensor(list(bytes.fromhex(content_hash(tensors))), dtype=torch.uint8)
        with atomic(study / STATISTICS) as temporary:
            temporary.write_bytes(save(tensors | {"hash": check}))

    @classmethod
    def read(cls, study: Path) -> "Statistics":
        try:
            tensors = load((study / STATISTICS).read_bytes())
            if bytes(tensors.pop("hash").tolist()).hex() == content_hash(tensors):
                return cls(tensors)
        except (FileNotFoundError, SafetensorError, KeyError):
            pass
        raise ConceptLensError(
            f"{study / STATISTICS} is damaged or missing, and new fits need it to match the old. "
            "The study can still be analysed. To fit more, restore that file or start another study."
        )


def content_hash(tensors: Mapping[str, Tensor]) -> str:
    return digest(*(part for name in sorted(tensors) for part in (name, tensors[name].numpy().tobytes())))
