"""The dictionary, against planted parts and against SciPy's non-negative least squares."""

import numpy as np
import pytest
import torch
from scipy.optimize import nnls
from torch.nn.functional import normalize

from conceptlens.concepts.dictionary import CellSample, learn_dictionary
from conceptlens.errors import ConceptLensError


def planted(signed, count=6, channels=48, cells=1500):
    torch.manual_seed(0)
    atoms = torch.randn(count, channels)
    atoms = normalize(atoms if signed else (atoms - 0.7).relu(), dim=1)
    codes = (torch.rand(cells, count) < 0.15) * (1 + 3 * torch.rand(cells, count))
    noise = 0.01 * torch.rand(cells, channels)
    return atoms, codes, codes @ atoms + noise + (torch.randn(channels) if signed else 0)


@pytest.mark.parametrize("signed", [False, True])
def test_planted_parts_are_found_and_their_filters_tell_where_they_are(signed):
    atoms, codes, cells = planted(signed)
    found = learn_dictionary(cells, 7 if signed else 6)
    cosines, partners = (atoms @ found.atoms.T).max(1)
    assert cosines.min() > 0.93
    assert bool(found.atoms.min() < 0) == signed
    for amounts in (found.codes(cells), (cells @ found.filters.T + found.biases).relu()):
        assert min(np.corrcoef(codes[:, k], amounts[:, partners[k]])[0, 1] for k in range(6)) > 0.95


def test_codes_are_the_non_negative_least_squares_solution():
    found = learn_dictionary(planted(False)[2], 4)
    grids = torch.randn(1, 48, 2, 3) + 0.2
    expected = [nnls(found.atoms.T.numpy(), cell.numpy())[0] for cell in grids.flatten(2)[0].T]
    np.testing.assert_allclose(found.maps(grids).flatten(2)[0].T, expected, atol=1e-4)


def test_a_few_huge_tokens_take_no_more_than_their_share():
    atoms, _, cells = planted(True)
    cells[::100] += 100 * torch.randn(15, 48)
    assert (atoms @ learn_dictionary(cells, 8).atoms.T).amax(1).min() > 0.85


def test_cells_that_hold_fewer_concepts_give_fewer():
    cells = torch.eye(8)[:2].repeat(50, 1)
    found = learn_dictionary(cells, 5)
    assert len(found.atoms) == 2
    torch.testing.assert_close(found.reconstruct(cells), cells)
    with pytest.raises(ConceptLensError, match="same values"):
        learn_dictionary(torch.zeros(20, 4))


@pytest.mark.parametrize("images", [10, 400])
def test_the_sample_is_bounded_and_favours_strong_cells(images):
    grids = torch.full((images, 2, 10, 10), 0.01)
    grids[:, :, 3, 4] = 10
    sample = CellSample(images, size=100)
    for batch in grids.split(7):
        sample.add(batch)
    assert sample.cells.shape == (100, 2)
    assert (sample.cells[:, 0] == 10).sum() >= 9
