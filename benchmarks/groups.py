"""Precision and recall of grouping on planted copies, what it groups in unaltered data, and its speed.

    python benchmarks/groups.py copies | unaltered | speed [CASE ...]

The thresholds for copies were chosen on every second image of each data set, and `copies` uses the others.
Not held out are mnist, which set the limit for plain backgrounds, and camvid, the only real video.
"""

import hashlib
import resource
import sys
import time

import numpy as np
from common import DATA, WORK, table
from PIL import Image
from planted_copies import KINDS
from scipy.fft import dctn

from conceptlens.analysis.groups import descriptor, find_groups
from conceptlens.analysis.groups.thumbnails import SIDE, as_thumbnails, blur
from conceptlens.data.images import list_images, read_image

PHOTOGRAPHS = ("coco/images", "bccd", "trashnet", "cifar10")
FOLDERS = (*PHOTOGRAPHS, "mnist", "camvid/images")
PLANTED = 100  # in each data set, of each kind
MANY = 100_000


def describe(picture):
    return descriptor(np.asarray(picture))


def unnumbered(descriptors):
    """Groups images whose names and digests say nothing."""
    names = [
        f"{hashlib.sha256(str(number).encode()).hexdigest()}/x.jpg" for number in range(len(descriptors))
    ]
    return find_groups(descriptors, names, names)


def perceptual_hash(picture):
    """pHash: whether each of the coarsest 8 × 8 cosine coefficients exceeds their median."""
    coarse = dctn(np.asarray(picture.convert("L").resize((32, 32), Image.Resampling.LANCZOS), float))[:8, :8]
    return (coarse > np.median(coarse)).ravel()


def counts(linked, sources, already):
    """Right and wrong links of planted copies (rows) to the data set's images (columns).

    A link to an image that is `already` grouped with the source in the unaltered data counts as neither.
    """
    right = linked[np.arange(len(sources)), sources].sum()
    return np.array([right, (linked & (already[sources, None] != already)).sum(), len(sources)])


def hash_counts(hashes, turned_hashes, sources, already):
    """`counts` for pHash in the best of eight orientations, at each Hamming distance."""
    distance = (turned_hashes[:, :, None] != hashes).sum(axis=3).min(axis=1)
    return np.array([counts(distance <= limit, sources, already) for limit in range(24)])


def scores(right, wrong, planted):
    return f"{right / max(right + wrong, 1):.3f} / {right / planted:.3f}"


def copies():
    rng, ours, baseline = np.random.default_rng(1), {}, {}
    for folder in (*PHOTOGRAPHS, "mnist"):
        files = list_images(DATA / folder)[1::2]
        originals = np.array([describe(read_image(file)) for file in files])
        hashes = np.array([perceptual_hash(read_image(file)) for file in files])
        already, sources = unnumbered(originals).group, rng.choice(len(files), PLANTED, replace=False)
        for kind, change in KINDS.items():
            planted = [change(read_image(files[source]), rng) for source in sources]
            group = unnumbered(np.vstack([originals, *map(describe, planted)])).group
            ours[kind, folder] = counts(group[len(files) :, None] == group[: len(files)], sources, already)
            small = [each.resize((32, 32), Image.Resampling.LANCZOS) for each in planted]
            turned = [[each, *map(each.transpose, Image.Transpose)] for each in small]
            turned_hashes = np.array([list(map(perceptual_hash, each)) for each in turned])
            baseline[kind, folder] = hash_counts(hashes, turned_hashes, sources, already)

    def pooled(results, kind):
        return sum(results[kind, folder] for folder in PHOTOGRAPHS)

    right, wrong, planted = sum(pooled(baseline, kind) for kind in KINDS).T
    limit = np.argmax(right / (right + wrong + planted))  # the best F1, chosen on the test data
    print(f"Precision / recall. pHash is in eight orientations, at its best distance, {limit}.\n")
    table(
        [
            {"kind": kind}
            | {folder: scores(*ours[kind, folder]) for folder in (*PHOTOGRAPHS, "mnist")}
            | {"all but mnist": scores(*pooled(ours, kind)), "pHash": scores(*pooled(baseline, kind)[limit])}
            for kind in KINDS
        ]
    )


