"""The cells without a box in BCCD, against a second annotation of 111 images. And whether adding them helps.

A proposal is right if it has the concept of an added box and IoU 0.5 with it. A box of the second annotation
is added if no first label has IoU 0.3 with it. The detector's constants were chosen on every other image, so
the rest are also given alone.

Then a small convolutional head is trained on the other 253 images, before and after the likely suspects are
accepted, and scored on the second annotation.
"""

import json

import numpy as np
import pandas as pd
import torch
from common import DATA, study, table
from torch import nn
from torch.nn import functional

import conceptlens as cl
from conceptlens.audit import boxes as geometry
from conceptlens.audit import cells
from conceptlens.store.image_arrays import ImageArrays

SEEDS, EPOCHS, STRIDE = 2, 12, 16

opened = cl.open_study(study("bccd"))
folder, suspects = opened.folder, opened.suspects(names=False)
second = pd.DataFrame(
    each | {"image": image}
    for image, own in json.loads((DATA / "bccd-relabelled.json").read_text()).items()
    for each in own
)
first, names = folder.regions, opened.concepts
held_out = sorted(set(second["image"]))


def boxes_of(lines: pd.DataFrame) -> np.ndarray:
    return np.reshape(lines["box"].tolist(), (-1, 4))


def hits(found: pd.DataFrame, truth: pd.DataFrame) -> np.ndarray:
    """In the order of the scores. Each true box counts once."""
    left = {key: boxes_of(lines) for key, lines in truth.groupby(["image", "concept"])}
    right = []
    for line in found.sort_values("score", ascending=False, kind="stable").itertuples():
        key = line.image, line.concept
        overlaps = geometry.iou(np.array([line.box]), left.get(key, np.empty((0, 4))))[0]
        right.append(overlaps.max(initial=0) >= 0.5)
        if right[-1]:
            left[key] = np.delete(left[key], overlaps.argmax(), 0)
    return np.array(right, bool)


def average_precision(right: np.ndarray, total: int) -> float:
    return float((right.cumsum() / np.arange(1, len(right) + 1))[right].sum() / total)


def proposals(title: str, images: list[str]) -> dict:
    found = suspects[suspects["kind"].eq("missing") & suspects["image"].isin(images)]
    truth = second[second["image"].isin(images)]
    labelled = [
        geometry.iou(np.array([e.box]), boxes_of(first[first["image"] == e.image])).max()
        for e in truth.itertuples()
    ]
    added = truth[np.array(labelled) < 0.3]
    right, likely = hits(found, added), found["likely"].sum()
    return {
        "images": title,
        "added boxes": len(added),
        "right among the first 500, or as many an image": right[
            : round(500 * len(images) / len(held_out))
        ].mean(),
        "AP": average_precision(right, len(added)),
        "likely": likely,
        "of them right": right[:likely].mean(),
    }


def targets(lines: pd.DataFrame, shape: tuple[int, int]) -> torch.Tensor:
    """CenterNet's: a Gaussian for each concept, and at each centre the offset and the log size."""
    maps, places = np.zeros((len(names) + 4, *shape), np.float32), np.indices(shape)[::-1]
    for box, concept in zip(boxes_of(lines) / STRIDE, lines["concept"], strict=True):
        centre, sides = geometry.centres(box), geometry.sides(box).clip(0.5)
        x, y = np.minimum(centre.astype(int), np.array(shape[::-1]) - 1)
        bump = np.exp(-0.5 * (((places.T - [x, y]) / (sides / 6 + 0.2)) ** 2).sum(-1)).T
        maps[names.index(concept)] = np.maximum(maps[names.index(concept)], bump)
        maps[-4:, y, x] = *(centre - [x, y]), *np.log(sides)
    return torch.from_numpy(maps)


def trained(labels: pd.DataFrame, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    images = sorted(set(grids) - set(held_out))
    inputs = torch.stack([grids[image] for image in images])
    wanted = torch.stack([targets(labels[labels["image"] == image], inputs.shape[2:]) for image in images])
    head = nn.Sequential(
        nn.Conv2d(inputs.shape[1], 24, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(24, 24, 3, padding=2, dilation=2),
        nn.ReLU(),
        nn.Conv2d(24, len(names) + 4, 1),
    )
    nn.init.constant_(head[-1].bias[:-4], -3)
    optimiser = torch.optim.AdamW(head.parameters(), 5e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(8):
            output, heat = head(inputs[batch]), wanted[batch, :-4]
            logits, centre = output[:, :-4], heat == 1
            found = (1 - logits.sigmoid()) ** 2 * functional.logsigmoid(logits)
            empty = (1 - heat) ** 4 * logits.sigmoid() ** 2 * functional.logsigmoid(-logits)
            box_error = (output - wanted[batch])[:, -4:].abs().sum(1)[centre.any(1)].sum()
            loss = (box_error - torch.where(centre, found, empty).sum()) / centre.sum()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return head


@torch.no_grad()
def scores(head: nn.Module) -> dict:
    lines = []
    for image in held_out:
        output = head(grids[image][None])[0]
        heat = output[:-4].sigmoid()
        for concept, y, x in (
            ((heat == functional.max_pool2d(heat, 3, 1, 1)) & (heat > 0.03)).nonzero().tolist()
        ):
            offset, size = output[-4:, y, x].numpy().reshape(2, 2)
            box = geometry.around(offset + np.array([x, y]), np.exp(size)) * STRIDE
            lines.append((image, names[concept], heat[concept, y, x].item(), box))
    found = pd.DataFrame(lines, columns=["image", "concept", "score", "box"])
    result = {
        f"AP50 {name}": average_precision(hits(found[found["concept"] == name], truth), len(truth))
        for name, truth in second.groupby("concept")
    }
    sure = hits(found[found["score"] >= 0.3], second)
    return result | {"recall at 0.3": sure.sum() / len(second), "precision at 0.3": sure.mean()}


def accepted() -> pd.DataFrame:
    likely, labels = (
        suspects[suspects["likely"] & suspects["cause"].eq("object")],
        first.set_index(["image", "annotation_id"]),
    )
    for each in likely[likely["action"] != "add"].itertuples():
        key = each.image, each.annotation_ids[0]
        if each.action == "remove":
            labels = labels.drop(key)
        elif each.action == "relabel":
            labels.at[key, "concept"] = each.suggested
        else:
            labels.at[key, "box"] = each.box
    return pd.concat([labels.reset_index(), likely[likely["action"] == "add"]])


table([proposals("all 111", held_out), proposals("the 55 not tuned on", held_out[1::2])])
kept = ImageArrays(folder.path, cells.NAME)
grids = {
    line.image: torch.from_numpy(cells.restored(kept.get(folder.image_file(line))).fine).permute(2, 0, 1)
    for line in folder.images.itertuples()
}
table(
    [
        {"labels": title, **pd.DataFrame(scores(trained(labels, seed)) for seed in range(SEEDS)).mean()}
        for title, labels in (("as published", first), ("likely suspects accepted", accepted()))
    ]
)
