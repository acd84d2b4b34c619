"""Words for concept vectors and channels."""

from pathlib import Path
from typing import Any, Unpack

from numpy.typing import ArrayLike

from conceptlens.api.public import public
from conceptlens.concepts.describe import describe_in_model
from conceptlens.concepts.probe_set import Images
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.options.concepts import DescribeOptions
from conceptlens.report.descriptions import Descriptions


@public
def describe(
    model: Any,
    images: Images,
    *,
    layer: Any = None,
    vectors: ConceptVectors | ArrayLike | Path | str | None = None,
    **options: Unpack[DescribeOptions],
) -> Descriptions:
    """Names directions in a layer from the probe images that they respond to most.

    Args:
        model: An `nn.Module`, or a string such as `timm:resnet50.a1_in1k`.
        images: A folder of probe images, or a list of files or arrays.
        layer: A name or a module. `ConceptVectors` know their own.
        vectors: `ConceptVectors`, as `cavs` and `Study.gloces` give them. Or bare CAVs on the layer's raw
            activations, as the rows of an array or of a `.npy` file.
        options: The flags of `conceptlens describe`.
    """
    return Descriptions(describe_in_model(model, images, layer, vectors, options))
