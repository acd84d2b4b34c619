"""Takes a model's predictions from the pass that fits its study."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from conceptlens.errors import ConceptLensError
from conceptlens.failures import choice as choices
from conceptlens.failures import truth as truths
from conceptlens.failures.own.feeding import choose_feeding, header_of
from conceptlens.failures.own.outputs import NAME, as_arrays
from conceptlens.failures.own.suitability import obstacle
from conceptlens.failures.predicted import PredictedBoxes
from conceptlens.failures.truth import Truth
from conceptlens.loce.fitting.collectors import ArrayCollector, Occasion, Seen
from conceptlens.options.fit import FitOptions
from conceptlens.progress import note
from conceptlens.store import predictions as stored
from conceptlens.store.folder import Arrays
from conceptlens.store.predictions import AUTOMATIC, MODEL, Choice, OutputHeader


class FitPredictions:
    """One fit's part in predictions. It calls `feeding` for a new study, and then `offer`."""

    def __init__(self, options: FitOptions) -> None:
        choices.check_predictions(options)
        self._options = options
        self._header: OutputHeader | None = None
        self._truth: Truth | None = None

    def feeding(self, occasion: Occasion) -> Mapping[str, Any]:
        """A model that is judged is fitted as it is fed for that, so that one pass serves both."""
        size_given = any(self._options.get(name) is not None for name in ("size", "size_limits"))
        settings, choice = occasion.settings, choices.choose(occasion.study, self._options)
        header = self._header = replace(
            header_of(occasion.network, occasion.categories.values()), size_given=size_given
        )
        # Unless the user chose their size, stretched images would give our score, not the model's.
        as_its_own = settings.keep_shape or (size_given and not settings.method.published)
        if not (as_its_own and self._judges_model(occasion, choice, header)):
            return {}
        header = replace(header, keep_shape=settings.keep_shape)
        feeding = choose_feeding(occasion.network, self._labels(occasion), choices.class_list(choice), header)
        self._header = replace(header, changes={}, notes=list(feeding.notes))
        for line in feeding.notes:
            note(line)
        return feeding.changes

    def offer(self, occasion: Occasion) -> ArrayCollector | None:
        """Also refuses predictions that do not fit the labels, before the long pass."""
        choice = choices.choose(occasion.study, self._options)
        header = header_of(
            occasion.network, occasion.categories.values(), self._header or stored.read_header(occasion.study)
        )
        judges_model = self._judges_model(occasion, choice, header)
        detections = judges_model and header.task == "detection"
        if choice.path and self._options.get("predictions") is None:
            detections = True  # the remembered files are read by the report
        elif choice.path:
            given = choices.read_chosen(self._labels(occasion), choice, choices.given_results(self._options))
            detections = isinstance(given, PredictedBoxes)
        choices.check_min_score(self._options, detections)
        stored.write_header(occasion.study, header)
        choices.remember(occasion.study, self._options)
        if judges_model and header.changes == {} and header.keep_shape == occasion.settings.keep_shape:
            return ArrayCollector(occasion.study, NAME, "predictions", _collect)
        return None

    def _judges_model(self, occasion: Occasion, choice: Choice, header: OutputHeader) -> bool:
        if choice.source not in (AUTOMATIC, MODEL):
            return False
        # The commonest case, a backbone on masks, needs no look at the labels.
        if not choice.asks_for_model and (header.task == "classification") != (occasion.kind == "classes"):
            return False
        cannot = obstacle(self._labels(occasion), header, choices.class_list(choice), choice.asks_for_model)
        if cannot and choice.asks_for_model:
            raise ConceptLensError(cannot)
        return not cannot

    def _labels(self, occasion: Occasion) -> Truth:
        self._truth = self._truth or truths.of_images(
            occasion.kind, occasion.images, occasion.categories, occasion.concepts, occasion.pixel_format
        )
        return self._truth


def _collect(seen: Seen) -> list[Arrays]:
    return [as_arrays(each) for each in seen.predictions]
