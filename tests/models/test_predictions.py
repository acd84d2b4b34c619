"""Predictions, against plain formulas and against each library's own decoding."""

import json

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import ImageOps
from tiny_models import SIZE, Forward, noise, opened, small_cnn
from torch import nn
from torch.nn import functional as F
from torchvision import transforms

from conceptlens.errors import ConceptLensError
from conceptlens.models.network import open_network
from conceptlens.models.options import USUAL_NORMALISATIONS


def returning(function, body):
    return Forward(lambda m, x: function(m.body(x)), body=body)


@pytest.mark.parametrize(
    "ending",
    [
        lambda y: y,
        lambda y: y.softmax(1),
        lambda y: y.log_softmax(1),
        lambda y: y[..., None, None],
        lambda y: (y, 2 * y),
        lambda y: {"features": 2 * y, "logits": y},
    ],
)
def test_a_classifier_gives_its_probabilities(ending):
    body, images = small_cnn(), noise(3)
    with opened(returning(ending, body)) as network:
        assert (network.task, network.class_count, network.class_names) == ("classification", 5, None)
        found = [each.probabilities for each in network.predict(images)]
    np.testing.assert_allclose(found, body(images / 255).softmax(1).detach(), atol=1e-6)
    assert not found[0].flags.writeable


@pytest.mark.parametrize("ending", [lambda y: y, torch.sigmoid, torch.squeeze, lambda y: y.sigmoid()[:, 0]])
def test_a_single_logit_is_two_classes(ending):
    body, images = nn.Sequential(small_cnn(), nn.Linear(5, 1)), noise(3)
    nn.init.constant_(body[1].bias, 0.5)  # the logits themselves lie between 0 and 1
    model = returning(ending, body)
    model.class_names = ["crack"]
    with opened(model) as network:
        assert network.class_names == ["not crack", "crack"]
        found = [each.probabilities for each in network.predict(images)]
    yes = body(images / 255).sigmoid().detach()
    np.testing.assert_allclose(found, torch.cat([1 - yes, yes], 1), atol=1e-6)


@pytest.mark.parametrize(
    "ending", [lambda y: y, lambda y: {"aux": -y, "out": y}, lambda y: [y.softmax(1).log()]]
)
def test_a_segmenters_scores_are_enlarged_before_the_best_is_taken(ending):
    body, size = nn.Conv2d(3, 7, 4, 4), (96, 64)
    images = noise(2, size)
    with opened(returning(ending, body)) as network:
        assert (network.task, network.class_count) == ("segmentation", 7)
        grids, found = network.grids_and_predictions(images, ["body"])
    torch.testing.assert_close(grids["body"], body(images / 255))
    expected = F.interpolate(body(images / 255), size, mode="bilinear").argmax(1).numpy()
    assert (np.stack([each.labels for each in found]) == expected).mean() > 0.999
    assert found[0].labels.dtype == np.uint8


def _brightness():
    """A logit that is positive on white."""
    conv = nn.Conv2d(3, 1, 1)
    nn.init.ones_(conv.weight), nn.init.constant_(conv.bias, -1.2)
    return conv


def _letterbox(picture):
    return transforms.ToTensor()(ImageOps.pad(picture, (192, 192)))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (returning(lambda y: y, _brightness()), {}),
        (returning(torch.sigmoid, _brightness()), {}),
        (returning(lambda y: y.squeeze(1), _brightness()), {}),
        (returning(lambda y: y.squeeze(1), _brightness()), {"preprocess": _letterbox}),
        (returning(lambda y: y, _brightness()), {"preprocess": _letterbox}),
        (returning(lambda y: F.pad(y, (0, 32, 0, 64)), _brightness()), {}),
        (nn.Sequential(_brightness(), nn.AvgPool2d(5, 1)), {}),
    ],
)
def test_a_binary_mask_lies_on_its_object(model, options):
    images = torch.full((2, 3, *SIZE), 60, dtype=torch.uint8)
    images[1, :, 8:40, 50:90] = 255
    with opened(model, **options) as network:
        empty, found = (each.labels for each in network.predict(images))
    assert not empty.any()
    assert found[10:38, 52:88].all()
    assert found.sum() == found[6:42, 48:92].sum()


def _finding_white(model, images):
    found = []
    for image in model.body(images):
        box = torchvision.ops.masks_to_boxes(image > 0) + torch.tensor([0, 0, 1, 1])
        boxes = torch.cat([torch.tensor([[-9.0, -9, 999, 999]]), box])
        found.append({"boxes": boxes, "scores": torch.tensor([0.1, 0.9]), "labels": torch.tensor([0, 3])})
    return found


