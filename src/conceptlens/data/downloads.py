"""The LoCE paper's data sets, fetched from their publishers into the cache.

Nothing is unpacked before its SHA-256 is right, and a data set's folder appears whole or not at all.
"""

import hashlib
import shutil
import tarfile
import zipfile
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from filelock import FileLock

from conceptlens.errors import ConceptLensError
from conceptlens.files import PARTIAL, atomic, cache_dir
from conceptlens.progress import bar, note

_MEGABYTE = 10**6


@dataclass(frozen=True)
class Archive:
    url: str
    size: int
    sha256: str
    wanted: tuple[str, ...]  # how the names of the members to unpack begin

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class Download:
    archives: tuple[Archive, ...]
    labels: str  # what to open, in the unpacked folder
    terms: str


_VOC = "VOCdevkit/VOC2012"
DOWNLOADS = {
    # COCO's host has no certificate for its name. The checksums stand in for one.
    "coco-val2017": Download(
        (
            Archive(
                "http://images.cocodataset.org/annotations/annotations_trainval2017.zip",
                252_907_541,
                "113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268",
                ("annotations/instances_val2017.json",),
            ),
            Archive(
                "http://images.cocodataset.org/zips/val2017.zip",
                815_585_330,
                "4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05",
                ("val2017/",),
            ),
        ),
        "annotations/instances_val2017.json",
        "https://cocodataset.org/#termsofuse",
    ),
    "voc2012-val": Download(
        (
            Archive(
                "https://thor.robots.ox.ac.uk/pascal/VOC/voc2012/VOCtrainval_11-May-2012.tar",
                1_999_639_040,
                "e14f763270cf193d0b5f74b169f44157a4b0c6efa708f4dd0ff78ee691763bcb",
                (f"{_VOC}/",),
            ),
        ),
        f"{_VOC}/ImageSets/Segmentation/val.txt",
        "https://www.robots.ox.ac.uk/~vgg/projects/pascal/VOC/voc2012/",
    ),
}


def _is_whole(path: Path, archive: Archive) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == archive.sha256


def _download(archive: Archive, path: Path) -> None:
    mend = f"Try again, or put a copy of the file at {path}."
    with atomic(path) as temporary:
        try:
            with (
                urlopen(archive.url, timeout=60) as response,
                temporary.open("wb") as file,
                bar(f"{archive.name} (MB)", -(-archive.size // _MEGABYTE)) as advance,
            ):
                while file.tell() <= archive.size and (block := response.read(_MEGABYTE)):
                    file.write(block)
                    advance(1)
        except (OSError, HTTPException) as error:
            raise ConceptLensError(f"{archive.url} could not be downloaded: {error}. {mend}") from None
        if not _is_whole(temporary, archive):
            raise ConceptLensError(f"{archive.url} came cut short or changed: its checksum is wrong. {mend}")


def _unpack(path: Path, wanted: tuple[str, ...], folder: Path) -> None:
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as zipped:
            zipped.extractall(folder, [name for name in zipped.namelist() if name.startswith(wanted)])
    else:
        with tarfile.open(path) as tar:
            # Only plain files inside the folder. tarfile's own filter for that came with Python 3.11.4.
            for member in tar:
                inside = member.name.startswith(wanted) and ".." not in member.name.split("/")
                if inside and member.isfile() and (content := tar.extractfile(member)):
                    target = folder / member.name
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(content, file)


def fetch(name: str) -> Path:
    """The path of the named data set's labels. Downloads it on first use."""
    download, home = DOWNLOADS[name], cache_dir("datasets")
    folder = home / name
    with FileLock(home / f"{name}.lock"):
        if folder.is_dir():
            return folder / download.labels
        # Archives that arrived whole outlive a failure; what a killed run was writing does not.
        archives = cache_dir("datasets", f"{name}-archives")
        unpacked = archives / "unpacked"
        shutil.rmtree(unpacked, ignore_errors=True)
        for leftover in archives.glob(f".*{PARTIAL}"):
            leftover.unlink()
        note(f"Downloading {name} into {folder}. Its terms of use: {download.terms}")
        for archive in download.archives:
            if not _is_whole(archives / archive.name, archive):
                _download(archive, archives / archive.name)
        for archive in download.archives:
            _unpack(archives / archive.name, archive.wanted, unpacked)
        unpacked.rename(folder)
        shutil.rmtree(archives)
    return folder / download.labels
