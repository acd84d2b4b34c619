"""Which of the study's images a file of predictions means, and which images it covers."""

from collections.abc import Collection, Iterator
from pathlib import Path

from conceptlens.data import splits
from conceptlens.data.dataset import Unusable
from conceptlens.data.folders import endings, loose, portable
from conceptlens.data.images import SUFFIXES
from conceptlens.data.text import shown
from conceptlens.errors import ConceptLensError
from conceptlens.failures.truth import Truth
from conceptlens.wording import counted, listing


def _spellings(name: str) -> Iterator[str]:
    """The name with ever fewer of its folders, each time with its suffix and without."""
    name = loose(portable(name))
    stem, _, suffix = name.rpartition(".")
    for ending in (name, *endings(name)):
        yield ending
        if stem and f".{suffix}" in SUFFIXES:
            yield ending.rpartition(".")[0]


def _split(path: str) -> str | None:
    """That of the innermost folder which stands for one."""
    return next(filter(None, map(splits.of_folder, portable(path).split("/")[-2:-5:-1])), None)


def match_names(truth: Truth, names: Collection[str], source: Path) -> dict[str, str]:
    """The image of each name that has one: that whose name or path shares the longest ending with it.

    A split in the name, or else in `source`, chooses among namesakes.
    """
    images: dict[str, set[str]] = {}
    paths = {image: str(file.path) for image, file in truth.images.set_index("image")["file"].items()}
    for image, path in paths.items():
        for spelling in {*_spellings(image), *_spellings(path)}:
            images.setdefault(spelling, set()).add(image)
    split_of = truth.images.dropna(subset="split").set_index("image")["split"].to_dict()
    best: dict[str, tuple[int, list[str]]] = {}  # for each image, the names that fit it most closely
    for name in names:
        spelling, split = next((each for each in _spellings(name) if each in images), ""), _split(name)
        fitting = images.get(spelling, set())
        if split:  # train/cat/1.jpg is not val/cat/1.jpg
            fitting = {each for each in fitting if _split(paths[each]) in (None, split)}
        if len(fitting) > 1 and (wanted := split or splits.of_file(source)):
            fitting = {each for each in fitting if split_of.get(each) == wanted} or fitting
        if len(fitting) > 1:
            first, second = sorted(fitting)[:2]
            raise Unusable(
                f"{shown(name)} could be {first} or {second}", "name the images with their folders"
            )
        for image in fitting:
            closeness, rivals = best.get(image, (0, []))
            if len(spelling) >= closeness:
                best[image] = len(spelling), [*rivals, name] if len(spelling) == closeness else [name]
    for image, (_, rivals) in best.items():
        if len({loose(portable(name)) for name in rivals}) > 1:
            raise Unusable(
                f"{shown(rivals[0])} and {shown(rivals[1])} could both be {image}", "keep only one"
            )
    return {name: image for image, (_, rivals) in best.items() for name in rivals}


def check_some_image(truth: Truth, matched: Collection[object], first: object, source: Path) -> None:
    if not len(matched):
        raise ConceptLensError(
            f"No prediction in {source} is for an image of the study: the first is for {shown(first)}. Use "
            f"the label file's image ids, or the images' file names, such as {truth.images['image'].iat[0]}."
        )


def outside_note(count: int, noun: str = "prediction") -> list[str]:
    return [f"Left out: {counted(count, noun)} for images outside the study."] if count else []


def unjudged_note(truth: Truth, covered: Collection[str]) -> list[str]:
    """For formats that have an entry for every image that the model saw."""
    rest = truth.images[~truth.images["image"].isin(covered)]
    whole_splits = sorted(set(rest["split"].dropna()) - set(truth.within(frozenset(covered)).images["split"]))
    single = rest.loc[~rest["split"].isin(whole_splits), "image"].tolist()
    notes = []
    if whole_splits:
        notes.append(
            f"Not judged, as there are no predictions for them: the images of {listing(whole_splits)}."
        )
    if single:
        notes.append(
            f"Not judged, for lack of a prediction: {counted(len(single), 'image')}, {listing(single, 3)}."
        )
    return notes


def splits_of(truth: Truth, detected: Collection[str]) -> tuple[frozenset[str], list[str]]:
    """For formats that say nothing of an image without detections: all images of the splits that have any."""
    images, split = truth.images["image"], truth.images["split"].astype(object).fillna("")
    has_detections = images.isin(detected)
    covered = split.isin(split[has_detections])
    notes = unjudged_note(truth, images[covered].tolist())
    if empty := images[covered & ~has_detections & images.isin(truth.regions["image"])].tolist():
        notes.append(
            f"There is no prediction for {counted(len(empty), 'image')}, whose objects count as missed: "
            f"{listing(empty, 3)}."
        )
    return frozenset(images[covered]), notes
