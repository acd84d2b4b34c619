"""The methods of `Study` that take other images, or run its model or the naming encoder."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from conceptlens.analysis import similar
from conceptlens.api.base import StudyBase
from conceptlens.api.public import public
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.data.arrays import spooled
from conceptlens.data.image_file import ImageFile
from conceptlens.errors import ConceptLensError
from conceptlens.options.declare import Names, listed
from conceptlens.options.model import ReopenOptions


@contextmanager
def as_file(image: Any) -> Iterator[Path | str]:
    """A file or a name as it is. A PIL image, an array or a tensor gets a temporary file."""
    if isinstance(image, Path | str):
        yield image
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield spooled(image, Path(folder))


class Applying(StudyBase):
    @public
    def similar(
        self,
        image: Any,
        concept: str | None = None,
        layer: str | None = None,
        *,
        top: int = 10,
        annotation: int | str | None = None,
        mask: similar.Mask | None = None,
        box: Sequence[float] | None = None,
        **options: Unpack[ReopenOptions],
    ) -> pd.DataFrame:
        """The samples nearest to one of the study's, or to any image's `mask` or `box` (x0, y0, x1, y1)."""
        if top < 1:
            raise ConceptLensError(f"--top must be 1 or more, not {top}.")
        space = self.spaces[layer]
        with as_file(image) as file:
            # Where the image is the object, any image will do as it is.
            whole = self.folder.data.kind == "classes" and not len(similar.image_rows(self.folder, file))
            if mask is None and box is None and not whole:
                row = similar.sample_row(self.folder, file, concept, annotation)
                return similar.similar_to_sample(space, row, top)
            path, region = similar.marked_region(self.folder, file, mask, box)

            from conceptlens.loce.query import embed

            vector = embed(self.folder, path, region, space.layer, self._with_model(options), concept or "")
            return similar.similar_to_vector(space, vector, file, top)

    @public
    def search(
        self,
        text: str,
        *,
        top: int = 10,
        concepts: Names = None,
        encoder: Any = None,
        device: str | None = None,
    ) -> pd.DataFrame:
        """The samples that fit a text best."""
        from conceptlens.naming.search import search

        return search(self.folder, text, top=top, concepts=concepts, encoder=encoder, device=device)

    @public
    def segment(
        self,
        image: Any,
        layer: str | None = None,
        *,
        concepts: Names = None,
        vectors: ConceptVectors | None = None,
        picture: Path | str | None = None,
        overwrite: bool = False,
        **options: Unpack[ReopenOptions],
    ) -> pd.DataFrame:
        """Each concept's and sub-concept's mask in a new image.

        Args:
            image: A file, a PIL image or an array.
            vectors: Concept vectors of the study's model, in place of the study's own.
            picture: A PNG file to draw the masks into.
        """
        from conceptlens.concepts.segment import segment, segment_by_vectors
        from conceptlens.report.contact_sheet import overlay, save_png

        chosen, again = listed(concepts, "concepts"), self._with_model(options)
        with as_file(image) as path:
            output = self.folder.output(picture, (".png",), overwrite, [path]) if picture else None
            file = ImageFile.at(path, pixel_format=self.folder.pixel_format)
            if vectors is None:
                table = segment(self.spaces[layer], file, concepts=chosen, options=again)
            else:
                table = segment_by_vectors(self.folder, file, vectors, concepts=chosen, options=again)
            if output:
                save_png(overlay(file, table), output)
        return table

    @public
    def baselines(
        self,
        layer: str | None = None,
        *,
        test_share: float = 0.3,
        by: str | None = None,
        seed: int = 0,
        **options: Unpack[ReopenOptions],
    ) -> pd.DataFrame:
        """GloCEs and SGloCEs against Net2Vec and NetDissect, on held-out images."""
        from conceptlens.concepts.baselines import baselines

        name, again = self.spaces[layer].layer, self._with_model(options)
        return baselines(self.spaces, name, test_share=test_share, by=by, seed=seed, options=again)

    @public
    def robustness(
        self,
        *,
        gaussian: Sequence[float] | None = None,
        salt_and_pepper: Sequence[float] | None = None,
        images: int = 50,
        seed: int = 0,
        **options: Unpack[ReopenOptions],
    ) -> pd.DataFrame:
        """How much the LoCEs change under Gaussian and salt-and-pepper noise."""
        from conceptlens.loce.robustness import robustness

        return robustness(
            self.folder,
            self.spaces.groups,
            gaussian=gaussian,
            salt_and_pepper=salt_and_pepper,
            images=images,
            seed=seed,
            options=self._with_model(options),
        )
