"""Whether names can be trusted: random crops get none, and true sets get theirs, alone or in a batch."""

import os
import tempfile
from unittest.mock import patch

import numpy as np
from common import COCO_IMAGES, study, table

import conceptlens as cl
from conceptlens.concepts.describe import named
from conceptlens.concepts.probe_images import find_crops
from conceptlens.models.network import open_network
from conceptlens.naming.description import ProbeCrops
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.sample_crops import sample_crops
from conceptlens.naming.selection import pool_size
from conceptlens.naming.vocabulary import load_words
from conceptlens.store.folder import StudyFolder

MODEL, LAYER = "timm:resnet18.a1_in1k", "layer2"
POOLS, SETS = 10, 30


def describe(sets, pool, encoder, seed=0):
    evidence = ProbeCrops(sets, pool, [False] * len(sets), seed)
    return named(evidence, encoder.words(load_words()), encoder)


def drawn(crops, size, rng):
    return [crops[place] for place in rng.permutation(len(crops))[:size]]


def random_sets(kind, crops, size):
    """The sets share no crop with the pool that they are judged against."""
    unnamed = []
    for seed in range(POOLS):
        rng = np.random.default_rng(seed)
        shuffled = drawn(crops, len(crops), rng)
        pool, rest = shuffled[: pool_size(size)], shuffled[pool_size(size) :]
        found = describe([drawn(rest, size, rng) for _ in range(SETS)], pool, Encoder(), seed)
        unnamed += [each.common is None for each in found]
    return {
        "random crops": kind,
        "set size": size,
        "sets": len(unnamed),
        "no reliable name": np.mean(unnamed),
    }


def true_sets(groups):
    """Twelve of the categories are described again in float32."""
    sets = list(groups.values())
    pool = drawn([crop for each in sets for crop in each], 64, np.random.default_rng(0))
    found = dict(zip(groups, describe(sets, pool, Encoder()), strict=True))
    full = describe(sets[:12], pool, Encoder(precision="fp32"))
    same = sum(a.common == b.common for a, b in zip(full, found.values(), strict=False))
    return {
        "categories": len(found),
        "named": sum(each.common is not None for each in found.values()),
        "exact name first": sum(each.top[0] == name for name, each in found.items()),
        "exact name in the top 5": sum(name in each.top for name, each in found.items()),
        "encoder": Encoder().towers.dtype,
        "same name in float32": f"{same} of 12",
    }


def alone_and_in_a_batch():
    """Each run starts from an empty cache."""
    runs = []
    for only in ([4], [1, 4, 5]):
        with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, CONCEPTLENS_CACHE=cache):
            found = cl.describe(
                MODEL, COCO_IMAGES, layer=LAYER, channels=True, only=only, count=16, size=(224, 224)
            )
        runs.append(
            {"described": len(only), "common": found[only.index(4)].title, "top": found[only.index(4)].top}
        )
    return runs


def main():
    folder = StudyFolder(study("effnet"))
    rng = np.random.default_rng(0)
    members = folder.samples.groupby("concept").indices.items()
    groups = {name: sample_crops(folder, drawn(rows, 10, rng)) for name, rows in members if len(rows) >= 10}
    objects = [crop for each in groups.values() for crop in each]
    with open_network(MODEL, size=(224, 224)) as network:
        fields = find_crops(network, LAYER, COCO_IMAGES, None, count=120).pool
    kinds = [("receptive fields", fields, 10), ("receptive fields", fields, 41)]
    kinds += [("objects", objects, size) for size in (10, 41, 100)]
    table([random_sets(*kind) for kind in kinds])
    table([true_sets(groups)])
    table(alone_and_in_a_batch())


if __name__ == "__main__":
    main()
