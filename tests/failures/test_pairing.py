import numpy as np
import pandas as pd
import pytest
from judging import class_truth

from conceptlens.failures.pairing import borne_out, by_name, numberings


def test_names_match_across_spellings_but_never_by_a_guess():
    concepts = ["traffic light", "couch", "Cup", "cup"]
    paired = by_name(concepts, dict(enumerate(["Traffic_Light", "sofa", "Cup", "CUP", "light"])))
    assert list(paired.names.values()) == ["traffic light", "couch", "Cup", "CUP", "light"]
    assert paired.concepts == {"traffic light", "couch", "Cup"}


def test_a_synonym_counts_only_if_one_class_has_it():
    names = ["n01440764 tench, Tinca tinca", "tabby, tabby cat", "crane, bird", "crane, machine", "bird"]
    paired = by_name(["n01440764", "tabby_cat", "crane", "bird"], dict(enumerate(names)))
    assert list(paired.names.values()) == ["n01440764", "tabby_cat", *names[2:]]


def order_found(outputs, accuracy=0.8, seed=0):
    """`outputs` gives each concept the output that the model was trained to give it."""
    random = np.random.default_rng(seed)
    concepts = np.repeat(list(outputs), 30)
    guesses = random.choice(list(outputs.values()), len(concepts))
    given = np.where(random.random(len(concepts)) < accuracy, pd.Series(concepts).map(outputs), guesses)
    ways = numberings(class_truth({name: name for name in outputs}))
    way = borne_out(ways, pd.DataFrame({"concept": concepts, "output": given}))
    return way and {name: output for output, name in way.names.items()}


@pytest.mark.parametrize(
    "order",
    [["B", "a", "c10", "c2"], ["a", "B", "c10", "c2"], ["a", "B", "c2", "c10"]],
    ids=["sorted", "whatever the case", "natural"],
)
@pytest.mark.parametrize("start", [0, 1])
def test_the_predictions_tell_the_usual_orders_apart(order, start):
    outputs = {name: place for place, name in enumerate(order, start)}
    assert order_found(outputs) == outputs


def test_concepts_named_by_numbers_are_those_outputs():
    assert order_found({"3": 3, "7": 7, "10": 10}) == {"3": 3, "7": 7, "10": 10}


@pytest.mark.parametrize("outputs", [[0, 1, 2, 3, 4, 5, 7, 6], [0, 1, 2, 3, 4, 5, 6, 8]], ids=["swap", "gap"])
def test_an_order_that_is_nearly_right_is_not_taken(outputs):
    assert order_found(dict(zip("abcdefgh", outputs, strict=True))) is None


def test_random_outputs_bear_out_no_order():
    assert not any(order_found({"a": 0, "b": 1, "c": 2}, accuracy=0, seed=seed) for seed in range(10))
