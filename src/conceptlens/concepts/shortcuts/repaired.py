"""What a repair wrote, and how well it works."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Accuracies:
    """Every image counts twice: as it is, and with the shortcut erased or put in."""

    with_shortcut: float
    without_shortcut: float
    class_with: float  # the class that the shortcut drives
    class_without: float
    others_with: float
    others_without: float

    @property
    def worst_group(self) -> float:
        return min(self.class_with, self.class_without, self.others_with, self.others_without)


@dataclass(frozen=True)
class Repair:
    """The scores are those of held-out groups. They are None where images were written, and no weights."""

    shortcut: str
    path: Path
    images: int
    before: Accuracies | None = None
    after: Accuracies | None = None

    def summary(self) -> str:
        if self.before is None or self.after is None:
            return f"{self.images:,} edited images, to be added to the training data."
        before, after = self.before, self.after
        return (
            f"Accuracy goes from {before.with_shortcut:.1%} to {after.with_shortcut:.1%} with the "
            f"shortcut, from {before.without_shortcut:.1%} to {after.without_shortcut:.1%} without it, and "
            f"from {before.worst_group:.1%} to {after.worst_group:.1%} in the worst group."
        )

    def as_json(self) -> dict[str, Any]:
        scores = {"before": self.before, "after": self.after}
        return {"shortcut": self.shortcut, "path": str(self.path), "images": self.images} | {
            name: each and asdict(each) | {"worst_group": each.worst_group} for name, each in scores.items()
        }
