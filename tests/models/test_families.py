"""For each family of models, a bright patch in a non-square image lights the matching cell."""

import runpy
from pathlib import Path

import huggingface_hub
import pytest
import timm
import torch
import torchvision
import transformers
from tiny_models import Forward, assert_aligned, noise, opened
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from conceptlens.errors import ConceptLensError
from conceptlens.models.network import open_network

PAPER = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/paper_layers.py"))["MODELS"]
SIZE = (128, 192)
SMALL = {"depth": 2, "embed_dim": 48, "num_heads": 2}


@pytest.mark.parametrize(
    ("name", "options", "size", "layer", "grid", "slack"),
    [
        ("vit_small_patch14_reg4_dinov2", SMALL, (56, 98), "blocks.1", (4, 7), 0),
        ("deit_tiny_distilled_patch16_224", SMALL, SIZE, "blocks.1", (8, 12), 0),
        ("swin_tiny_patch4_window7_224", {"embed_dim": 24}, SIZE, "layers.1", (16, 24), 0),
        ("hiera_tiny_224", {"embed_dim": 16, "img_size": SIZE}, SIZE, "blocks.2", (16, 24), 1),
        ("convnext_atto", {}, SIZE, "stages.2", (8, 12), 0),
        ("pvt_v2_b0", {}, SIZE, "stages.1.blocks.0", (16, 24), 1),
        ("tf_efficientnet_lite0", {}, (100, 164), "blocks.2.0", (13, 21), 1),
    ],
)
def test_timm(name, options, size, layer, grid, slack):
    with opened(timm.create_model(name, **options), size) as network:
        assert (network.layer(layer).height, network.layer(layer).width) == grid
        assert_aligned(network, layer, slack)


@pytest.mark.parametrize(
    ("name", "size", "layer", "grid", "slack"),
    [
        ("resnet18", SIZE, "layer2", (16, 24), 1),
        ("swin_t", SIZE, "features.3", (16, 24), 0),
        ("fasterrcnn_mobilenet_v3_large_320_fpn", (100, 300), "backbone.body.4", (13, 38), 1),
        ("retinanet_resnet50_fpn", (100, 300), "backbone.body.layer2.0", (13, 38), 1),
        ("ssdlite320_mobilenet_v3_large", (100, 300), "backbone.features.0.4", (40, 40), 1),
        ("deeplabv3_mobilenet_v3_large", SIZE, "backbone.4", (16, 24), 1),
    ],
)
def test_torchvision(name, size, layer, grid, slack):
    with open_network(f"torchvision:{name}", untrained=True, size=size) as network:
        assert (network.layer(layer).height, network.layer(layer).width) == grid
        assert_aligned(network, layer, slack)
        assert len(defaults := network.default_layers()) == 3
        assert all(each.startswith(layer.split(".")[0][:5]) for each in defaults[:2])
        assert not defaults[2].startswith("backbone")


def test_torchvision_vit_takes_its_own_size():
    model = torchvision.models.VisionTransformer(64, 16, 2, 2, 16, 16)
    with open_network(model) as network:
        assert network.size == (64, 64)
        assert_aligned(network, "encoder.layers.encoder_layer_1")


def test_the_padding_of_a_wrapped_detector_is_cut_off():
    """Its own transform makes 128×384 of the image, and pads that to 256×512."""
    transform = GeneralizedRCNNTransform(128, 512, [0.5] * 3, [0.5] * 3, size_divisible=256)
    body = torch.nn.Sequential(*list(torchvision.models.resnet18().children())[:6])
    model = Forward(lambda m, x: m.body(m.resize(x)[0].tensors), resize=transform, body=body)
    with opened(model, (100, 300)) as network:
        assert (network.layer("body").height, network.layer("body").width) == (16, 48)
        assert_aligned(network, "body", slack=1)


def test_a_model_without_blocks_has_three_default_layers():
    with open_network("torchvision:ssd300_vgg16", untrained=True) as network:
        assert len(network.default_layers()) == 3


def test_clip_is_read_through_its_image_tower():
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.CLIPConfig(
        text_config=sizes, vision_config=sizes | {"patch_size": 14, "image_size": 28}
    )
    with opened(transformers.CLIPModel(config), (56, 98)) as network:
        assert_aligned(network, "vision_model.encoder.layers.1")


