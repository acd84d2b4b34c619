import json
import threading
from functools import partial

import pytest
import timm
import torch
from PIL import Image
from timm.layers import BatchNormAct2d
from tiny_models import SIZE, Forward, noise, opened, small_cnn
from torch import nn
from torchvision.ops import FrozenBatchNorm2d

from conceptlens.errors import ConceptLensError
from conceptlens.models.batches import prefetch
from conceptlens.models.folding import find_folds
from conceptlens.models.head import head
from conceptlens.models.network import open_network


def test_grids_keep_what_an_in_place_relu_overwrites():
    model, images = small_cnn(), noise(3)
    with opened(model) as network:
        grids, logits = network.grids(images, ["3", "1"]), network.logits(images)
    assert grids["3"].min() < 0
    torch.testing.assert_close(grids["1"], model[:2](images / 255))
    torch.testing.assert_close(grids["3"], model[:4](images / 255))
    torch.testing.assert_close(logits, model(images / 255))


def _trained(norm):
    for tensor in norm.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 2)
    return norm


class Doubling(nn.BatchNorm2d):
    def forward(self, x):
        return 2 * super().forward(x)


NORMS = [nn.BatchNorm2d, partial(nn.BatchNorm2d, eps=0.1, affine=False), FrozenBatchNorm2d, BatchNormAct2d]


@pytest.mark.parametrize("norm", [*NORMS, Doubling])
@pytest.mark.parametrize("skip", [False, True])
def test_normalisation_is_folded_only_where_that_changes_nothing(norm, skip):
    def forward(m, x):
        x = m.conv(x)
        return m.norm(x) + x if skip else m.norm(x)

    model, images = Forward(forward, conv=nn.Conv2d(3, 8, 3, 1, 1), norm=_trained(norm(8))).eval(), noise(1)
    with opened(model) as network:
        torch.testing.assert_close(network.grids(images, ["output"])["output"], model(images / 255))
        torch.testing.assert_close(
            network.grids(images, ["output", "conv"])["conv"], model.conv(images / 255)
        )
        assert len(find_folds(network.catalogue.outputs)) == (norm in NORMS and not skip)


def test_one_pass_serves_all_layers_and_ends_at_the_deepest():
    model, calls = small_cnn(), []
    with opened(model) as network:
        for index, module in enumerate(model):
            module.register_forward_pre_hook(lambda _, inputs, index=index: calls.append(index))
        network.grids(noise(1), ["3", "0"])
    assert calls == [0, 1, 2, 3]


