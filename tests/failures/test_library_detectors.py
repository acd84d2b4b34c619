"""A library's detector is judged against labels that are its own best detections, so it finds them all."""

import json
from importlib.util import find_spec

import pytest
import torch
import torchvision
from PIL import Image
from tiny_models import noise

import conceptlens as cl
from conceptlens.models.loading.ultralytics import library

SIZE = (96, 128)


def labelled(folder, images, detections, names):
    """`detections` holds, for each image, rows of x0, y0, x1, y1 and the class."""
    (folder / "images").mkdir()
    content = {"images": [], "annotations": [], "categories": [{"id": i, "name": names[i]} for i in names]}
    for id, (pixels, rows) in enumerate(zip(images, detections, strict=True)):
        Image.fromarray(pixels.permute(1, 2, 0).byte().numpy()).save(folder / "images" / f"{id}.png")
        content["images"].append({"id": id, "file_name": f"{id}.png", "height": SIZE[0], "width": SIZE[1]})
        for x0, y0, x1, y1, label in rows.tolist():
            box = {"bbox": [x0, y0, x1 - x0, y1 - y0], "category_id": int(label)}
            content["annotations"].append({"id": len(content["annotations"]), "image_id": id, **box})
    (folder / "labels.json").write_text(json.dumps(content))
    return folder / "labels.json"


def test_torchvision(tmp_path):
    torch.manual_seed(0)
    model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=3, min_size=96, max_size=128, rpn_post_nms_top_n_test=5
    ).eval()
    images, names = noise(3, SIZE).round(), {0: "background", 1: "nut", 2: "bolt"}
    with torch.no_grad():
        rows = [torch.cat([each["boxes"], each["labels"][:, None]], 1) for each in model(list(images / 255))]
    labels = labelled(tmp_path, images, rows, names)
    study = cl.fit(model, labels, tmp_path / "study", classes=list(names.values()), device="cpu")
    assert study.evaluation().value > 0.99 and not study.errors()["missed"].any()


@pytest.mark.skipif(not find_spec("ultralytics"), reason="ultralytics (AGPL) is not installed")
def test_ultralytics(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    torch.manual_seed(0)
    model = library().YOLO("yolov8n.yaml").model.eval()
    from ultralytics.utils.nms import non_max_suppression

    model.imgsz, model.names = 128, {number: f"thing {number}" for number in range(80)}
    for head in model.model[-1].cv3:  # one class is seen everywhere, each anchor with its own score
        head[-1].bias.data.fill_(-20)[5] = 0
        head[-1].weight.data[5] *= 1e4
    images = noise(3, SIZE).round()
    with torch.no_grad():
        found = non_max_suppression(model(images / 255)[0], 0.001, 0.7, nc=80, max_time_img=60)
    limits = torch.tensor([128, 96] * 2)
    rows = [torch.cat([each[:, :4].clamp(0 * limits, limits), each[:, 5:]], 1) for each in found]
    study = cl.fit(model, labelled(tmp_path, images, rows, model.names), tmp_path / "study", device="cpu")
    assert study.evaluation().value > 0.9
