"""The study's JSON file: what was fitted, how, and which index is current."""

import json
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic

FORMAT = 1
KIND = "conceptlens study"
NAME = "manifest.json"
LIBRARIES = ("conceptlens", "torch", "torchvision", "timm", "transformers", "numpy", "pillow")


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


@dataclass(frozen=True)
class LayerShape:
    name: str
    channels: int
    height: int
    width: int


@dataclass(frozen=True)
class ModelRecord:
    """`open_network(source, **options)` opens the model again. An `nn.Module` has no source."""

    name: str
    source: str | None
    options: dict[str, Any]
    fingerprint: str
    size: list[int]


@dataclass(frozen=True)
class DataRecord:
    """The labels as the last finished fit found them."""

    index: str  # names the files of the samples and regions
    root: str  # the folder of the images: absolute, or relative to the study if they are inside it
    format: str
    source: str | None = None
    categories: list[list[Any]] = field(default_factory=list)  # pairs of a label file's id and its concept
    supercategories: dict[str, str] = field(default_factory=dict)
    concepts: list[str] | None = None  # the filter, if there was one
    notes: list[str] = field(default_factory=list)  # what was skipped or read in a special way
    skipped: dict[str, list[str]] = field(default_factory=dict)  # the same in full: names by reason


@dataclass(frozen=True)
class Manifest:
    model: ModelRecord
    layers: list[LayerShape]
    settings: dict[str, Any]  # recipe, seed, per_instance and all else that decides a LoCE
    versions: dict[str, str]
    data: DataRecord | None = None  # absent until a fit has finished

    def upgrades(self) -> str:
        """For an error about the model's hash, which covers the steps of the forward pass."""
        now = library_versions()
        changed = [f"{name} {old}" for name, old in self.versions.items() if now.get(name, old) != old]
        return f" The study was fitted with {', '.join(changed)}, which may compute otherwise." * bool(
            changed
        )

    def write(self, folder: Path) -> None:
        content = {"kind": KIND, "format": FORMAT, **asdict(self)}
        with atomic(folder / NAME) as temporary:
            temporary.write_text(json.dumps(content, indent=1), "utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / NAME
        if not path.is_file():
            raise ConceptLensError(f"{folder} is not a study: it has no {NAME}. `conceptlens fit` makes one.")
        try:
            content = json.loads(path.read_bytes())
            kind = content.get("kind")
            if kind == KIND and content["format"] <= FORMAT:
                return cls(
                    ModelRecord(**content["model"]),
                    [LayerShape(**layer) for layer in content["layers"]],
                    content["settings"],
                    content["versions"],
                    content["data"] and DataRecord(**content["data"]),
                )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ConceptLensError(
                f"{path} is damaged, or is not a study's ({error}). Restore it, or use another folder."
            ) from error
        if kind != KIND:
            raise ConceptLensError(f"{folder} is not a study of LoCEs: its {NAME} is of another kind.")
        raise ConceptLensError(
            f"{folder} has format {content['format']}, and this release reads up to format {FORMAT}. "
            "Upgrade conceptlens."
        )
