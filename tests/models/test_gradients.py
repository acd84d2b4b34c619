"""Gradients at a layer, against autograd on the plain module and against finite differences."""

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from tiny_models import SIZE, Forward, noise, opened, small_cnn
from torch import nn
from torch.nn import functional as F

from conceptlens.errors import ConceptLensError
from conceptlens.models.targets import Target


def assert_slope(network, images, layer, targets, step=1e-2):
    """Moving the grids along the gradient raises the output by what the gradient says."""
    found = network.gradients(images, layer, [[target] for target in targets])
    gradient = found.gradients[:, 0]
    change = step * gradient / gradient.square().sum((1, 2, 3), keepdim=True)
    up, down = (network.outputs(images, [[t] for t in targets], layer, sign * change) for sign in (1, -1))
    np.testing.assert_allclose(up - down, 2 * step, rtol=0.1)
    torch.testing.assert_close(found.grids, network.grids(images, [layer])[layer])


@pytest.mark.parametrize("ending", [lambda y: y, lambda y: y.softmax(1), lambda y: {"logits": y}])
def test_a_classifiers_gradients_are_autograds(ending):
    body, images = small_cnn(), noise(3)
    grids = body[:2](images / 255).detach().requires_grad_()
    logits = body[2:](grids.clone())
    wanted = [logits[:, 1] - logits[:, 4], logits[:, 0] - logits[:, 1:].logsumexp(1)]
    with opened(Forward(lambda m, x: ending(m.body(x)), body=body)) as network:
        network.batch_size = 2
        found = network.gradients(images, "body.1", [[Target(1, against=4), Target(0, against="rest")]] * 3)
    torch.testing.assert_close(found.outputs, torch.stack(wanted, 1).detach())
    for column, values in enumerate(wanted):
        (expected,) = torch.autograd.grad(values.sum(), grids, retain_graph=True)
        torch.testing.assert_close(found.gradients[:, column], expected)
    assert len(found.predictions) == 3


def test_a_segmenters_pixels_through_a_skip_connection_at_another_size():
    def forward(m, x):
        near = m.near(x)
        return m.out(near + F.interpolate(m.far(near).tanh(), scale_factor=2))

    torch.manual_seed(0)
    model = Forward(forward, near=nn.Conv2d(3, 4, 1), far=nn.Conv2d(4, 4, 2, 2), out=nn.Conv2d(4, 3, 1))
    images, mask = noise(2, (96, 64)), np.zeros((96, 64), bool)
    mask[:48, :16] = True
    targets = [Target(2, mask=mask), Target(2, box=(0, 0, 0.25, 0.5))]
    with opened(model) as network:
        assert_slope(network, images, "far", targets, step=1e-3)
        found = network.gradients(images, "far", [targets] * 2)
    expected = model(images / 255)[:, 2, :48, :16].mean((1, 2)).detach()
    torch.testing.assert_close(found.outputs, expected[:, None].expand(2, 2))
    assert not found.gradients[..., 24:, :].any()


def test_tokens_beside_a_class_token():
    torch.manual_seed(0)
    model = timm.models.VisionTransformer(SIZE, 16, num_classes=3, embed_dim=16, depth=2, num_heads=2)
    with opened(model) as network:
        assert_slope(network, noise(2), "blocks.0", [Target(0), Target(2)], step=1e-4)


def _retina():
    body = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.Tanh(), nn.Conv2d(8, 8, 2, 2))
    detection = torchvision.models.detection
    backbone = detection.backbone_utils.BackboneWithFPN(body, {"1": "0", "2": "1"}, [8, 8], 8)
    anchors = detection.anchor_utils.AnchorGenerator(((16,), (32,), (64,)), ((1.0,),) * 3)
    model = detection.RetinaNet(backbone, 3, 64, 96, anchor_generator=anchors, score_thresh=0)
    for each in model.head.classification_head.modules():
        if isinstance(each, nn.Conv2d):
            nn.init.kaiming_normal_(each.weight)
    return model, "backbone.body.1"


def _yolos():
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.YolosConfig(image_size=SIZE, num_detection_tokens=4, initializer_range=0.3, **sizes)
    return transformers.YolosForObjectDetection(config), None


@pytest.mark.parametrize("build", [_retina, _yolos])
def test_a_detections_score(build):
    torch.manual_seed(0)
    (model, layer), images = build(), noise(1)
    with opened(model) as network:
        layer = layer or network.layers()[0].name
        best = network.predict(images)[0]
        target = Target(int(best.labels[0]), tuple(best.boxes[0]))
        assert_slope(network, images, layer, [target], step=1e-3)
        found = network.gradients(images, layer, [[target, Target(target.label, (0, 0, 0.001, 0.001))]])
    assert float(found.outputs[0, 0].sigmoid()) == pytest.approx(best.scores[0], abs=1e-4)
    assert found.outputs[0, 1].isnan()
    assert not found.gradients[0, 1].any()


def test_gradients_pass_detach_and_a_dead_end_is_refused():
    def forward(m, x):
        m.unused(x)
        return m.back(m.front(x).detach())

    body = small_cnn()
    with opened(Forward(forward, unused=nn.Conv2d(3, 2, 2, 2), front=body[:1], back=body[1:])) as network:
        assert_slope(network, noise(1), "front", [Target(3)], step=1e-5)
        with pytest.raises(ConceptLensError, match="No gradient leads"):
            network.gradients(noise(1), "unused", [[Target(0)]])
        with pytest.raises(ConceptLensError, match="0 to 4"):
            network.outputs(noise(1), [[Target(5)]])
