"""A dictionary of concepts for a layer, by non-negative factorisation of a sample of its cells.

With n cells, C channels and K concepts:

    cells (n×C) ≈ centre + codes (n×K) · atoms (K×C),    codes ≥ 0

After a ReLU the atoms are non-negative too and the centre is zero: NMF (Lee and Seung 1999). Where
activations have both signs, as in transformers, the atoms are free and the centre is the mean cell: semi-NMF
(Ding et al. 2010). Both are solved by hierarchical alternating least squares (Cichocki and Phan 2009).
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from conceptlens.errors import ConceptLensError

DEFAULT_COUNT = 24
SAMPLED_CELLS = 20_000
#: Cells count as signed if negative values hold more of their energy than this. SiLU and GELU stay below.
SIGNED_SHARE = 0.1
#: The factorisation ends when a round lowers the squared error by less than this share of it.
TOLERANCE = 1e-4
MOST_ROUNDS = 200
#: Sweeps over the concepts in each half of a round. They are cheap beside the product with the cells.
SWEEPS = 3
CODING_SWEEPS = 30
#: Transformers have a few huge tokens. Signed cells are shortened to this many times the 95th percentile.
LONGEST_CELL = 1.5
#: What a unit of a signed dictionary's code costs, in median lengths of a cell. Without a cost, any atoms
#: that span the same space would do, and they would mean nothing.
SIGNED_SPARSITY = 0.1


class CellSample:
    """A bounded sample of the cells of `images` images, which come in batches.

    Half of an image's share is drawn evenly and half by squared length, so that small strong marks get in.
    """

    def __init__(self, images: int, seed: int = 0, size: int = SAMPLED_CELLS) -> None:
        self._per_image = size / max(images, 1)
        self._generator = torch.Generator().manual_seed(seed)
        self._parts: list[Tensor] = []
        self._images = 0

    def add(self, grids: Tensor) -> None:
        """`grids` is B×C×h×w."""
        for grid in grids:
            self._images += 1
            share = int(self._images * self._per_image) - int((self._images - 1) * self._per_image)
            cells = grid.flatten(1).T.float().nan_to_num(0, 0, 0)
            if share:
                energy = cells.square().sum(1).cpu()
                weights = 1 + energy / energy.mean().clamp_min(1e-30)
                chosen = torch.multinomial(weights, min(share, len(cells)), generator=self._generator)
                self._parts.append(cells[chosen])

    @property
    def cells(self) -> Tensor:
        return torch.cat(self._parts)


@dataclass(frozen=True, eq=False)
class Dictionary:
    """The concept that holds most of the cells' energy comes first."""

    #: K×C, of unit length.
    atoms: Tensor
    centre: Tensor
    #: What a unit of code costs. It is zero for NMF.
    sparsity: float
    #: max(0, filter · cell + bias) is close to the concept's code, and needs no other concept.
    filters: Tensor
    biases: Tensor

    def codes(self, cells: Tensor) -> Tensor:
        """…×C → …×K."""
        products = self.atoms @ cells.reshape(-1, cells.shape[-1]).to(self.atoms).T
        products -= (self.atoms @ self.centre)[:, None] + self.sparsity
        codes = _solve(self.atoms @ self.atoms.T, products)
        return codes.T.reshape(*cells.shape[:-1], len(self.atoms))

    def maps(self, grids: Tensor) -> Tensor:
        """B×C×h×w → B×K×h×w."""
        return self.codes(grids.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    def reconstruct(self, cells: Tensor) -> Tensor:
        return self.centre + self.codes(cells) @ self.atoms


@torch.no_grad()
def learn_dictionary(
    cells: Tensor, count: int = DEFAULT_COUNT, seed: int = 0, signed: bool | None = None
) -> Dictionary:
    """There may be fewer than `count` concepts, if the cells do not hold as many."""
    if count < 1:
        raise ConceptLensError(f"A dictionary needs at least one concept, not {count}.")
    cells = cells.float()
    if signed is None:
        signed = bool(cells.clamp_max(0).norm() ** 2 > SIGNED_SHARE * cells.norm() ** 2)
    if (cells == cells[0]).all():
        raise ConceptLensError("The layer gives the same values for all images. Choose another layer.")
    centre, sparsity = cells.new_zeros(cells.shape[1]), 0.0
    if signed:
        cells, centre = _centred(cells)
        sparsity = SIGNED_SPARSITY * float(cells.norm(dim=1).median())

    atoms, codes = _factorise(cells, _first_atoms(cells, count, seed, signed), sparsity, signed)
    energy = codes.square().sum(1)
    order = energy.argsort(descending=True)[: int((energy > 1e-10 * energy.max()).sum())]
    atoms = atoms[order]
    mixing, biases = (each.to(atoms) for each in _linear_encoder(atoms @ cells.T, codes[order]))
    filters = mixing @ atoms
    return Dictionary(atoms, centre, sparsity, filters, biases - filters @ centre)


def _centred(cells: Tensor) -> tuple[Tensor, Tensor]:
    """The cells less their mean, and that mean, after the huge ones have been shortened."""
    middle = cells[:: max(1, len(cells) // 512)].median(0).values
    cells = cells - middle
    lengths = cells.norm(dim=1, keepdim=True)
    if longest := LONGEST_CELL * float(lengths.quantile(0.95)):
        cells *= (longest / lengths).clamp_max(1)
    mean = cells.mean(0)
    return cells.sub_(mean), middle + mean


def _sweep(rows: Tensor, gram: Tensor, products: Tensor, non_negative: bool = True) -> None:
    """Sets each row in turn to its best value, given the others, in ½ tr(XᵀGX) − tr(XᵀP)."""
    for row, overlaps, product, own in zip(rows, gram, products, gram.diagonal().tolist(), strict=True):
        if own > 1e-20:
            row.add_(torch.addmv(product, rows.T, overlaps, alpha=-1), alpha=1 / own)
            if non_negative:
                row.clamp_min_(0)


def _solve(gram: Tensor, products: Tensor) -> Tensor:
    """Non-negative least squares: K×n codes, from the atoms' products with each other and with the cells."""
    codes = torch.zeros_like(products)
    for _ in range(CODING_SWEEPS):
        _sweep(codes, gram, products)
    return codes


def _first_atoms(cells: Tensor, count: int, seed: int, signed: bool) -> Tensor:
    """A few rounds of spherical k-means on some of the cells, from seeds that are drawn as in k-means++."""
    generator = torch.Generator().manual_seed(seed)
    some = cells[torch.randperm(len(cells), generator=generator)[: max(2048, 16 * count)]]
    some = some if signed else some.clamp_min(0)
    energy = some.square().sum(1)
    unexplained, seeds = energy.clone(), list[Tensor]()
    while len(seeds) < count and unexplained.sum() > 1e-6 * energy.sum():
        drawn = torch.multinomial(unexplained.clamp_min(0).cpu(), 1, generator=generator)
        seeds.append(normalize(some[int(drawn)], dim=0))
        unexplained = unexplained.minimum(energy - (some @ seeds[-1]).clamp_min(0).square())
    if not seeds:
        raise ConceptLensError("Hardly any cell of the layer is active. Choose another layer.")
    atoms = torch.stack(seeds)
    for _ in range(5):
        atoms = normalize((1e-6 * atoms).index_add_(0, (some @ atoms.T).argmax(1), some), dim=1)
    return atoms


def _factorise(cells: Tensor, atoms: Tensor, sparsity: float, signed: bool) -> tuple[Tensor, Tensor]:
    """The atoms, and the codes as K×n."""
    codes, total, error = (
        cells.new_zeros(len(atoms), len(cells)),
        float(cells.norm(dim=1).square().sum()),
        torch.inf,
    )
    for _ in range(MOST_ROUNDS):
        gram, products = atoms @ atoms.T, (cells @ atoms.T).T.contiguous() - sparsity
        for _ in range(SWEEPS):
            _sweep(codes, gram, products)
        code_gram = codes @ codes.T
        before, error = error, total - float(2 * (codes * products).sum() - (gram * code_gram).sum())
        if before - error <= TOLERANCE * max(error, 1e-4 * total):
            break
        products = codes @ cells
        for _ in range(SWEEPS):
            _sweep(atoms, code_gram, products, non_negative=not signed)
        lengths = atoms.norm(dim=1, keepdim=True)
        atoms, codes = atoms / lengths.clamp_min(1e-20), codes * lengths
    return atoms, codes


def _linear_encoder(products: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
    """K×K weights and K biases with max(0, weights · products + biases) ≈ codes, by Gauss-Newton steps."""
    step = max(1, products.shape[1] // 4096)
    products, codes = products[:, ::step].cpu().double(), codes[:, ::step].cpu().double().T
    scale = products.square().mean().sqrt()
    inputs = torch.cat([products, scale.expand(1, products.shape[1])]).T
    ridge = 1e-6 * scale**2 * torch.eye(inputs.shape[1])
    rows = []
    for code in codes.T:
        counted = torch.ones_like(code, dtype=torch.bool)
        for _ in range(4):  # a cell without the concept has no error while its prediction is negative
            some = inputs[counted]
            row = torch.linalg.solve(some.T @ some + ridge, some.T @ code[counted])
            counted = (code > 0) | (inputs @ row > 0)
        rows.append(row)
    weights = torch.stack(rows)
    return weights[:, :-1].float(), (weights[:, -1] * scale).float()
