"""What the search for shortcuts finds in a pretrained model on COCO, with nothing planted.

python benchmarks/shortcuts_in_coco.py detr|resnet50 [IMAGES [HEIGHT WIDTH]]
"""

import sys
from dataclasses import asdict

from common import COCO_IMAGES, DETR, WORK, first_images, table

import conceptlens as cl

MODELS = {"detr": DETR, "resnet50": "timm:resnet50.a1_in1k"}

if __name__ == "__main__":
    name, numbers = sys.argv[1], [int(each) for each in sys.argv[2:]]
    count, size = numbers[0] if numbers else 415, tuple(numbers[1:]) or None
    folder = WORK / "shortcuts" / "-".join(sys.argv[1:])
    study = cl.fit(MODELS[name], first_images(count), folder, images=COCO_IMAGES, size=size)
    found = study.shortcut_search()
    print(f"{found.classes} classes, {found.screened} candidates, layer {found.layer}")
    for each in found.shortcuts:
        print(found.sentence(each), each.doubt or f"Confirmed, in {len(each.images)} images.")
    table([asdict(each) for each in found.off_object])
