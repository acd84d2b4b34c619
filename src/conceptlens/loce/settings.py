"""All that decides a LoCE, apart from the model and its layers. Importing this needs no torch."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.loce.recipes import Recipe, recipe_named
from conceptlens.options.fit import BACKGROUNDS, RECIPES, LoceOptions

CHOICES = {
    "recipe": RECIPES,
    "start": ("zeros", "ones", "uniform", "normal", "global"),
    "loss": ("paper", "cross-entropy", "dice"),
}
COMBINATIONS = ("concat", "joint")
DESCENT_OPTIONS = ("start", "resolution", "loss", "pull")
MAX_BACKGROUNDS, MAX_RESOLUTION = 32, 1024


@dataclass(frozen=True)
class FitSettings:
    """A study stores these.

    A study from before a field was added gets the field's default. So that default must be what such studies
    were fitted with. Where new studies should get another value, `chosen` gives it to them.
    """

    recipe: str = "ridge"
    start: str = "zeros"
    resolution: int = 100
    loss: str = "paper"
    pull: float = 0.0  # γ of the term γ‖v − v_global‖²
    seed: int = 0
    per_object: bool = False  # whether a sample is one object, and not all of a concept's in an image
    per_instance: bool = False  # the same as format 1 did it, with the concept's other objects as void
    keep_shape: bool = False  # whether an image is fed at about its own aspect ratio
    combine: str | None = None  # how the layers make one more, named `a+b`
    backgrounds: int = 0  # above 0, LoCEs are context-free
    toward: str | None = None  # the hash of the global vectors

    def __post_init__(self) -> None:
        for name, known in CHOICES.items():
            if getattr(self, name) not in known:
                raise unknown(name, getattr(self, name), known)
        if self.combine not in (None, *COMBINATIONS):
            raise unknown("way to combine layers", str(self.combine), COMBINATIONS)
        if not 2 <= self.resolution <= MAX_RESOLUTION:
            raise ConceptLensError(f"The resolution must be 2 to {MAX_RESOLUTION}, not {self.resolution}.")
        if not 0 <= self.pull < math.inf:
            raise ConceptLensError(f"The pull must be 0 or more, not {self.pull}.")
        if self.seed < 0:
            raise ConceptLensError(f"The seed must be 0 or more, not {self.seed}.")
        if not 0 <= self.backgrounds <= MAX_BACKGROUNDS:
            raise ConceptLensError(f"Backgrounds must be 0 to {MAX_BACKGROUNDS}, not {self.backgrounds}.")

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> "FitSettings":
        """The settings in a study's manifest."""
        return cls(**{each.name: values[each.name] for each in fields(cls) if each.name in values})

    @classmethod
    def chosen(
        cls, options: LoceOptions, toward: str | None = None, earlier: "FitSettings | None" = None
    ) -> "FitSettings":
        """The settings that a user's options ask for, checked against each other.

        Where the options leave the recipe, the kind of sample or the stretching open, a study that exists
        keeps its `earlier` ones, whatever the defaults are today.
        """
        recipe = options.get("recipe") or (earlier.recipe if earlier else RECIPES[0])
        if earlier is None or earlier.recipe != recipe:
            own_way = not recipe_named(recipe).published
            earlier = cls(recipe, per_object=own_way, keep_shape=own_way)
        values: dict[str, Any] = {**options, "recipe": recipe, "toward": toward}
        values |= _kind_of_sample(options, earlier)
        values["keep_shape"] = not options.get("stretch", not earlier.keep_shape)
        if options.get("context_free"):
            values["backgrounds"] = options.get("backgrounds") or BACKGROUNDS
        settings = cls.stored(values)
        for name in DESCENT_OPTIONS:
            if name not in settings.method.options and getattr(settings, name) != getattr(cls, name):
                raise ConceptLensError(f"--{name} needs --recipe=paper or --recipe=released.")
        if settings.needs_global and not toward:
            raise ConceptLensError("--start=global and --pull need global vectors. Add --toward STUDY.")
        if toward and not settings.needs_global:
            raise ConceptLensError("--toward has no effect alone. Add --start=global, --pull or both.")
        return settings

    def notable(self) -> dict[str, Any]:
        """What a reader should be told: the recipe, the seed, and whatever is not at its default."""
        changed = {name: value for name, value in asdict(self).items() if value != getattr(FitSettings, name)}
        return {"recipe": self.recipe, "seed": self.seed} | changed

    @property
    def method(self) -> Recipe:
        """The recipe itself. Asking for it imports torch."""
        return recipe_named(self.recipe)

    @property
    def of_objects(self) -> bool:
        return self.per_object or self.per_instance

    @property
    def needs_global(self) -> bool:
        return self.start == "global" or self.pull > 0


def _kind_of_sample(options: LoceOptions, usual: FitSettings) -> dict[str, bool]:
    if options.get("per_image") and options.get("per_instance"):
        raise ConceptLensError("Give --per-image or --per-instance, not both.")
    if options.get("per_image"):
        return {"per_object": False, "per_instance": False}
    if options.get("per_instance") and not usual.of_objects:
        return {"per_object": True, "per_instance": False}
    return {"per_object": usual.per_object, "per_instance": usual.per_instance}
