"""A model that is loaded with --weights gives the outputs of the one that was saved."""

from unittest import mock

import pytest
import timm
import torch
from tiny_models import noise
from torch import nn
from torch.utils._pytree import tree_leaves
from torchvision import models
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor

from conceptlens.errors import ConceptLensError
from conceptlens.models import loading
from conceptlens.models.loading import torchvision as torchvision_loading
from conceptlens.models.network import open_network


@pytest.fixture(autouse=True)
def _quick_initialisation(monkeypatch):
    """Layers keep their default weights. Drawing others, as the libraries do, takes most of the time."""
    for name in ("kaiming_normal_", "trunc_normal_"):
        monkeypatch.setattr(nn.init, name, lambda tensor, *_, **__: tensor.data.uniform_(-0.05, 0.05))


def published(name, **options):
    """As torchvision builds it for published weights, but with random ones."""
    with (
        mock.patch.object(models.WeightsEnum, "get_state_dict"),
        mock.patch.object(nn.Module, "load_state_dict"),
    ):
        return models.get_model(
            name, **({} if "num_classes" in options else {"weights": "DEFAULT"}), **options
        )


def with_layer(model, name, layer):
    parent, _, child = name.rpartition(".")
    setattr(model.get_submodule(parent), child, layer)
    return model


def trained(model):
    """With statistics so small that the epsilon of batch normalisation matters, and no layer all zeros."""
    for key, value in model.eval().state_dict().items():
        if key.endswith("running_var"):
            value.uniform_(1e-4, 1e-3)
            model.get_submodule(key.removesuffix(".running_var")).weight.data = value.sqrt()
        elif key.endswith("running_mean") or (key.endswith("weight") and not value.any()):
            value.uniform_(-0.05, 0.05)
    return model


def reloaded(source, model, folder, size=None):
    torch.save({"model": model.state_dict()}, folder / "tuned.pt")
    return loading.load(source, folder / "tuned.pt", False, size).eval()


@torch.no_grad()
def outputs(model, size=(64, 64), channels=3):
    images = torch.rand(1, channels, *size, generator=torch.Generator().manual_seed(0))
    if not hasattr(model, "transform"):
        return tree_leaves(model(images))
    model.transform.min_size, model.transform.max_size = (min(size),), max(size)
    if hasattr(model, "rpn"):
        model.rpn._post_nms_top_n["testing"], model.roi_heads.detections_per_img = 8, 2
    return tree_leaves([model.backbone(images), model(list(images))])


def assert_same(source, model, folder, size=(64, 64), channels=3):
    loaded = reloaded(source, trained(model), folder)
    wanted = outputs(model, size, channels)
    assert all(each.isfinite().all() for each in wanted) and wanted[0].std() > 0
    torch.testing.assert_close(outputs(loaded, size, channels), wanted, rtol=1e-4, atol=1e-5)
    return loaded


@pytest.mark.parametrize(
    "name",
    [
        "efficientnet_b0",
        "mnasnet0_5",
        "mobilenet_v2",
        "regnet_y_400mf",
        "shufflenet_v2_x0_5",
        "squeezenet1_1",
        "lraspp_mobilenet_v3_large",
    ],
)
def test_torchvision_models_with_other_classes(name, tmp_path):
    assert not hasattr(
        assert_same(f"torchvision:{name}", published(name, num_classes=3), tmp_path), "categories"
    )


def test_deeplab_whose_auxiliary_head_kept_its_classes(tmp_path):
    model = with_layer(published("deeplabv3_mobilenet_v3_large"), "classifier.4", nn.Conv2d(256, 3, 1))
    assert_same("torchvision:deeplabv3_mobilenet_v3_large", model, tmp_path)


@pytest.mark.parametrize("backbone", [None, "DEFAULT"])
def test_ssdlite_on_either_backbone(backbone, tmp_path):
    model = published("ssdlite320_mobilenet_v3_large", num_classes=4, weights_backbone=backbone)
    assert_same("torchvision:ssdlite320_mobilenet_v3_large", model, tmp_path)


def test_an_rcnn_that_was_fine_tuned_from_coco_has_no_epsilon(tmp_path, capsys):
    model = with_layer(
        published("maskrcnn_resnet50_fpn"), "roi_heads.box_predictor", FastRCNNPredictor(1024, 3)
    )
    assert_same("torchvision:maskrcnn_resnet50_fpn", model, tmp_path)
    assert "maskrcnn_resnet50_fpn.NONE" in capsys.readouterr().err


