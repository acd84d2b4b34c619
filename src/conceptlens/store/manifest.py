"""The study's JSON file: what was fitted, how, and which index is current."""

import json
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from conceptlens.data.dataset import LabelKind
from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic

FORMAT = 2
KIND = "conceptlens study"
NAME = "manifest.json"
LIBRARIES = ("conceptlens", "torch", "torchvision", "timm", "transformers", "numpy", "pillow")


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


def model_name(model: object) -> str:
    """For people: the string that names a model, or a module's class."""
    return model if isinstance(model, str) else type(model).__name__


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

    @classmethod
    def of(cls, name: str, network: Any) -> "ModelRecord":
        """From an open `Network`, which the store does not import."""
        return cls(name, network.source, dict(network.options), network.fingerprint, list(network.size))

    def options_for(self, model: object) -> dict[str, Any]:
        """The options that open `model` as this one was opened. A module comes with its weights."""
        return {
            name: value for name, value in self.options.items() if name != "weights" or isinstance(model, str)
        }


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
    options: dict[str, Any] | None = None  # with `source`, they open the labels again; unknown in format 1
    kind: LabelKind = "objects"
    group_by: str | None = None  # the user's rule for images that belong together
    index_format: int = 1  # `store.migrate` reads an older index as a current one

    def label_options(self) -> dict[str, Any]:
        """`options` as `open_dataset` takes them. JSON has turned the ids of `class_names` into text."""
        options = dict(self.options or {})
        if isinstance(names := options.get("class_names"), dict):
            options["class_names"] = {
                int(key) if isinstance(name, str) and key.isdecimal() else key: name
                for key, name in names.items()
            }
        return options


def migrated_data(data: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not record the kind of labels."""
    return {"kind": "semantic" if data["format"] == "masks" else "objects", **data}


@dataclass(frozen=True)
class Manifest:
    model: ModelRecord
    layers: list[LayerShape]
    settings: dict[str, Any]  # recipe, seed, per_instance and all else that decides a LoCE
    versions: dict[str, str]
    data: DataRecord | None = None  # absent until a fit has finished
    pixel_format: dict[str, Any] | None = None  # the intensity window and the bands; absent in format 1

    def upgrades(self) -> str:
        """For an error about the model's hash, which covers the steps of the forward pass."""
        now = library_versions()
        changed = [f"{name} {old}" for name, old in self.versions.items() if now.get(name, old) != old]
        if not changed:
            return ""
        return f" The study was fitted with {', '.join(changed)}, which may compute otherwise."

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
                    content["data"] and DataRecord(**migrated_data(content["data"])),
                    content.get("pixel_format"),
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
