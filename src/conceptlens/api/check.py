"""A trial before a long run."""

from pathlib import Path
from typing import Any, Unpack

from conceptlens.api.public import public
from conceptlens.loce.fitting import request
from conceptlens.loce.fitting.check import Check
from conceptlens.options.fit import CheckOptions
from conceptlens.outputs import Output
from conceptlens.report.contact_sheet import contact_sheet, save_png


@public
def check(
    model: Any,
    data: Any,
    picture: Path | str | None = None,
    *,
    overwrite: bool = False,
    **options: Unpack[CheckOptions],
) -> Check:
    """Counts what `fit` would find and skip, and estimates its time. It takes `fit`'s options.

    The PNG file `picture` gets a contact sheet with mask and grid over a few images.
    """
    output = Output(picture, (".png",), overwrite, [options.get("images")]) if picture else None
    result = request.check(model, data, options, output)
    if output:
        save_png(contact_sheet(result.trials, result.layers[0]), output)
    return result