def test_only_frozen_batch_normalisation_tells_of_published_weights():
    frozen = {"bn.running_var": torch.ones(2)}
    guesses = [
        torchvision_loading._guess_start("retinanet_resnet50_fpn", state)
        for state in (
            frozen,
            frozen | {"bn.num_batches_tracked": torch.tensor(9)},
            {"bn.running_var": torch.zeros(2)},
        )
    ]
    assert guesses == [True, False, False]


def test_inception_is_told_by_its_first_filters(tmp_path):
    model = models.inception_v3(num_classes=3, aux_logits=False, init_weights=False)
    assert not assert_same("torchvision:inception_v3", model, tmp_path, (80, 80)).transform_input
    first = model.Conv2d_1a_3x3.conv.weight.data.view(-1)
    first[list(torchvision_loading._INCEPTION_POSITIVE)] = 0.2
    first[list(torchvision_loading._INCEPTION_NEGATIVE)] = -0.2
    assert torchvision_loading._guess_start("inception_v3", model.state_dict())


def test_googlenet_is_told_by_its_auxiliary_heads_or_by_its_name(tmp_path):
    model = with_layer(published("googlenet"), "fc", nn.Linear(1024, 3))
    assert assert_same("torchvision:googlenet", model, tmp_path).transform_input
    assert not reloaded("torchvision:googlenet.NONE", model, tmp_path).transform_input
    assert_same("torchvision:googlenet", models.googlenet(num_classes=3, init_weights=False), tmp_path)


def test_the_normalisation_is_that_of_the_published_weights(tmp_path, monkeypatch):
    """EfficientNetV2-L has its own. A small network stands in for its 119 million weights."""
    monkeypatch.setitem(models._api.BUILTIN_MODELS, "efficientnet_v2_l", models.squeezenet1_1)
    monkeypatch.setattr(models, "get_model_weights", lambda _: models.EfficientNet_V2_L_Weights)
    torch.save((model := models.squeezenet1_1(num_classes=3).eval()).state_dict(), tmp_path / "tuned.pt")
    options = {"weights": tmp_path / "tuned.pt", "size": 64, "device": "cpu"}
    with open_network("torchvision:efficientnet_v2_l", **options) as network:
        images = noise(1, (64, 64))
        torch.testing.assert_close(network.logits(images), model(images / 127.5 - 1))


def test_a_file_with_the_names_of_an_earlier_release():
    model = nn.ModuleDict({"features": models.densenet._DenseBlock(1, 4, 1, 4, 0)})
    former = {key.replace("norm1", "norm.1").replace("conv2", "conv.2"): 0 for key in model.state_dict()}
    assert torchvision_loading._with_todays_names(former, model).keys() == model.state_dict().keys()


@pytest.mark.parametrize(
    ("source", "name", "head"),
    [
        ("timm:test_resnet", "fc", lambda: nn.Sequential(nn.Dropout(), nn.Linear(96, 3))),
        ("timm:test_vit", "head", lambda: nn.Sequential(nn.Dropout(), nn.Linear(64, 3, bias=False))),
        ("torchvision:mobilenet_v3_small", "classifier", lambda: nn.Linear(576, 3)),
        ("torchvision:mobilenet_v3_small", "classifier", lambda: nn.Sequential(nn.Linear(576, 3))),
        ("torchvision:mobilenet_v3_small", "classifier.3", lambda: nn.Sequential(nn.Linear(1024, 3))),
    ],
)
def test_a_replaced_head_of_one_layer(source, name, head, tmp_path, capsys):
    build = timm.create_model if source.startswith("timm") else models.get_model
    assert_same(source, with_layer(build(source.partition(":")[2]), name, head()), tmp_path, (160, 160))
    assert "head of its own" in capsys.readouterr().err


@pytest.mark.parametrize("source", ["timm:test_resnet", "torchvision:shufflenet_v2_x0_5"])
def test_a_head_of_several_layers_is_left_out_and_said(source, tmp_path, capsys):
    model = (timm.create_model if source.startswith("timm") else models.get_model)(source.partition(":")[2])
    model.fc = nn.Sequential(nn.Linear(model.fc.in_features, 8), nn.ReLU(), nn.Linear(8, 3))
    loaded = reloaded(source, trained(model), tmp_path)
    assert "no predictions" in loaded.missing_head and "no predictions" in capsys.readouterr().err
    torch.testing.assert_close(outputs(loaded), outputs(with_layer(model, "fc", nn.Identity())))