def _state(model):
    tensors = model.state_dict(keep_vars=True)
    return (
        [
            (name, id(each), each.dtype, each.stride(), each.requires_grad, each.sum().item())
            for name, each in tensors.items()
        ],
        [(each.training, len(each._forward_hooks), sorted(vars(each))) for each in model.modules()],
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_model_is_left_as_it_was_found(dtype, tmp_path):
    model, images = small_cnn().to(dtype).train(), noise(2)
    model[3].eval()
    before = _state(model)
    with opened(model) as network:
        grid = network.grids(images, ["3"])["3"]
    torch.save(small_cnn(seed=1).state_dict(), tmp_path / "other.pt")
    with pytest.raises(KeyboardInterrupt), opened(model, weights=tmp_path / "other.pt"):
        raise KeyboardInterrupt
    assert _state(model) == before
    torch.testing.assert_close(grid, model.float().eval()[:4](images / 255))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_on_another_device():
    model, images = small_cnn().cuda(), noise(2)
    with opened(model) as on_cpu:
        expected = on_cpu.fingerprint, on_cpu.grids(images, ["3"])["3"]
    assert model[0].weight.is_cuda
    with open_network(model, size=SIZE, mean=[0], std=[1]) as on_gpu:
        assert on_gpu.fingerprint == expected[0]
        torch.testing.assert_close(on_gpu.grids(images, ["3"])["3"].cpu(), expected[1], atol=1e-2, rtol=0)


def test_one_input_channel_gets_grey():
    model, images = small_cnn(channels=1), noise(1)
    grey = Image.fromarray(images[0].permute(1, 2, 0).numpy()).convert("L")
    with opened(model) as network:
        grid = network.grids(images, ["0"])["0"]
    pixels = torch.tensor(list(grey.tobytes())).view(1, 1, *SIZE) / 255
    torch.testing.assert_close(grid, model[0](pixels), atol=5e-3, rtol=0)


def test_wrappers_for_training_keep_the_layer_names():
    with opened(nn.DataParallel(small_cnn())) as network:
        assert network.layer("3").channels == 16


def _only_one(x):
    return x.view(1, 3, *SIZE)


@pytest.mark.parametrize("first", [lambda x: x, lambda x: x - x.mean(), lambda x: x / x.max(), _only_one])
@pytest.mark.parametrize("statistics", [True, False])
def test_grids_do_not_depend_on_the_batch(first, statistics):
    body = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8, track_running_stats=statistics))
    shapes = [(30, 200), (300, 100), (64, 96)]
    pictures = [
        Image.fromarray(noise(1, shape)[0].permute(1, 2, 0).numpy() // (i + 1))
        for i, shape in enumerate(shapes)
    ]
    with opened(Forward(lambda m, x: m.body(first(x)), body=body)) as network:
        images = torch.stack([network.resize(picture) for picture in pictures])
        alone = [network.grids(image[None], ["body"])["body"] for image in images]
        torch.testing.assert_close(network.grids(images, ["body"])["body"], torch.cat(alone))


def test_a_model_that_needs_its_own_size_and_contiguous_memory():
    model = Forward(
        lambda m, x: m.fc(m.conv(x).view(len(x), -1)), conv=nn.Conv2d(3, 4, 32, 32), fc=nn.Linear(4 * 49, 2)
    )
    with open_network(model) as network:
        assert network.size == (224, 224)
    with pytest.raises(ConceptLensError, match=r"does not run on an image of 64x96.*--size"), opened(model):
        pass


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB)")]
)
def test_a_batch_that_runs_out_of_memory_is_retried_smaller(error):
    def limited(m, x):
        if len(x) > m.room:
            raise error
        return m.body(x)

    model, images = Forward(limited, body=small_cnn(), room=3), noise(13)
    with opened(model) as network:
        torch.testing.assert_close(network.grids(images, ["body.3"])["body.3"], model.body[:4](images / 255))
        assert network.batch_size == 3
        model.room = 0
        with pytest.raises(ConceptLensError, match="smaller --size"):
            network.grids(images, ["body.3"])
    model.room = 0
    with pytest.raises(ConceptLensError, match="smaller --size"), opened(model):
        pass


def test_bf16_gives_nearly_the_same_float32_grids():
    grids = []
    for precision in ("fp32", "bf16"):
        with opened(small_cnn(), precision=precision) as network:
            grids.append(network.grids(noise(2), ["3"])["3"])
    assert grids[1].dtype == torch.float32
    assert 0 < (grids[0] - grids[1]).norm() / grids[0].norm() < 0.02


def _fingerprint(model, **options):
    with opened(model, **options) as network:
        return network.fingerprint