def unaltered():
    """Also draws each data set's groups, one a row, into the benchmark folder."""
    rows = []
    for folder in FOLDERS:
        files = list_images(DATA / folder)
        names = [file.relative_to(DATA / folder).as_posix() for file in files]
        groups = find_groups(np.array([describe(read_image(file)) for file in files]), names, names)
        alone = (np.bincount(groups.group) == 1).sum() / len(files)
        rows.append({"data": folder, "alone": float(alone), "summary": groups.summary})
        sheet = Image.new("RGB", (8 * 100, max(1, len(groups.reasons)) * 76), "white")
        for row, number in enumerate(groups.reasons):
            members = np.flatnonzero(groups.group == number)
            for column, image in enumerate(members[:: -(-len(members) // 8)]):
                sheet.paste(read_image(files[image]).resize((96, 72)), (column * 100, row * 76))
        sheet.save(WORK / f"groups-{folder.split('/')[0]}.png")
    table(rows)


def _many(make):
    """`MANY` descriptors from `make(numbers)`, which gives thumbnails."""
    parts = np.arange(MANY).reshape(-1, 1000)
    return np.vstack([make(numbers).clip(0, 255).astype(np.uint8).reshape(1000, -1) for numbers in parts])


def _speed_cases(rng):
    """Each case gives descriptors. Distinct pictures are sums of three real thumbnails, moved at random."""
    files = list_images(DATA / "coco/images") + list_images(DATA / "cifar10")
    real = as_thumbnails(np.array([describe(read_image(file, at_least=(80, 80))) for file in files]))
    tiled = np.lib.stride_tricks.sliding_window_view(
        np.pad(real, ((0, 0), (0, SIDE), (0, SIDE)), "symmetric"), (SIDE, SIDE), axis=(1, 2)
    )

    def noise(numbers):
        return rng.standard_normal((len(numbers), SIDE, SIDE), np.float32)

    def distinct(numbers):
        picks = rng.integers(tiled.shape[:3], size=(3, len(numbers), 3))
        return sum(tiled[tuple(pick.T)] - 115 for pick in picks) / 2 + 128

    def fixed_camera(numbers):
        centres = rng.uniform(5, SIDE - 5, (2, len(numbers), 1, 1))
        spot = np.square(np.indices((SIDE, SIDE))[:, None] - centres).sum(axis=0) < 16
        return np.where(spot, 128 + 200 * blur(noise(numbers), 1.0), real[0])

    def video(numbers):
        panorama = np.hstack(list(distinct(numbers[:30])))
        return np.array([panorama[:, frame : frame + SIDE] for frame in range(len(numbers))])

    def planted():
        """The second half are copies of the first, changed in every way at once."""
        descriptors = _many(distinct)
        for number in range(MANY // 2):
            picture = Image.fromarray(descriptors[number].reshape(SIDE, SIDE)).resize((80, 80)).convert("RGB")
            descriptors[MANY // 2 + number] = describe(KINDS["all_at_once"](picture, rng))
        return descriptors

    return {
        "distinct": lambda: _many(distinct),
        "pairs": planted,
        "fixed-camera": lambda: _many(fixed_camera),
        "one-picture": lambda: _many(lambda numbers: real[0] + noise(numbers)),
        "identical": lambda: _many(lambda numbers: real[numbers % 10]),
        "video": lambda: _many(video),
    }


def speed(*chosen):
    """The peak memory is the process's so far: name one case to see its own."""
    cases, rows = _speed_cases(np.random.default_rng(0)), []
    names = [f"image_{number:06}.jpg" for number in range(MANY)]
    for case in chosen or cases:
        descriptors = cases[case]()
        start = time.process_time()
        groups = find_groups(descriptors, names, names)
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        rows.append({"case": case, "CPU seconds": seconds, "peak GB": peak, "groups": groups.count})
        if case == "pairs":
            right = np.equal(*groups.group.reshape(2, -1)).sum()
            sizes = np.bincount(groups.group)
            rows[-1]["precision / recall"] = scores(
                right, (sizes * (sizes - 1) // 2).sum() - right, MANY // 2
            )
    table(rows)


if __name__ == "__main__":
    {"copies": copies, "unaltered": unaltered, "speed": speed}[sys.argv[1]](*sys.argv[2:])