@pytest.mark.parametrize("options", [{}, {"preprocess": _letterbox}])
def test_boxes_are_shares_of_the_image_best_first(options):
    images = torch.zeros((2, 3, 96, 64), dtype=torch.uint8)
    images[:, :, 24:48, 16:48] = 255
    with opened(Forward(_finding_white, body=_brightness()), **options) as network:
        assert (network.task, network.class_count) == ("detection", None)
        _, found = network.predict(images)
    np.testing.assert_allclose(found.boxes, [[0.25, 0.25, 0.75, 0.5], [0, 0, 1, 1]], atol=0.01)
    assert found.labels.tolist() == [3, 0]


def test_grids_and_predictions_come_from_one_pass():
    model, calls = small_cnn(), []
    with opened(model) as network:
        network.grids_and_predictions(noise(4), ["0", "3"])
        model.register_forward_pre_hook(lambda _, inputs: calls.append(len(inputs[0])))
        grids, found = network.grids_and_predictions(noise(4), ["0", "3"])
        assert calls == [4]
        torch.testing.assert_close(grids, network.grids(noise(4), ["0", "3"]))
    assert len(found) == 4


@pytest.mark.parametrize(
    "build",
    [
        lambda: returning(lambda y: y.flatten(2), nn.Conv2d(3, 8, 16, 16)),
        lambda: timm.create_model("test_resnet", num_classes=0),
        lambda: timm.create_model("test_resnet", features_only=True),
        lambda: transformers.ResNetModel(transformers.ResNetConfig(hidden_sizes=[8], depths=[1])),
    ],
)
def test_features_are_no_predictions(build):
    with open_network(build(), own_size=True) as network:
        assert (network.task, network.class_names, network.size) == (None, None, (480, 640))
        with pytest.raises(ConceptLensError, match="--predictions"):
            network.predict(noise(1))


def test_outputs_that_are_not_numbers_are_refused():
    model = returning(lambda y: y * torch.nan, small_cnn())
    with opened(model) as network, pytest.raises(ConceptLensError, match="NaN"):
        network.predict(noise(1))


def test_a_variant_tries_other_options_on_the_same_module():
    model, images = small_cnn(), noise(1)
    with open_network(model, size=SIZE, device="cpu") as network:
        assert network.normalisation_guessed
        before = network.logits(images)
        with network.variant(**USUAL_NORMALISATIONS["pixels from 0 to 1"]) as other:
            assert not other.normalisation_guessed
            found, options, fingerprint = other.logits(images), other.options, other.fingerprint
        assert torch.equal(network.logits(images), before)
    torch.testing.assert_close(found, model(images / 255))
    with open_network(model, **options) as again:
        assert again.fingerprint == fingerprint


def test_a_plain_modules_own_size_is_a_guess():
    with open_network(small_cnn(), own_size=True) as network:
        assert (network.size, network.size_guessed) == ((224, 224), True)
    with open_network(nn.Conv2d(3, 4, 8, 8), own_size=True) as network:
        assert (network.size, network.size_guessed) == ((480, 640), True)
    with open_network(small_cnn(), own_size=True, size=32) as network:
        assert (network.size, network.size_guessed) == ((32, 32), False)


def test_a_torchvision_detector_at_its_own_size_gives_its_own_boxes():
    model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, min_size=100, max_size=300, rpn_post_nms_top_n_test=5, box_score_thresh=0
    ).eval()
    images = noise(2, (300, 75))
    expected = model(list(images / 255))
    with open_network(model, size=(64, 64), precision="bf16") as network:
        assert network.predict(noise(1, (64, 64)))[0].boxes.dtype == np.float32
    with open_network(model, own_size=True, device="cpu") as network:
        options, fingerprint = json.loads(json.dumps(network.options)), network.fingerprint
    with open_network(model, device="cpu", **options) as network:
        assert (network.fingerprint, network.class_names[1]) == (fingerprint, "person")
        assert [network.input_size(each) for each in [(400, 100), (50, 60)]] == [(300, 75), (100, 120)]
        assert [network.layer(f"backbone:{level}", (100, 300)).width for level in ("0", "pool")] == [10, 5]
        found = network.predict(images)
    for own, ours in zip(expected, found, strict=True):
        np.testing.assert_allclose(ours.scores, own["scores"].detach(), atol=1e-5)
        np.testing.assert_allclose(ours.boxes[0] * [75, 300, 75, 300], own["boxes"][0].detach(), atol=0.1)
    assert (model.transform.min_size, model.transform.max_size) == ((100,), 300)