@pytest.mark.parametrize(
    ("name", "size", "layer", "slack"),
    [
        ("MobileNetV3", SIZE, "blocks.2.2", 1),
        ("EfficientNet", SIZE, "blocks.2.1", 1),
        ("DETR", SIZE, "encoder.layers.1", 1),
        ("ViT", (64, 96), "layers.3", 0),
        ("Swin", (224, 256), "encoder.layers.1.blocks.1", 0),
    ],
)
def test_the_papers_models_with_real_weights(name, size, layer, slack):
    with open_network(PAPER[name].model, size=size) as network:
        assert_aligned(network, layer, slack)
        layers = [*PAPER[name].ablation, *PAPER[name].application]
        grids = network.grids(noise(1, size), layers)
        assert all(grid.isfinite().all() and grid.std((2, 3)).mean() > 0 for grid in grids.values())
        if name == "Swin":
            both = network.grids(noise(1, size), ["encoder.layers.3", "swin.encoder.layers.3.blocks.1"])
            assert torch.equal(*both.values())


@pytest.mark.parametrize(
    ("name", "original"), [("MobileNetV3", "mobilenet_v3_large"), ("EfficientNet", "efficientnet_b0")]
)
def test_the_papers_layers_and_their_equivalents_have_the_same_shape_and_weight_count(name, original):
    def described(model, layers):
        with open_network(model, untrained=True, size=64) as network:
            counts = [
                sum(map(torch.numel, network.module.get_submodule(each).parameters())) for each in layers
            ]
            return counts, [(each.channels, each.height) for each in map(network.layer, layers)]

    layers = PAPER[name].names
    assert described(f"torchvision:{original}", list(layers)) == described(
        PAPER[name].model, list(layers.values())
    )


def test_dinov2_gets_a_multiple_of_its_patches():
    config = transformers.Dinov2Config(
        hidden_size=12, num_hidden_layers=1, num_attention_heads=1, patch_size=14
    )
    with open_network(transformers.Dinov2Model(config)) as network:
        assert network.size == (476, 644)
    with open_network("hf:facebook/dinov2-small", size=(56, 98)) as network:
        assert_aligned(network, "encoder.layer.3")


@pytest.mark.parametrize("model", ["timm:resnet18.a1_in1k", "hf:microsoft/swin-tiny-patch4-window7-224"])
def test_a_downloaded_model_opens_without_the_hub(model, monkeypatch):
    with open_network(model, size=224) as network:
        fingerprint = network.fingerprint
    client = type(huggingface_hub.get_session())
    monkeypatch.setattr(client, "send", lambda *_, **__: pytest.fail("the hub was asked"))
    with open_network(model, size=224) as network:
        assert network.fingerprint == fingerprint


def test_timm_normalises_as_its_own_transform_does():
    model, images = timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), noise(1, (224, 224))
    normalise = timm.data.create_transform(**timm.data.resolve_model_data_config(model)).transforms[-1]
    with open_network("timm:resnet18.a1_in1k", native_size=True, device="cpu") as network:
        torch.testing.assert_close(network.logits(images), model(normalise(images / 255)), atol=1e-4, rtol=0)
        assert network.class_names[1] == "goldfish"


def test_detr_detects_as_its_processor_says(real_data):
    from conceptlens.data.images import list_images, read_image

    processor = transformers.AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
    with open_network("hf:facebook/detr-resnet-50", size=(192, 256), device="cpu") as network:
        images = network.resize(read_image(next(iter(list_images(real_data / "coco")))))[None]
        [found] = network.predict(images)
        output = network.module(**processor(images, do_resize=False, return_tensors="pt"))
        assert network.class_names[1] == "person"
        assert network.default_layers()[1:] == ["model.encoder.layers.1", "model.encoder.layers.5"]
        with pytest.raises(ConceptLensError, match=r"no grid.*model\.encoder"):
            network.layer("decoder.layers.0")
    [expected] = processor.post_process_object_detection(output, threshold=0)
    order = expected["scores"].argsort(descending=True)
    expected["boxes"].clamp_(0, 1)
    for key, ours in vars(found).items():
        torch.testing.assert_close(torch.tensor(ours), expected[key][order], atol=1e-3, rtol=0)
