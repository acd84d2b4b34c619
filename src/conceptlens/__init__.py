"""Shows what a vision network has learned.

import conceptlens as cl

study = cl.fit(model, "instances.json", out="study")
study.outliers("car")
study.report()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from conceptlens.errors import ConceptLensError

if TYPE_CHECKING:
    from conceptlens.api.attribution import attribute
    from conceptlens.api.check import check
    from conceptlens.api.compare import compare
    from conceptlens.api.describe import describe
    from conceptlens.api.discover import cavs, discover
    from conceptlens.api.discovered import Discovery, open_discovery
    from conceptlens.api.fit import demo, fit, run
    from conceptlens.api.layers import layers
    from conceptlens.api.study import Study, open_study
    from conceptlens.concepts.vectors import ConceptVectors
    from conceptlens.data.scenes import draw_scenes

# Each name is imported on first use, because most of them need torch, and that takes seconds.
_MODULES = {
    "ConceptVectors": "concepts.vectors",
    "Discovery": "api.discovered",
    "Study": "api.study",
    "attribute": "api.attribution",
    "cavs": "api.discover",
    "check": "api.check",
    "compare": "api.compare",
    "demo": "api.fit",
    "describe": "api.describe",
    "discover": "api.discover",
    "draw_scenes": "data.scenes",
    "fit": "api.fit",
    "layers": "api.layers",
    "open_discovery": "api.discovered",
    "open_study": "api.study",
    "run": "api.fit",
}
__all__ = ["ConceptLensError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
