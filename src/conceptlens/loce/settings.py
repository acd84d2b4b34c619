"""All that decides a LoCE, apart from the model and its layers."""

from dataclasses import dataclass

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.loce.recipe import Recipe

COMBINATIONS = ("concat", "joint")
MAX_BACKGROUNDS = 32


@dataclass(frozen=True)
class Settings(Recipe):
    seed: int = 0
    per_instance: bool = False
    combine: str | None = None  # how the layers make one more, named `a+b`
    backgrounds: int = 0  # above 0, LoCEs are context-free
    toward: str | None = None  # the hash of the global vectors

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed < 0:
            raise ConceptLensError(f"The seed must be 0 or more, not {self.seed}.")
        if self.combine not in (None, *COMBINATIONS):
            raise unknown("way to combine layers", str(self.combine), COMBINATIONS)
        if not 0 <= self.backgrounds <= MAX_BACKGROUNDS:
            raise ConceptLensError(f"Backgrounds must be 0 to {MAX_BACKGROUNDS}, not {self.backgrounds}.")
        if self.needs_global and not self.toward:
            raise ConceptLensError("--start global and --pull need global vectors. Add --toward STUDY.")
        if self.toward and not self.needs_global:
            raise ConceptLensError("--toward has no effect alone. Add --start global, --pull or both.")
