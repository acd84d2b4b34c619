"""Turns what a user asks about a model or a study into attributions and explanations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.analysis.similar import image_rows
from conceptlens.analysis.space import Spaces
from conceptlens.concepts.attribution.basis import with_directions
from conceptlens.concepts.attribution.choice import class_name, label_of, predicted_targets
from conceptlens.concepts.attribution.classes import attribute_classes
from conceptlens.concepts.attribution.prediction import SHOWN, ExplainedPrediction, explained
from conceptlens.concepts.attribution.study_concepts import image_budget, study_concepts, study_files
from conceptlens.concepts.discovery.examples import Classes, class_names
from conceptlens.concepts.probe_set import Images, ProbeSet, distinct_files
from conceptlens.concepts.study_model import StudyModel, check_has_outputs, open_study_model
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.data.dataset import Tally
from conceptlens.data.image_file import ImageFile
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.stream import Loader
from conceptlens.models.network import Network, open_network
from conceptlens.models.predictions.values import BoxPrediction, MaskPrediction, Prediction
from conceptlens.models.target_values import detections_on
from conceptlens.models.targets import Target
from conceptlens.naming.description import Description
from conceptlens.options.attribution import AttributeOptions, ExplainOptions, StudyAttributionOptions
from conceptlens.options.declare import pick
from conceptlens.options.model import ModelOptions, ReopenOptions
from conceptlens.progress import note
from conceptlens.store.folder import StudyFolder

#: Of each class's concepts, only the strongest are worth the encoder's time.
NAMED_PER_CLASS = 3


def attribute_in_model(
    model: Any, images: Images, vectors: ConceptVectors, options: AttributeOptions
) -> pd.DataFrame:
    _check_vectors(vectors)
    made_with: Any = vectors.model.options_for(model)
    with open_network(model, **made_with | pick(options, ModelOptions)) as network:
        check_has_outputs(network)
        vectors.check(network)
        tally = Tally()
        files = ProbeSet(network, distinct_files(images, tally), tally, options).files
        for line in tally.lines():
            note(line)
        names = output_names(network, options.get("classes"))
        target, seed = options.get("target"), options.get("seed") or 0
        return attribute_classes(Loader(network), files, vectors, names, target, seed)


def output_names(network: Network, classes: Classes) -> dict[int, str]:
    """The user's names for the model's classes, or else its own."""
    return dict(enumerate(network.class_names or [])) | class_names(classes, network.class_count)


def attribute_in_study(
    spaces: Spaces, vectors: ConceptVectors | None, options: StudyAttributionOptions
) -> pd.DataFrame:
    _check_vectors(vectors, options.get("layer"))
    with open_study_model(spaces.folder, pick(options, ReopenOptions), vectors) as model:
        names, target, own = model.class_names, options.get("target"), None
        if target is not None:
            label_of(target, names)  # a mistake should not wait for the dictionary
        if vectors is None:
            own = study_concepts(model, options.get("layer"), spaces.ranked, spaces.seed)
            vectors = own.vectors
        files = study_files(spaces.folder, options.get("max_images") or image_budget(model), spaces.seed)
        if len(files) < (total := spaces.folder.samples["digest"].nunique()):
            note(f"Using a seeded sample of {len(files):,} of {total:,} images. --max-images sets its size.")
        table = attribute_classes(model.loader, files, vectors, names, target, spaces.seed)
    if own is None:
        return table
    found = own.described(table.groupby("target").head(NAMED_PER_CLASS)["concept"].tolist(), options)
    words = {concept: each.common for concept, each in found.items() if each.common}
    return table.assign(name=table["concept"].map(words).fillna(table["name"]))


def explain_in_study(
    spaces: Spaces, image: Path | str, vectors: ConceptVectors | None, options: ExplainOptions
) -> tuple[ExplainedPrediction, dict[int, Description]]:
    """Also returns the crops and words of the concepts that it lists, if they are the study's own."""
    _check_vectors(vectors, options.get("layer"))
    file, top = _file(spaces.folder, image), options.get("top")
    if top is not None and top < 1:
        raise ConceptLensError(f"--top must be 1 or more, not {top}.")
    box = _shares(options.get("box"), file)
    with open_study_model(spaces.folder, pick(options, ReopenOptions), vectors) as model:
        pixels, own = model.loader.pixels(file)[None], None
        target = _target(model, model.network.predict(pixels)[0], box, options)
        if vectors is None:
            own = study_concepts(model, options.get("layer"), spaces.ranked, spaces.seed)
            vectors = own.vectors
        files = study_files(spaces.folder, image_budget(model), spaces.seed)
        vectors = with_directions(vectors, model.loader, files)
        gradients = model.network.gradients(pixels, vectors.layer, [[target]])
        (found,) = explained(file, gradients, [target], vectors, model.class_names, top or SHOWN)
    assert found is not None
    descriptions = own.described([each.concept for each in found.reasons], options) if own else {}
    return with_words(found, descriptions), descriptions


