"""Finds a text-image encoder's files and names their content, without loading it."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from conceptlens.errors import ConceptLensError
from conceptlens.files import digest

DEFAULT_ENCODER = "google/siglip-base-patch16-224"
SETTINGS = ["*.json", "*.model", "*.txt"]
# A repository often holds its weights in several formats. The first of these that it has is used.
WEIGHTS = ["model*.safetensors", "pytorch_model*.bin"]


class EncoderUnavailable(ConceptLensError):
    """The encoder cannot be found, downloaded or loaded."""


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    weights: str  # a digest of the weights
    fingerprint: str  # of the weights, the tokenizer and the preprocessing


def find_checkpoint(encoder: str) -> Checkpoint:
    """`encoder` is a folder or a Hugging Face repository, which is downloaded only if it is not here yet."""
    name = encoder.removeprefix("hf:")
    folder = Path(name) if Path(name).is_dir() else _snapshot(name)
    if not _is_whole(folder):
        raise EncoderUnavailable(
            f"The encoder {name} lacks config.json, a preprocessor, a tokenizer or weights. "
            "Name a CLIP or SigLIP model in transformers' format."
        )
    weights = digest(*map(_sha256, _weight_files(folder)))
    settings = sorted(path for pattern in SETTINGS for path in folder.glob(pattern))
    return Checkpoint(folder, weights, digest(weights, *map(_sha256, settings)))


def _snapshot(repository: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(repository, "config.json")
        if isinstance(config, str) and _is_whole(Path(config).parent):
            return Path(config).parent
        for pattern in WEIGHTS:
            folder = Path(snapshot_download(repository, allow_patterns=[*SETTINGS, pattern]))
            if _weight_files(folder):
                break
    except Exception as error:  # the hub's client has no common class for network and name errors
        reason = str(error).strip().partition("\n")[0]
        raise EncoderUnavailable(
            f"The encoder {repository} is not a folder and could not be downloaded ({reason}) "
            "Check its name and the network, or give a local copy with --encoder FOLDER."
        ) from error
    return folder


def _weight_files(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in WEIGHTS)), [])


def _is_whole(folder: Path) -> bool:
    needed = ["config.json", "*processor_config.json", "tokenizer_config.json"]
    return all(any(folder.glob(pattern)) for pattern in needed) and bool(_weight_files(folder))


def _sha256(path: Path) -> str:
    target = path.resolve()
    if target.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", target.name):
        return target.name  # the hub's cache names a large file by its SHA-256
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
