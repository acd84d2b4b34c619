"""The six models of the LoCE paper, with the layers of its Table 2 (`ablation`) and Table 3 (`application`).

YOLOv5 needs the ultralytics library and its checkpoint in the current folder. The paper gave DETR the size
of its processor, 800 pixels on the shorter side.
"""

from typing import NamedTuple


class PaperModel(NamedTuple):
    model: str
    size: tuple[int, int]
    #: Names in `model`.
    ablation: list[str]
    application: list[str]
    #: The paper's name, which is torchvision's for the classifiers → the name in `model`.
    names: dict[str, str]


def _model(model, size, ablation, application, extra=None):
    names = ablation | (extra or {})
    return PaperModel(model, size, list(ablation.values()), [names[key] for key in application], names)


def _yolo(*names):
    return {name: f"model.{name}" for name in names}


MODELS = {
    "YOLOv5": _model(
        "ultralytics:yolov5s.pt",
        (480, 640),
        _yolo(
            "6.cv3.conv", "8.cv3.conv", "9.cv2.conv", "12", "16", "17.cv3.conv", "20.cv3.conv", "23.cv3.conv"
        ),
        ["6.cv3.conv", "14.conv", "20.cv3.conv"],
        _yolo("14.conv"),
    ),
    "MobileNetV3": _model(
        "timm:mobilenetv3_large_100.ra_in1k",
        (480, 640),
        {
            "features.9": "blocks.3.2",
            "features.10": "blocks.3.3",
            "features.11": "blocks.4.0",
            "features.12": "blocks.4.1",
            "features.13": "blocks.5.0",
            "features.14": "blocks.5.1",
            "features.15": "blocks.5.2",
        },
        ["features.9", "features.11", "features.14"],
    ),
    "EfficientNet": _model(
        "timm:efficientnet_b0.ra_in1k",
        (480, 640),
        {
            f"features.{stage}.{block}": f"blocks.{stage - 1}.{block}"
            for stage, block in [(4, 2), (5, 0), (5, 1), (5, 2), (6, 0), (6, 1), (6, 2), (7, 0)]
        },
        ["features.5.2", "features.6.2", "features.7.0"],
    ),
    "DETR": _model(
        "hf:facebook/detr-resnet-50",
        (480, 640),
        {
            "model.backbone.conv_encoder.model.layer3": "backbone.model.layer3",
            "model.input_projection": "input_projection",
            **{f"model.encoder.layers.{i}": f"encoder.layers.{i}" for i in range(6)},
        },
        ["model.backbone.conv_encoder.model.layer3", "model.encoder.layers.1", "model.encoder.layers.5"],
    ),
    "ViT": _model(
        "hf:google/vit-base-patch16-224",
        (224, 224),
        {f"encoder.layers.encoder_layer_{i}": f"layers.{i}" for i in (1, 3, 5, 7, 9, 11)},
        [f"encoder.layers.encoder_layer_{i}" for i in (3, 7, 11)],
    ),
    "Swin": _model(
        "hf:microsoft/swin-tiny-patch4-window7-224",
        (480, 640),
        {
            "features.0": "embeddings",
            "features.1": "encoder.layers.0.blocks.1",
            "features.3": "encoder.layers.1.blocks.1",
            "features.5": "encoder.layers.2.blocks.5",
            "features.7": "encoder.layers.3.blocks.1",
        },
        ["features.5", "features.7"],
    ),
}
