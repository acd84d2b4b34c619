"""Changes a study, one writer at a time. Replacing the manifest is the one step that makes a change count."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from conceptlens.errors import ConceptLensError
from conceptlens.files import is_partial
from conceptlens.progress import note
from conceptlens.store import image_arrays, index, predictions, shards
from conceptlens.store.manifest import NAME, DataRecord, Manifest

LOCK = ".lock"
SCRATCH = ".scratch"
STATISTICS = "statistics.safetensors"
# The settings that have no option of the same name.
_IN_WORDS = {"per_object": "a sample for each object", "keep_shape": "images keep their shape"}


def existing(study: Path) -> Manifest | None:
    """The manifest in a folder that may be written to, or None if a new study can start there."""
    if (study / NAME).exists():
        return Manifest.read(study)
    if study.exists() and not is_unused(study):
        raise ConceptLensError(f"{study} exists and is not a study. Choose a new or an empty folder.")
    return None


def has_fits(study: Path, manifest: Manifest) -> bool:
    return bool(manifest.data or shards.list_shards(study))


def is_unused(folder: Path) -> bool:
    """Whether a folder holds nothing, apart from what a killed writer leaves."""
    return folder.is_dir() and all(each.name == LOCK or is_partial(each) for each in folder.iterdir())


@contextmanager
def locked(study: Path) -> Iterator[None]:
    """Holds the study's lock, which ends with the process, and clears what a killed writer left."""
    study.mkdir(parents=True, exist_ok=True)
    lock = FileLock(study / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ConceptLensError(f"Another process is writing to {study}. Wait for it, or stop it.") from None
    try:
        for folder in (
            study,
            study / shards.FOLDER,
            study / index.FOLDER,
            *study.glob(f"{image_arrays.FOLDER}/*"),
            *study.glob(f"{predictions.FOLDER}/**"),
        ):
            for leftover in filter(is_partial, folder.glob(".*")):
                leftover.unlink(missing_ok=True)
        shutil.rmtree(study / SCRATCH, ignore_errors=True)
        yield
    finally:
        shutil.rmtree(study / SCRATCH, ignore_errors=True)
        lock.release()


def start(study: Path, wanted: Manifest, defaults: Mapping[str, Any] | None = None) -> Manifest:
    """Starts a study, or resumes one with the same model and settings. One without a fit starts anew.

    `defaults` stand for the settings that did not exist yet when the study was made.
    """
    stored = existing(study)
    if stored is None or not has_fits(study, stored):
        shutil.rmtree(study / image_arrays.FOLDER, ignore_errors=True)
        (study / STATISTICS).unlink(missing_ok=True)
        wanted.write(study)
        return wanted
    before, now = {**(defaults or {}), **_identity(stored)}, _identity(wanted)
    changed = [
        f"{_IN_WORDS.get(name, name)} ({before.get(name)}, now {now[name]})"
        for name in now
        if before.get(name) != now[name]
    ]
    if changed:
        raise ConceptLensError(
            f"{study} was fitted with other settings: {'; '.join(changed)}. It is left as it was. "
            f"Give the same settings to resume it, or choose another folder.{stored.upgrades()}"
        )
    return stored


def _identity(manifest: Manifest) -> dict[str, Any]:
    return {
        "input size": "x".join(map(str, manifest.model.size)),
        "hash of weights and preprocessing": manifest.model.fingerprint,
        "layers": ",".join(sorted(layer.name for layer in manifest.layers)),
        **manifest.settings,
    }


def fitted_keys(study: Path) -> set[str]:
    """Reads every shard whole. A damaged one is set aside, so that its samples are fitted again."""
    keys: set[str] = set()
    for path in shards.list_shards(study):
        try:
            keys.update(shards.read_table(path)["key"].to_pylist())
        except (shards.DamagedFile, KeyError):
            note(f"{path} is damaged. It is renamed to *.damaged, and its samples are fitted again.")
            path.replace(path.with_suffix(".damaged"))
    return keys


def commit(study: Path, manifest: Manifest, data: DataRecord) -> None:
    """Makes `data` and its index current, and deletes older indexes and what was derived from them."""
    if manifest.data != data:
        replace(manifest, data=data).write(study)
    for pattern in (f"{index.FOLDER}/*.parquet", "cache/*.npz"):
        for path in study.glob(pattern):
            if not path.name.startswith(data.index):
                with suppress(OSError):
                    path.unlink()
