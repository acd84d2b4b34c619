"""Names for the directions of 25 ImageNet classes in ResNet-50, from the COCO photographs.

The classes are those that match a COCO category which fills 1% of four or more of the images. They and their
accepted words were fixed before the first run. A class's direction is its row of the last layer.
"""

import timm
from class_names import ACCEPTED, fits
from common import COCO_IMAGES, table

from conceptlens.api.describe import describe


def main():
    model, accepted = timm.create_model("resnet50.a1_in1k", pretrained=True), ACCEPTED["imagenet"]
    directions = model.fc.weight[list(map(int, accepted))]
    found = describe(model, COCO_IMAGES, layer="layer4", vectors=directions, size=(224, 224))
    rows = [
        {
            "class": words[0],
            "crops": len(each.crops),
            "name": each.title,
            "fits": fits(each.common, words),
            "common description": each.published,
            "that fits": fits(each.published, words),
        }
        for words, each in zip(accepted.values(), found, strict=True)
    ]
    table(rows)
    print(f"Of {len(rows)}, the name fits {sum(row['fits'] for row in rows)}, ", end="")
    print(f"and the common description of the same crops {sum(row['that fits'] for row in rows)}.")


if __name__ == "__main__":
    main()