def with_words(found: ExplainedPrediction, descriptions: Mapping[int, Description]) -> ExplainedPrediction:
    words = {concept: each.common for concept, each in descriptions.items() if each.common}
    reasons = (replace(each, name=words.get(each.concept, each.name)) for each in found.reasons)
    return replace(found, reasons=tuple(reasons))


def _check_vectors(vectors: object, layer: str | None = None) -> None:
    if vectors is not None and not isinstance(vectors, ConceptVectors):
        raise ConceptLensError(
            "The vectors must be `ConceptVectors`, which know their layer and model: `study.gloces()`, "
            "`conceptlens.cavs(...)` or a discovery's `concept_vectors`."
        )
    if vectors is not None and layer not in (None, vectors.layer):
        raise ConceptLensError(f"The vectors belong to the layer {vectors.layer}, not to {layer}.")


def _file(folder: StudyFolder, image: Path | str) -> ImageFile:
    """Any file, or one of the study's images by its name."""
    if Path(image).is_file():
        return ImageFile.at(Path(image), pixel_format=folder.pixel_format)
    file = folder.image_file(folder.samples.iloc[image_rows(folder, image)[0]])
    file.check()
    return file


def _shares(box: Sequence[float] | None, file: ImageFile) -> tuple[float, float, float, float] | None:
    if box is None:
        return None
    height, width = file.size
    if len(box) == 4:
        x0, y0, x1, y1 = np.clip(np.divide(box, [width, height] * 2), 0, 1).tolist()
        if x0 < x1 and y0 < y1:
            return x0, y0, x1, y1
    raise ConceptLensError(
        f"--box takes x0,y0,x1,y1 in the image's {width}×{height} pixels, with x0 < x1 and y0 < y1, "
        f"not {list(box)}."
    )


def _target(
    model: StudyModel,
    prediction: Prediction,
    box: tuple[float, float, float, float] | None,
    options: ExplainOptions,
) -> Target:
    names = model.class_names
    label, against = (
        None if each is None else label_of(each, names)
        for each in (options.get("target"), options.get("against"))
    )
    if isinstance(prediction, BoxPrediction):
        if against is not None:
            raise ConceptLensError("A detection has a score for one class only. Leave --against out.")
        return _detection(prediction, label, box, names)
    if isinstance(prediction, MaskPrediction):
        labels = prediction.labels
        if box is not None:
            x0, y0, x1, y1 = np.multiply(box, labels.shape[::-1] * 2).astype(int)
            prediction = MaskPrediction(labels[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)])
        elif label is not None and not (labels == label).any():
            raise ConceptLensError(
                f"The model gives {class_name(label, names)} no pixel here. Mark a region with --box."
            )
    elif box is not None:
        raise ConceptLensError("A classifier judges the whole image. Leave --box out.")
    label = predicted_targets(prediction, names)[0].label if label is None else label
    if label == against:
        raise ConceptLensError(
            f"{class_name(label, names)} is the class that is explained. Give --against another one."
        )
    return Target(label, box, against="rest" if against is None else against)


def _detection(
    found: BoxPrediction,
    label: int | None,
    box: tuple[float, float, float, float] | None,
    names: Mapping[int, str],
) -> Target:
    fitting = np.flatnonzero(detections_on(found, label, box))
    if not len(fitting):
        what = "nothing" if label is None else f"no {class_name(label, names)}"
        raise ConceptLensError(
            f"The model detects {what} {'in that box' if box else 'in this image'}, not even with a low "
            "score, so there is no prediction to explain."
        )
    return Target(int(found.labels[fitting[0]]), tuple(found.boxes[fitting[0]].tolist()))
