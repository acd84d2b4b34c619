"""Notices that a study's labels have been edited since it was fitted."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from conceptlens.data.dataset import Tally
from conceptlens.errors import ConceptLensError
from conceptlens.store.folder import StudyFolder
from conceptlens.store.index import index_path
from conceptlens.wording import counted, listing

REFIT = "These findings are about the old labels. Run `conceptlens fit` again: it fits only what changed."
# Such a file only points at the labels, which lie in its folder.
POINTERS = (".yaml", ".yml", ".data")


def label_edits(folder: StudyFolder) -> Iterator[str]:
    """A warning, if there is cause. The labels are read again only if a file of theirs was touched."""
    if folder.data.source is None or not _touched(folder, Path(folder.data.source)):
        return
    if folder.data.options is None:
        yield f"The label files were saved again after the fit, and may have changed. {REFIT}"
        return
    try:
        changed = _changed_images(folder)
    except (ConceptLensError, OSError):
        yield "The labels can no longer be read as they were at the fit. These findings are about those."
        return
    if changed:
        images = f"{counted(len(changed), 'image')} ({listing(changed, 3)})"
        yield f"The labels have changed since the fit, in {images}. {REFIT}"


def _touched(folder: StudyFolder, source: Path) -> bool:
    """A file that was moved into place keeps its time of modification, but not its time of change."""
    index = index_path(folder.path, folder.data.index, "samples")
    if not source.exists() or not index.exists():
        return False
    if source.suffix.lower() in POINTERS:
        source = source.parent
    files = [source, *source.rglob("*")] if source.is_dir() else [source]
    if folder.data.options is None:  # then nothing can be compared, and any doubt becomes a warning
        times = (
            each.lstat().st_mtime for each in files if each.is_file() and folder.path not in each.parents
        )
    else:
        times = (each.lstat().st_ctime for each in files if folder.path not in each.parents)
    return max(times, default=0) > index.stat().st_mtime


def _changed_images(folder: StudyFolder) -> list[str]:
    from conceptlens.data.formats import open_dataset

    wanted = folder.data.concepts
    now = Counter(
        (image.name, region.concept, region.mask["counts"])
        for image in open_dataset(folder.data.source, **folder.data.label_options()).scan(Tally())
        for region in image.regions
        if wanted is None or region.concept in wanted
    )
    before = Counter(folder.regions[["image", "concept", "mask"]].itertuples(index=False, name=None))
    undecodable = {
        name for reason, names in folder.data.skipped.items() if "skipped" in reason for name in names
    }
    return sorted({image for image, _, _ in (now - before) + (before - now)} - undecodable)
