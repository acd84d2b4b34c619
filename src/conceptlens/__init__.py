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
    from conceptlens.api.check import check
    from conceptlens.api.compare import compare
    from conceptlens.api.describe import describe
    from conceptlens.api.discover import cavs, discover
    from conceptlens.api.discovered import Discovery, open_discovery
    from conceptlens.api.fit import demo, fit, run
    from conceptlens.api.layers import layers
    from conceptlens.api.study import Study, open_study

# Each name is imported on first use, because most of them need torch, and that takes seconds.
_MODULES = {
    "Discovery": "discovered",
    "Study": "study",
    "cavs": "discover",
    "check": "check",
    "compare": "compare",
    "demo": "fit",
    "describe": "describe",
    "discover": "discover",
    "fit": "fit",
    "layers": "layers",
    "open_discovery": "discovered",
    "open_study": "study",
    "run": "fit",
}
__all__ = [
    "ConceptLensError",
    "Discovery",
    "Study",
    "cavs",
    "check",
    "compare",
    "demo",
    "describe",
    "discover",
    "fit",
    "layers",
    "open_discovery",
    "open_study",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
