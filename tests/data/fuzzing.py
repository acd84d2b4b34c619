"""Damages label files at random and reads them. Run as a script, it does so under a memory cap."""

import json
import random
import re
import resource
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

from data import exports

from conceptlens.data import masks
from conceptlens.data.images import read_image
from conceptlens.errors import ConceptLensError

MEMORY_CAP = 2**30
CPU_SECONDS = 5  # for one input

VALUES = [None, True, 0, -1, 2**31, 2**63, 10**400, 1e300, -1e11, 0.5, float("nan"), float("inf")]
VALUES += [
    "",
    " ",
    "x",
    "7",
    "1,5",
    "\0",
    "\ud800",
    "..",
    "/",
    "a" * 5000,
    "__ignore__",
    "²",
    "mask",
    "circle",
]
VALUES += [
    [],
    [[]],
    [None],
    [0, 0],
    [[1, 2], [3]],
    [[0, 0], [1e9, 0], [0, 1e9]],
    [10**5, 10**5],
    {},
    {"a": 1},
]
VALUES += [
    "line",
    "point",
    "rectangle",
    {"size": [24, 40], "counts": "PPPPPPPPPP"},
    [[1, 2, 3, 4, 5, 6], None],
]
WORDS = [
    b"",
    b"-1",
    b"0",
    b"1e999",
    b"nan",
    b"9" * 30,
    b"9" * 5000,
    b"0,5",
    b"\xff",
    b"\0",
    b"\n",
    b"[",
    b"{",
]
WORDS += [b"[]", b"{}", b"[[a]]", b"&a", b"*a", b"<", b":", b'"', b"~", b"-", b" ", "²".encode(), b"? [a]"]


def _places(value):
    for key, each in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(each, dict | list):
            yield from _places(each)


def damaged(content, suffix, rng):
    kind = rng.random()
    if suffix == ".jsonl" and kind < 0.8:
        first, rest = content.split(b"\n", 1)
        return damaged(first, ".json", rng) + b"\n" + rest
    if suffix == ".json" and kind < 0.8:
        document = json.loads(content)
        places = [each for each in _places(document) if isinstance(each[0], dict) or rng.random() < 0.2]
        for parent, key in rng.sample(places, rng.randint(1, 2)):
            if isinstance(parent, dict) and rng.random() < 0.15:
                del parent[key]
            else:
                parent[key] = rng.choice(VALUES)
        return json.dumps(document).encode()
    if suffix not in (".png", ".jpg") and kind < 0.9:
        word = rng.choice(list(re.finditer(rb"[\w.]+|[^\w.]", content)))
        return content[: word.start()] + rng.choice(WORDS) + content[word.end() :]
    if rng.random() < 0.3:
        return content[: rng.randrange(len(content))]
    changed = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        changed[rng.randrange(min(len(changed), 700))] = rng.randrange(256)
    return bytes(changed)


def _outcome(root):
    try:
        read = exports.Read(root)
        for image in read.images:
            assert read_image(image.path, image.upright).size == image.size[::-1]
            for region in image.regions:
                assert masks.decode(region.mask).shape == image.size
                f"{image.name} {image.id} {region.id} {region.concept} {read.notes}".encode()
    except ConceptLensError:
        return "refused"
    return "read, with skips counted" if "skipped" in read.notes else "read"


def fuzz(rounds, seed=0):
    """Any exception but the user's error ends the run, and so does an input that takes too long."""
    outcomes = Counter()
    for writer in exports.WRITERS:
        with tempfile.TemporaryDirectory() as scratch:
            root, rng = Path(scratch, "set"), random.Random(seed)
            writer(root)
            files = sorted(path for path in root.rglob("*") if path.is_file())
            weights = [1 if path.suffix == ".jpg" else 8 for path in files]
            for file in rng.choices(files, weights, k=rounds):
                original = file.read_bytes()
                file.write_bytes(damaged(original, file.suffix, rng))
                signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
                try:
                    outcomes[_outcome(root)] += 1
                except Exception as error:
                    error.add_note(f"{file.relative_to(root)}: {file.read_bytes()[:3000]!r}")
                    raise
                file.write_bytes(original)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return outcomes


def cap_memory():
    """Allows `MEMORY_CAP` of address space beyond what the imports took."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + MEMORY_CAP, used + MEMORY_CAP))


if __name__ == "__main__":
    cap_memory()
    print(json.dumps(fuzz(*map(int, sys.argv[1:]))))