@pytest.mark.parametrize("key", ["fc.bias", "fc.weight", "conv1.0.weight"])
def test_a_lost_weight_is_still_an_error(key, tmp_path):
    state = timm.create_model("test_resnet", num_classes=3).state_dict()
    del state[key]
    torch.save(state, tmp_path / "part.pt")
    with pytest.raises(ConceptLensError, match="1 missing"):
        loading.load("timm:test_resnet", tmp_path / "part.pt", False)


@pytest.mark.parametrize(
    ("name", "options", "size"),
    [
        ("convnext_atto", {"num_classes": 0}, (64, 64)),
        ("test_resnet", {"in_chans": 5}, (64, 64)),
        ("test_vit", {"img_size": 96, "num_classes": 3}, (96, 96)),
        ("test_vit", {"global_pool": "avg"}, (160, 160)),
    ],
)
def test_timm_models_that_were_built_with_options(name, options, size, tmp_path):
    assert_same(
        f"timm:{name}", timm.create_model(name, **options), tmp_path, size, options.get("in_chans", 3)
    )


def test_a_head_on_a_backbone_that_was_published_without_one(tmp_path, monkeypatch):
    monkeypatch.setattr(timm.models._registry._model_pretrained_cfgs["test_vit"], "num_classes", 0)
    assert timm.create_model("test_vit").num_classes == 0
    assert_same("timm:test_vit", timm.create_model("test_vit", num_classes=3), tmp_path, (160, 160))


def test_a_vit_that_was_not_trained_on_squares_needs_its_size(tmp_path):
    model = timm.create_model("test_vit", img_size=(96, 128)).eval()
    loaded = reloaded("timm:test_vit", model, tmp_path, (96, 128))
    torch.testing.assert_close(outputs(loaded, (96, 128)), outputs(model, (96, 128)))
    with pytest.raises(ConceptLensError, match=r"not trained at 160x160.*--size"):
        reloaded("timm:test_vit", model, tmp_path)
    for options in ({"embed_dim": 32}, {"patch_size": 32}, {"reg_tokens": 2}):
        with pytest.raises(ConceptLensError, match="Name the architecture"):
            reloaded("timm:test_vit", timm.create_model("test_vit", **options), tmp_path)


def test_torchvision_with_other_input_channels(tmp_path):
    model = with_layer(models.squeezenet1_1(), "features.0", nn.Conv2d(4, 64, 3, 2))
    assert_same("torchvision:squeezenet1_1", model, tmp_path, channels=4)


def hf_vit(**options):
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    return ViTForImageClassification(ViTConfig(**sizes | {"image_size": 32} | options))


def test_transformers_with_another_size_head_and_channels(tmp_path):
    hf_vit().save_pretrained(tmp_path)
    head = nn.Sequential(nn.Dropout(), nn.Linear(16, 5))
    model = with_layer(hf_vit(image_size=64, num_channels=1), "classifier", head)
    assert_same(f"hf:{tmp_path}", model, tmp_path, channels=1)
    with pytest.raises(ConceptLensError, match=r"another shape.*Name the architecture"):
        reloaded(f"hf:{tmp_path}", hf_vit(hidden_size=32), tmp_path)


def test_a_repository_with_only_bin_weights_is_not_sent_for_conversion(tmp_path, monkeypatch):
    from huggingface_hub import constants
    from transformers import ViTForImageClassification, modeling_utils

    repository, commit = tmp_path / "models--private--name", "0" * 40
    (model := hf_vit()).config.architectures = ["ViTForImageClassification"]
    model.config.save_pretrained(repository / "snapshots" / commit)
    torch.save(model.state_dict(), repository / "snapshots" / commit / "pytorch_model.bin")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)  # but transformers is not told
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(modeling_utils, "is_offline_mode", lambda: False)
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it went online"))
    monkeypatch.setattr(modeling_utils, "Thread", thread := mock.Mock())

    loaded = loading.load("hf:private/name", None, False)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())
    thread.assert_not_called()
    # Left to itself, transformers starts the conversion. So this test would notice.
    ViTForImageClassification.from_pretrained("private/name", local_files_only=True)
    assert thread.call_args.kwargs["target"] is modeling_utils.auto_conversion
