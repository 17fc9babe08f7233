import numpy as np
import pytest
import torch

from greyswan.emulators import fused
from greyswan.emulators.diffusion import Denoiser, ModalDiffusion, ring_slope
from greyswan.emulators.emulator import Noise
from greyswan.emulators.modes import Modes, power
from greyswan.emulators.muon import orthogonalise
from greyswan.emulators.paper_network import PaperNetwork
from greyswan.emulators.restoring import Restoring
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("kind", "error"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
@pytest.mark.parametrize("shape", [(2, 3, 5, 24), (3, 1, 1, 16)])
def test_the_fused_steps_equal_the_plain_ones_with_their_gradients(shape, kind, error):
    generator = torch.Generator().manual_seed(0)
    x = 2 * torch.randn(shape, generator=generator).to(kind)
    gain = torch.randn(shape[0], shape[-1], generator=generator)
    for fast, plain, given in (
        (fused.normed, fused.normed_plainly, [x, gain]),
        (fused.gated, fused.gated_plainly, [torch.cat([x, x.flip(0) / 3], -1)]),
    ):
        ours = [value.clone().requires_grad_() for value in given]
        exact = [value.double().requires_grad_() for value in given]
        found, wanted = fast(*ours), plain(*exact)
        pull = torch.randn(found.shape, generator=generator).to(kind)
        found.backward(pull)
        wanted.backward(pull.double())
        pairs = (found, wanted), *((a.grad, b.grad) for a, b in zip(ours, exact, strict=True))
        for a, b in pairs:
            torch.testing.assert_close(a.double(), b, rtol=error, atol=error)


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
    assert float(factor[0, 1]) == pytest.approx(4**-0.2, rel=1e-4)
    assert float(factor[1, 2]) == pytest.approx(1, abs=3e-4)


def ring(count, radius, seed=0):
    generator = np.random.default_rng(seed)
    blur = generator.normal(size=(count, 2)) @ [1, 1j] * np.sqrt((1 - radius**2) / 2)
    return radius * np.exp(2j * np.pi * generator.random(count)) + blur


@pytest.mark.parametrize("angle", [0.2, 0.5])
def test_the_rings_slope_is_the_conditional_mean(angle):
    cos, sin, clean, noise = np.cos(angle), np.sin(angle), ring(10**5, 0.95), ring(10**5, 0, seed=1)
    y, target = cos * clean + sin * noise, cos * noise - sin * clean
    slope = ring_slope(torch.tensor(y), cos, sin, 0.95).numpy()
    # What a conditional mean leaves over has no correlation with any function of y.
    for probe in (y, y * abs(y), y / abs(y)):
        assert abs(np.mean((target - slope) * probe.conj())) < 0.05
    assert np.mean(abs(target - slope) ** 2) < 0.98 * np.mean(abs(target) ** 2)


def test_an_untrained_diffusion_keeps_a_steady_waves_amplitude_steady():
    grid = Grid(8, 8)
    modes = Modes(grid, Symmetries())
    spectra = grid.to_modal(np.random.default_rng(0).normal(size=(2000, 8, 8)))
    spectra[:, 0, 1] = ring(2000, 0.999)
    diffusion = ModalDiffusion(
        modes, [Denoiser(modes, widths=(4,), depth=1)], sampler="few-step", steps=10, last=0.1
    )
    diffusion.measure(torch.tensor(spectra, dtype=torch.complex64))
    with torch.no_grad():
        sizes = diffusion.sample(Noise([np.random.default_rng(0)] * 500, torch.device("cpu"))).abs()
    assert float(sizes[:, 0, 1].mean()) == pytest.approx(1, abs=0.03)
    assert sizes[:, 0, 1].std() < 0.1  # A Gaussian's is 0.46.
    assert float(sizes[:, 1, 2].std() / sizes[:, 1, 2].mean()) == pytest.approx(0.52, abs=0.06)
