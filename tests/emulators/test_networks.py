import numpy as np
import pytest
import torch

from greyswan.emulators.compact_network import soft_norm
from greyswan.emulators.modes import Modes, power
from greyswan.emulators.muon import orthogonalise
from greyswan.emulators.paper_network import PaperNetwork
from greyswan.emulators.restoring import Restoring
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_soft_norms_gradient_is_right():
    assert torch.autograd.gradcheck(
        soft_norm, torch.randn(2, 3, 5, dtype=torch.float64, requires_grad=True)
    )


def test_the_compact_network_commutes_with_declared_shifts_only():
    network = Modes(Grid(32, 32), Symmetries(repeats=(2, 4))).network(
        2, 1, (8, 8, 8), 1, conditioned=False
    )
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    fields = torch.randn(1, 2, 32, 32)

    def mismatch(shift):
        return (
            (network(fields.roll(shift, (2, 3))) - network(fields).roll(shift, (2, 3))).abs().max()
        )

    assert mismatch((16, 8)) < 0.02 and mismatch((8, 0)) > 0.2


def test_the_papers_network_has_its_size_and_is_periodic():
    assert round(sum(weight.numel() for weight in PaperNetwork(32).parameters()) / 1e6, 2) == 10.15
    network, fields, step = PaperNetwork(8), torch.randn(1, 4, 16, 16), torch.tensor([500.0])
    shifted = network(fields.roll((4, 8), (2, 3)), step)
    torch.testing.assert_close(
        shifted, network(fields, step).roll((4, 8), (2, 3)), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("shape", [(3, 16, 40), (3, 40, 16)])
def test_muon_evens_out_singular_values(shape):
    values = torch.linalg.svdvals(orthogonalise(1e3 * torch.randn(shape)).float())
    assert values.min() > 0.6 and values.max() < 1.3


def test_restoring_pulls_a_steady_mode_and_leaves_turbulent_ones():
    grid = Grid(8, 8)
    spectra = torch.tensor(
        grid.to_modal(np.random.default_rng(0).normal(size=(2000, 8, 8))), dtype=torch.complex64
    )
    spectra[:, 0, 1] /= spectra[:, 0, 1].abs()
    restoring = Restoring(Modes(grid, Symmetries()))
    restoring.measure(spectra)
    factor = power(restoring(2 * spectra[0])) / power(2 * spectra[0])
    assert float(factor[0, 1]) == pytest.approx(4**-0.02, rel=1e-4)
    assert float(factor[1, 2]) == pytest.approx(1, abs=3e-4)
