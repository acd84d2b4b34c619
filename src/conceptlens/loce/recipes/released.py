"""The `released` recipe: `paper`, with the blurred masks and the weighting of the authors' public code."""

from dataclasses import replace
from functools import partial

from conceptlens.loce.recipes import paper

RECIPE = replace(paper.RECIPE, fit=partial(paper.fit_by_descent, released=True))
