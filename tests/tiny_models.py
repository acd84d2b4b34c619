"""Small models with seeded weights, and a check that a grid lies on the image."""

import torch
from torch import nn

from conceptlens.models.network import open_network

SIZE = (64, 96)


def opened(model, size=SIZE, **options):
    """Without normalisation, so that a test can run the module on `images / 255` itself."""
    plain = {} if "preprocess" in options else {"mean": [0], "std": [1]}
    return open_network(model, size=size, device="cpu", **plain | options)


def noise(count, size=SIZE):
    return torch.randint(
        256, (count, 3, *size), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
    )


class Forward(nn.Module):
    """A module from its parts and a function of (module, input)."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def small_cnn(seed=0, channels=3, activation=nn.ReLU, stride=2):
    torch.manual_seed(seed)
    return nn.Sequential(
        nn.Conv2d(channels, 8, 3, stride, 1),
        nn.BatchNorm2d(8),
        activation(inplace=True),
        nn.Conv2d(8, 16, 3, 2, 1),
        nn.ReLU(inplace=True),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, 5),
    ).eval()


def lit_cells(network, layer, cells):
    """For each (row, column), the cell that changes most when that part of a grey image turns white."""
    shape, (height, width) = network.layer(layer), network.size
    images = torch.full((len(cells) + 1, 3, height, width), 100, dtype=torch.uint8)
    for image, (row, column) in zip(images[1:], cells, strict=True):
        top, bottom = (round(each * height / shape.height) for each in (row, row + 1))
        left, right = (round(each * width / shape.width) for each in (column, column + 1))
        image[:, top:bottom, left:right] = 255
    grids = network.grids(images, [layer])[layer]
    assert grids.shape[1:] == (shape.channels, shape.height, shape.width)
    change = (grids[1:] - grids[0]).norm(dim=1).flatten(1)
    return [divmod(index, shape.width) for index in change.argmax(1).tolist()]


def assert_aligned(network, layer, slack=0):
    """A strided convolution is centred on its cell's corner, so such networks get a `slack` of one cell."""
    shape = network.layer(layer)
    cells = [(shape.height // 4, shape.width - 1), (shape.height - 1, shape.width // 3)]
    for wanted, lit in zip(cells, lit_cells(network, layer, cells), strict=True):
        assert max(abs(wanted[0] - lit[0]), abs(wanted[1] - lit[1])) <= slack, (layer, wanted, lit)
