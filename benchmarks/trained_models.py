"""Real models with real errors, for the benchmarks of errors, slices and label checks.

Each function makes its files in `WORK` on first use and returns their path. The script makes them all.

    timm:resnet18 --weights WORK/trained/classifier.safetensors
    benchmarks/small_segmenter.py:segmenter --weights WORK/trained/segmenter.safetensors
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from common import COCO, COCO_IMAGES, DATA, WORK
from PIL import Image
from safetensors.torch import save_file
from small_segmenter import CLASSES, segmenter
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, create_transform, resolve_model_data_config
from torchvision.transforms.functional import normalize, to_tensor

FOLDER = WORK / "trained"
FOLDER.mkdir(exist_ok=True)
CAMVID, TRASHNET = DATA / "camvid", DATA / "trashnet"
RESNET = "resnet18.a1_in1k"
SEGMENTER_SIZE = (192, 256)


def coco_val() -> Path:
    """The labels of the val2017 images, which DETR was not trained on. The images are in `COCO_IMAGES`."""
    path = FOLDER / "coco_val.json"
    if not path.exists():
        content = json.loads(COCO.read_text())
        images = [image for image in content["images"] if "val2017" in image["coco_url"]]
        ids = {image["id"] for image in images}
        annotations = [each for each in content["annotations"] if each["image_id"] in ids]
        path.write_text(json.dumps(content | {"images": images, "annotations": annotations}))
    return path


@torch.inference_mode()
def detr_results() -> Path:
    """All 100 detections of DETR on each image of `coco_val`, through its own processor, as COCO results."""
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    path = FOLDER / "detr_val_results.json"
    if path.exists():
        return path
    processor = AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
    model = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    model = model.to(memory_format=torch.channels_last)
    results = []
    for entry in json.loads(coco_val().read_text())["images"]:
        image = Image.open(COCO_IMAGES / entry["file_name"]).convert("RGB")
        outputs = model(**processor(images=image, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, 0, [image.size[::-1]])
        columns = (found[name].tolist() for name in ("boxes", "labels", "scores"))
        for (x0, y0, x1, y1), label, score in zip(*columns, strict=True):
            box = [round(value, 2) for value in (x0, y0, x1 - x0, y1 - y0)]
            results.append({"image_id": entry["id"], "category_id": label, "bbox": box, "score": score})
    path.write_text(json.dumps(results))
    return path


def trashnet_halves() -> Path:
    """Class folders under `train` and `val`: a seeded half of each class's images in each."""
    root = FOLDER / "trashnet"
    if not root.exists():
        random = np.random.default_rng(0)
        for folder in sorted(TRASHNET.iterdir()):
            for place, path in enumerate(random.permutation(sorted(folder.iterdir()))):
                target = root / ("train", "val")[place % 2] / folder.name
                target.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, target)
    return root


def classifier_weights() -> Path:
    """ResNet-18 with a new head, trained on `trashnet_halves()/train`. Its classes are in sorted order."""
    path = FOLDER / "classifier.safetensors"
    if path.exists():
        return path
    torch.manual_seed(0)
    files = sorted((trashnet_halves() / "train").glob("*/*"))
    names, classes = np.unique([file.parent.name for file in files], return_inverse=True)
    model = timm.create_model(RESNET, pretrained=True, num_classes=len(names)).eval()
    transform = create_transform(**resolve_model_data_config(model))
    with torch.no_grad():
        pixels = (transform(Image.open(file).convert("RGB"))[None] for file in files)
        features = torch.cat([model.forward_head(model.forward_features(each), True) for each in pixels])
    optimiser = torch.optim.Adam(model.fc.parameters(), 0.01, weight_decay=3e-3)
    for _ in range(500):
        optimiser.zero_grad()
        F.cross_entropy(model.fc(features), torch.from_numpy(classes)).backward()
        optimiser.step()
    save_file(model.state_dict(), path)
    return path


def camvid_pixels(file: Path) -> torch.Tensor:
    image = Image.open(file).convert("RGB").resize(SEGMENTER_SIZE[::-1], Image.Resampling.BILINEAR)
    return normalize(to_tensor(image), IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)[None]


def segmenter_weights(epochs: int = 8) -> Path:
    """`small_segmenter.segmenter` with ImageNet's frozen backbone, and a decoder trained on camvid/train."""
    path = FOLDER / "segmenter.safetensors"
    if path.exists():
        return path
    torch.manual_seed(0)
    model = segmenter(pretrained=True).eval()
    files = sorted((CAMVID / "images" / "train").iterdir())
    with torch.no_grad():
        by_image = [model.backbone(camvid_pixels(file)) for file in files]
    levels = [torch.cat(level) for level in zip(*by_image, strict=True)]
    size = levels[0].shape[:1:-1]
    masks = (Image.open(CAMVID / "masks" / "train" / f"{file.stem}.png") for file in files)
    targets = torch.from_numpy(
        np.stack([mask.resize(size, Image.Resampling.NEAREST) for mask in masks])
    ).long()
    weights = targets.flatten().bincount()[:CLASSES] ** -0.4  # or thin classes are never predicted
    optimiser = torch.optim.AdamW(model.decoder.parameters())
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(files)).split(8)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=len(batches))
    model.decoder.train()
    for batch in batches:
        optimiser.zero_grad()
        logits = model.decoder([level[batch] for level in levels])
        F.cross_entropy(logits, targets[batch], weights, ignore_index=CLASSES).backward()
        optimiser.step()
        schedule.step()
    save_file(model.state_dict(), path)
    return path


@torch.inference_mode()
def segmenter_masks() -> Path:
    """The segmenter's predictions on camvid/val, as PNG files of class ids."""
    from safetensors.torch import load_file

    folder = FOLDER / "segmenter_masks"
    if not folder.exists():
        model = segmenter().eval()
        model.load_state_dict(load_file(segmenter_weights()))
        folder.mkdir()
        for file in sorted((CAMVID / "images" / "val").iterdir()):
            logits = F.interpolate(model(camvid_pixels(file)), Image.open(file).size[::-1], mode="bilinear")
            Image.fromarray(logits[0].max(0).indices.byte().numpy()).save(folder / f"{file.stem}.png")
    return folder


@torch.inference_mode()
def classifier_csv() -> Path:
    """The classifier's predictions on both halves, through timm's own preprocessing."""
    from safetensors.torch import load_file

    path, root = FOLDER / "classifier.csv", trashnet_halves()
    if not path.exists():
        names = sorted(folder.name for folder in (root / "train").iterdir())
        model = timm.create_model(RESNET, num_classes=len(names)).eval()
        model.load_state_dict(load_file(classifier_weights()))
        transform = create_transform(**resolve_model_data_config(model))
        lines = ["file,prediction,score"]
        for file in sorted(root.glob("*/*/*")):
            score, best = model(transform(Image.open(file).convert("RGB"))[None])[0].softmax(0).max(0)
            lines.append(f"{file.relative_to(root).as_posix()},{names[best]},{score:.4f}")
        path.write_text("\n".join(lines) + "\n")
    return path


if __name__ == "__main__":
    makers = [coco_val, detr_results, segmenter_weights, segmenter_masks, classifier_weights, classifier_csv]
    for make in makers:
        if make.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(make(), flush=True)
