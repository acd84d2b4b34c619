"""`conceptlens describe`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from conceptlens.cli.model_options import with_model_options
from conceptlens.cli.options import Json, Model, Seed, names
from conceptlens.cli.output import print_json, print_table
from conceptlens.errors import ConceptLensError
from conceptlens.progress import note

commands = typer.Typer()

EncoderName = Annotated[
    str | None, Option(help="A CLIP or SigLIP model: a Hugging Face repository or a folder. Default: SigLIP.")
]
VocabularyFile = Annotated[Path | None, Option(help="Your own words, one word or phrase a line.")]


@commands.command()
@with_model_options
def describe(
    model: Model,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The probe images.")],
    layer: Annotated[str, Option(help="A name that `conceptlens layers` lists.")],
    model_options: dict[str, Any],
    vectors: Annotated[Path | None, Option(help="A .npy file with one CAV a row.")] = None,
    channels: Annotated[bool, Option("--channels", help="Describe the layer's channels.")] = False,
    only: Annotated[str | None, Option(help="Only these vectors or channels, as 3,17.")] = None,
    strategy: Annotated[str, Option(help="How crops are chosen: mean, max or mean-max.")] = "mean-max",
    vocabulary: VocabularyFile = None,
    extra_words: Annotated[str | None, Option(help="Words to add to the vocabulary, as a,b.")] = None,
    encoder: EncoderName = None,
    top: Annotated[int, Option(min=1, help="How many words to list.")] = 5,
    count: Annotated[
        int | None, Option(min=1, help="Crops for each vector. Default: a tenth of the images, at most 100.")
    ] = None,
    prior: Annotated[str, Option(help="random, or published: against the other vectors.")] = "random",
    out: Annotated[Path, Option("--out", "-o", help="The page with the crops.")] = Path("descriptions.html"),
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Name given CAVs, or a layer's channels, from the images that they respond to most."""
    chosen = names(only)
    if chosen is not None and not (chosen and all(each.isdecimal() for each in chosen)):
        raise ConceptLensError(f"--only takes whole numbers with commas between them, not {only!r}.")
    if out.suffix.lower() not in (".html", ".htm"):
        raise ConceptLensError(f"--out takes the name of an HTML page, such as descriptions.html, not {out}.")

    from conceptlens.api.describe import describe

    found = describe(
        model,
        folder,
        layer=layer,
        vectors=vectors,
        channels=channels,
        only=None if chosen is None else [int(each) for each in chosen],
        strategy=strategy,
        vocabulary=vocabulary,
        extra_words=names(extra_words) or (),
        encoder=encoder,
        top=top,
        count=count,
        prior=prior,
        seed=seed,
        **model_options,
    )
    if as_json:
        print_json(found.records())
    else:
        table = found.table().assign(common=[each.title for each in found])
        print_table(table.drop(columns="scores").dropna(axis=1, how="all"))
    note(f"The crops behind the words are in {found.save(out)}")
