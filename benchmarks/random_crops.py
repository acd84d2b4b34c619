"""Whether names can be trusted: random crops get none, and true sets get theirs, alone or in a batch."""

import os
import tempfile
from unittest.mock import patch

import numpy as np
from common import COCO, study, table

import conceptlens as cl
from conceptlens.models.network import open_network
from conceptlens.naming.description import Evidence, describe_evidence
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.selection import pool_size
from conceptlens.naming.vocabulary import load_words
from conceptlens.pipeline.directions.probe import find_evidence
from conceptlens.pipeline.words.sample_crops import sample_crops
from conceptlens.store.folder import StudyFolder

MODEL, LAYER, IMAGES = "timm:resnet18.a1_in1k", "layer2", COCO.with_name("images")
POOLS, SETS = 10, 30


def describe(sets, pool, encoder, seed=0):
    evidence = Evidence(sets, pool, [False] * len(sets), seed)
    return describe_evidence(evidence, encoder.words(load_words()), encoder)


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


def true_sets(crops, concepts):
    """Ten crops of each category that has them. Twelve are described again in both precisions."""
    rng = np.random.default_rng(0)
    groups = {name: rows for name, rows in concepts.groupby(concepts).indices.items() if len(rows) >= 10}
    sets, pool = (
        [drawn([crops[row] for row in rows], 10, rng) for rows in groups.values()],
        drawn(crops, 64, rng),
    )
    found = dict(zip(groups, describe(sets, pool, Encoder()), strict=True))
    full, half = (describe(sets[:12], pool, Encoder(precision=each)) for each in ("fp32", "bf16"))
    same = sum(a.common == b.common for a, b in zip(full, half, strict=True))
    return {
        "categories": len(found),
        "named": sum(each.common is not None for each in found.values()),
        "exact name first": sum(each.top[0] == name for name, each in found.items()),
        "exact name in the top 5": sum(name in each.top for name, each in found.items()),
        "same name in bfloat16": f"{same} of 12",
    }


def alone_and_in_a_batch():
    """Each run starts from an empty cache."""
    runs = []
    for only in ([4], [1, 2, 4, 5]):
        with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, CONCEPTLENS_CACHE=cache):
            found = cl.describe(
                MODEL, IMAGES, layer=LAYER, channels=True, only=only, count=16, size=(224, 224)
            )
        runs.append(
            {"described": len(only), "common": found[only.index(4)].title, "top": found[only.index(4)].top}
        )
    return runs


def main():
    folder = StudyFolder(study("effnet"))
    objects = sample_crops(folder, np.arange(len(folder.samples)))
    with open_network(MODEL, size=(224, 224)) as network:
        fields = find_evidence(network, LAYER, IMAGES, None, count=200).pool
    kinds = [("receptive fields", fields, 10), ("receptive fields", fields, 41)]
    kinds += [("objects", objects, size) for size in (10, 41, 100)]
    table([random_sets(*kind) for kind in kinds])
    table([true_sets(objects, folder.samples["concept"])])
    table(alone_and_in_a_batch())


if __name__ == "__main__":
    main()
