"""The variants' precision@5 and time, with EfficientNet-B0 at 240×320 on COCO.

No neighbour is from the same image. An argument limits the number of images.
"""

import sys

from common import COCO_IMAGES, EFFICIENTNET, HALF_SIZE, first_images, fresh, table, timed

import conceptlens as cl

VARIANTS = {
    "default": {},
    "`--per-image`": {"per_image": True},
    "`--recipe ridge`": {"recipe": "ridge"},
    "`--combine concat`": {"combine": "concat"},
    "`--combine joint`": {"combine": "joint"},
    "`--context-free`": {"backgrounds": 3},
}


def measure(labels, options):
    out = fresh("variant")
    seconds = timed(lambda: cl.fit(EFFICIENTNET, labels, out, images=COCO_IMAGES, size=HALF_SIZE, **options))
    study = cl.open_study(out)
    last = study.metrics(layer=study.layers[-1]).iloc[0]
    if "backgrounds" in options:
        print(study.context(study.layers[-1]).query("samples >= 20").round(2).to_string())
    return {
        "Layer": f"`{last['layer']}`",
        "Samples": len(study.samples),
        "Precision@5": "{precision:.3f} ({precision_low:.3f} to {precision_high:.3f})".format(**last),
        "Chance": float(last["precision_control"]),
        "Seconds": round(seconds),
    }


if __name__ == "__main__":
    labels = first_images(int(sys.argv[1]) if sys.argv[1:] else 10**9)
    measure(first_images(4), {})  # imports
    table([{"Variant": name, **measure(labels, options)} for name, options in VARIANTS.items()])