@pytest.mark.parametrize(
    ("name", "task", "second"),
    [
        ("squeezenet1_1", "classification", "goldfish"),
        ("lraspp_mobilenet_v3_large", "segmentation", "aeroplane"),
        ("ssdlite320_mobilenet_v3_large", "detection", "person"),
    ],
)
def test_torchvisions_classes_are_named(name, task, second):
    with open_network(f"torchvision:{name}", untrained=True, size=64) as network:
        assert (network.task, network.class_names[1]) == (task, second)


def _saved(folder, model, processor):
    model.save_pretrained(folder), processor.save_pretrained(folder)
    return f"hf:{folder}"


def _resnet():
    stages = ["stage1", "stage2", "stage3", "stage4"]
    return transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 8, 8], depths=[1] * 4, layer_type="basic", out_features=stages
    )


def _own_output(model, processor, images):
    with torch.no_grad():
        return model.eval()(**processor(images, do_resize=False, return_tensors="pt"))


def test_segformer_predicts_as_its_processor_says(tmp_path):
    config = transformers.SegformerConfig(
        depths=[1] * 4,
        hidden_sizes=[8] * 4,
        num_attention_heads=[1] * 4,
        decoder_hidden_size=16,
        id2label={0: "road", 1: "sky", 2: "car"},
    )
    model, images = transformers.SegformerForSemanticSegmentation(config), noise(1)
    processor = transformers.SegformerImageProcessor(size={"height": 64, "width": 96})
    with open_network(_saved(tmp_path, model, processor), own_size=True, device="cpu") as network:
        assert (network.input_size((500, 100)), network.class_names) == (SIZE, ["road", "sky", "car"])
        [found] = network.predict(images)
    [expected] = processor.post_process_semantic_segmentation(_own_output(model, processor, images), [SIZE])
    assert len(expected.unique()) > 1
    assert (found.labels == expected.numpy()).mean() > 0.999


def test_maskformer_predicts_as_its_processor_says(tmp_path):
    decoder = transformers.DetrConfig(
        backbone_config=_resnet(),
        d_model=32,
        decoder_layers=1,
        decoder_ffn_dim=8,
        num_queries=6,
        init_std=1.0,
    )
    config = transformers.MaskFormerConfig(
        backbone_config=_resnet(),
        decoder_config=decoder,
        fpn_feature_size=32,
        mask_feature_size=32,
        num_labels=4,
    )
    model, images = transformers.MaskFormerForInstanceSegmentation(config), noise(1)
    # Untrained queries are all alike, so each gets a class and a mask at random.
    classes, masks = 3 * torch.randn(1, 6, 5), torch.randn(1, 6, 32)
    model.class_predictor.register_forward_hook(lambda *_: classes)
    model.mask_embedder.register_forward_hook(lambda *_: masks)
    processor = transformers.MaskFormerImageProcessor(size={"shortest_edge": 64, "longest_edge": 128})
    processor.save_pretrained(tmp_path)
    model.name_or_path = str(tmp_path)
    with open_network(model, own_size=True, device="cpu") as network:
        assert (network.task, network.class_count, network.class_names) == ("segmentation", 4, None)
        assert network.input_size((200, 290)) == SIZE
        assert ".decoder." in network.default_layers()[-1]
        [found] = network.predict(images)
    output = _own_output(model, processor, images)
    [expected] = processor.post_process_semantic_segmentation(output, [SIZE])
    assert len(expected.unique()) > 1
    # Its processor enlarges the class scores, and its successors enlarge the masks.
    assert (found.labels == expected.numpy()).mean() > 0.9

    processor.save_pretrained(tmp_path / "instance")
    model.name_or_path = str(tmp_path / "instance")
    with open_network(model, size=SIZE, device="cpu") as network:
        [found] = network.predict(images)
    filled = output.masks_queries_logits[0] > 0
    rights = {(int(mask.any(0).nonzero().max()) + 1) / filled.shape[2] for mask in filled if mask.any()}
    assert sorted(set(found.boxes[:, 2].tolist())) == pytest.approx(sorted(rights))


def test_a_detector_without_its_processor_is_decoded_alike(tmp_path):
    config = transformers.ConditionalDetrConfig(
        backbone_config=_resnet(),
        d_model=32,
        encoder_layers=1,
        decoder_layers=1,
        encoder_ffn_dim=8,
        decoder_ffn_dim=8,
        num_queries=4,
        num_labels=3,
        init_std=0.3,
    )
    model, found = transformers.ConditionalDetrForObjectDetection(config), []
    for each in (model, _saved(tmp_path, model, transformers.ConditionalDetrImageProcessor())):
        with opened(each) as network:
            found += network.predict(noise(1))
    assert len(found[0].scores) == 12
    for key in ("boxes", "scores", "labels"):
        np.testing.assert_allclose(getattr(found[0], key), getattr(found[1], key), atol=1e-5)