def test_the_fingerprint_follows_everything_that_changes_grids():
    def before(function):
        return Forward(lambda m, x: m.body(function(x)), body=small_cnn())

    shifted = small_cnn()
    shifted[1].running_mean += 1e-6
    prints = [
        _fingerprint(small_cnn()),
        _fingerprint(small_cnn(seed=1)),
        _fingerprint(shifted),
        _fingerprint(small_cnn(activation=nn.SiLU)),
        _fingerprint(small_cnn(stride=1)),
        _fingerprint(small_cnn(), size=(96, 64)),
        _fingerprint(small_cnn(), mean=[0.01]),
        _fingerprint(small_cnn(), bgr=True),
        _fingerprint(small_cnn(), precision="bf16"),
        _fingerprint(small_cnn(), preprocess=lambda x: x**2),
        _fingerprint(small_cnn(), preprocess=lambda x: x**3),
        _fingerprint(before(lambda x: x * 2)),
        _fingerprint(before(lambda x: x * 3)),
        _fingerprint(before(lambda x: x[:, [2, 1, 0]])),
        _fingerprint(before(lambda x: x - torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1))),
        _fingerprint(before(lambda x: x - torch.tensor([0.3, 0.2, 0.1]).view(3, 1, 1))),
    ]
    assert len(set(prints)) == len(prints)
    assert _fingerprint(small_cnn().double().train()) == prints[0]


def test_options_open_the_same_network_again():
    with opened(small_cnn(), size=32, mean=torch.tensor([0.5, 0.4, 0.3]), bgr=True) as network:
        options, fingerprint = json.loads(json.dumps(network.options)), network.fingerprint
    with open_network(small_cnn(), **options) as again:
        assert again.fingerprint == fingerprint


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": (0, 10)}, "height and a width"),
        ({"size": (100_000, 100_000)}, "to 4096"),
        ({"precision": "fp8"}, "fp32, bf16"),
        ({"device": "abacus"}, "--device cpu"),
        ({"device": "cuda:99"}, "--device cpu"),
        ({"sise": 32}, "Unknown option.*size"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ConceptLensError, match=message), open_network(small_cnn(), **options):
        pass


def test_what_is_no_classifier_says_so():
    with opened(small_cnn()[:4]) as network, pytest.raises(ConceptLensError, match="needs a classifier"):
        network.logits(noise(1))


def test_a_layer_may_be_given_as_a_module():
    model = small_cnn()
    with opened(model) as network:
        assert [network.layer_name(each) for each in (model[3], "3")] == ["3", "3"]
        with pytest.raises(ConceptLensError, match="no grid"):
            network.layer_name(model[7])
        with pytest.raises(ConceptLensError, match="no part of the model"):
            network.layer_name(nn.ReLU())


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "swin_tiny_patch4_window7_224"])
def test_operators_that_arrive_whole_are_traced(name):
    """In inference mode, `linear` and its like reach the tracer as they do on an Apple GPU."""
    model = timm.create_model(name, **({"embed_dim": 24, "depths": (1, 2, 1, 1)} if "swin" in name else {}))
    size = model.pretrained_cfg["input_size"][1:]
    with opened(model, size) as network:
        expected = network.layers(), network.default_layers(), network.fingerprint
    model.forward = torch.inference_mode()(model.forward)
    with opened(model, size) as network:
        assert (network.layers(), network.default_layers(), network.fingerprint) == expected


def test_a_network_that_is_made_and_opened_in_inference_mode_has_layers_and_gradients():
    expected = small_cnn()[:4](noise(1, (96, 64)) / 255)
    with torch.inference_mode(), opened(small_cnn()) as network:
        torch.testing.assert_close(network.grids(noise(1, (96, 64)), ["3"])["3"], expected)
        grids = network.grids(noise(1), ["1"])["1"].requires_grad_()
        head(network, "1")(grids).sum().backward()
        assert grids.grad.any()


def test_prefetch_keeps_the_order_and_stays_close():
    taken, threads = [], set()

    def items():
        for item in range(20):
            taken.append(item)
            yield item

    def load(item):
        threads.add(threading.current_thread())
        return -item

    batches = prefetch(items(), load, 3)
    assert next(batches) == [0, -1, -2]
    assert len(taken) == 9
    assert [each for batch in batches for each in batch] == list(range(-3, -20, -1))
    assert threading.current_thread() not in threads
    with pytest.raises(ZeroDivisionError):
        list(prefetch([1, 0], lambda item: 1 / item, 1))
