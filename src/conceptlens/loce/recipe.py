"""How a LoCE is fitted. Importing this needs no torch."""

import math
from dataclasses import dataclass, fields

from conceptlens.errors import ConceptLensError, unknown

CHOICES = {
    "recipe": ("ridge", "paper", "released"),
    "start": ("zeros", "ones", "uniform", "normal", "global"),
    "loss": ("paper", "cross-entropy", "dice"),
}
MAX_RESOLUTION = 1024


@dataclass(frozen=True)
class Recipe:
    recipe: str = "ridge"
    start: str = "zeros"
    resolution: int = 100
    loss: str = "paper"
    pull: float = 0.0  # γ of the term γ‖v − v_global‖²

    def __post_init__(self) -> None:
        for name, known in CHOICES.items():
            if getattr(self, name) not in known:
                raise unknown(name, getattr(self, name), known)
        if not 2 <= self.resolution <= MAX_RESOLUTION:
            raise ConceptLensError(f"The resolution must be 2 to {MAX_RESOLUTION}, not {self.resolution}.")
        if not 0 <= self.pull < math.inf:
            raise ConceptLensError(f"The pull must be 0 or more, not {self.pull}.")
        changed = [each.name for each in fields(Recipe) if getattr(self, each.name) != each.default]
        if self.recipe == "ridge" and changed:
            raise ConceptLensError(
                f"`{changed[0]}` is for the recipes paper and released. Add --recipe paper."
            )

    @property
    def needs_global(self) -> bool:
        return self.start == "global" or self.pull > 0
