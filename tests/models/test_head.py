import pytest
import timm
import torch
import torchvision
from tiny_models import Forward, noise, opened, small_cnn
from torch import nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from conceptlens.errors import ConceptLensError
from conceptlens.models.head import head


def functional():
    def forward(m, x):
        x = F.relu(m.conv(x), inplace=True)
        x = F.max_pool2d(x, 4)
        return m.fc(x.view(x.shape[:1] + (-1,))).squeeze()  # noqa: RUF005

    return Forward(forward, conv=nn.Conv2d(3, 4, 9, 4), fc=nn.Linear(4 * 3 * 5, 3))


def vit(**options):
    return timm.create_model("vit_tiny_patch16_224", depth=2, embed_dim=24, img_size=(64, 96), **options)


@pytest.mark.parametrize(
    ("build", "layer"),
    [
        (small_cnn, "3"),
        (functional, "conv"),
        (lambda: torchvision.models.resnet18(), "layer1.0"),
        (lambda: torchvision.models.resnet18(), "layer3.0.relu@2"),
        (lambda: timm.create_model("test_efficientnet"), "blocks.2"),
        (lambda: timm.create_model("swin_tiny_patch4_window7_224", embed_dim=24), "layers.2.blocks.4"),
        (lambda: vit(class_token=False, global_pool="avg"), "blocks.0"),
        (vit, "patch_embed"),
    ],
)
def test_the_head_continues_the_pass_for_any_batch(build, layer):
    with opened(build()) as network:
        rest, images = head(network, layer), noise(5)
        grids, logits = network.grids(images, [layer])[layer], network.logits(images)
        before = grids.clone()
        for count in (1, 5):
            torch.testing.assert_close(rest(grids[:count]), logits[:count], atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(rest(grids.contiguous()), logits, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(rest(grids[:1].expand(4, -1, -1, -1))[3], logits[0], atol=1e-4, rtol=1e-4)
        assert torch.equal(grids, before)


def test_gradients_pass_an_in_place_relu_and_leave_the_weights_alone():
    model = small_cnn()
    with opened(model) as network:
        grids = network.grids(noise(2), ["1"])["1"].requires_grad_()
        head(network, "1")(grids)[:, 0].sum().backward()
    assert all(each.grad is None for each in model.parameters())
    [expected] = torch.autograd.grad(model[2:](grids.clone())[:, 0].sum(), grids)
    torch.testing.assert_close(grids.grad, expected)


def test_the_front_does_not_run_again():
    with opened(small_cnn()) as network:
        rest, grids = head(network, "3"), network.grids(noise(7), ["3"])["3"]
        with FlopCounterMode(display=False) as counter:
            rest(grids)
    assert counter.get_total_flops() == 2 * 7 * 16 * 5  # the last linear layer


@pytest.mark.parametrize("layer", ["layer2.1.conv1", "layer2.0.downsample", "layer2.1.bn2"])
def test_a_bypassed_layer_is_refused(layer):
    """Also where the branch adds nothing yet: the weights of these are zero."""
    model = torchvision.models.resnet18(zero_init_residual=True)
    with opened(model) as network, pytest.raises(ConceptLensError, match=rf"bypasses.*such as {layer[:8]}"):
        head(network, layer)


def test_a_class_token_is_held_constant():
    with opened(vit()) as network:
        grids = network.grids(noise(2), ["blocks.0"])["blocks.0"].requires_grad_()
        head(network, "blocks.0")(grids).sum().backward()
        assert grids.grad.abs().amax(1).min() > 0
        with pytest.raises(ConceptLensError, match="only its class token"):
            head(network, "blocks.1")
