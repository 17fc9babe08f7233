import numpy as np
import pytest
import torch

from greyswan.emulators.bending import bend, bend_by_rolling
from greyswan.emulators.resampling import to_modes, to_points
from greyswan.emulators.warp import prefilter, warp, warp_by_gathering
from greyswan.flow.grid import Grid

POINTS = Grid(32, 32)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_alike_with_gradients(ours, theirs, *inputs):
    inputs = [tensor.requires_grad_() for tensor in inputs]
    results = ours(*inputs), theirs(*inputs)
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)
    pull = torch.randn_like(results[0])
    gradients = (torch.autograd.grad(result, inputs, pull) for result in results)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_the_warps_kernels_match_plain_pytorch_however_far_they_reach():
    displacement = 30 * torch.randn(2, 2, 12, 20)
    assert_alike_with_gradients(warp, warp_by_gathering, torch.randn(2, 12, 20), displacement)


def test_a_blown_up_displacement_spoils_its_own_member_only():
    displacement = torch.zeros(3, 2, 8, 8)
    displacement[0], displacement[1] = torch.nan, 1e30
    moved = warp(torch.ones(3, 8, 8), displacement)
    assert moved[0].isnan().all()
    torch.testing.assert_close(moved[2], torch.ones(8, 8))


def test_a_uniform_displacement_shifts_a_wave():
    def wave(along_x, along_y):
        cell = 2 * np.pi / 32
        return np.cos(3 * (POINTS.x - along_x * cell) + 5 * (POINTS.y[:, None] - along_y * cell))

    spline = torch.tensor(POINTS.to_nodal(POINTS.to_modal(wave(0, 0)) * prefilter(POINTS))).float()
    displacement = torch.tensor([2.3, -0.6])[None, :, None, None].expand(1, 2, 32, 32)
    np.testing.assert_allclose(warp(spline[None], displacement)[0], wave(2.3, -0.6), atol=1e-3)


def test_a_bent_path_stays_on_its_circle():
    assert_alike_with_gradients(bend, bend_by_rolling, torch.randn(2, 2, 12, 20))
    y, x = torch.meshgrid(2 * [torch.arange(-8.0, 8)], indexing="ij")
    straight = 0.3 * torch.stack([-y, x])[None]  # A rotation by 0.3 radians.

    def radius(displacement):
        return float((torch.stack([x, y]) - displacement[0]).norm(dim=0)[8, 12] / 4)

    assert radius(straight) == pytest.approx(np.hypot(1, 0.3))
    assert radius(bend(straight)) == pytest.approx(1, abs=0.0011)


@pytest.mark.parametrize(("grid", "leading"), [(POINTS, (2, 2)), (Grid(18, 13), (3,))])
def test_the_projects_transforms_match_pytorchs(grid, leading):
    kept = torch.from_numpy(grid.kept)
    assert_alike_with_gradients(
        lambda fields: to_modes(fields, grid, POINTS, 0.1) * kept,
        lambda fields: 0.1 * POINTS.resize(torch.fft.rfft2(fields), grid) * kept,
        torch.randn(*leading, *POINTS.shape),
    )
    spectra = torch.randn(*leading, *grid.modal_shape, dtype=torch.complex64)
    assert_alike_with_gradients(
        lambda spectra: to_points(spectra * kept, grid, POINTS, 0.1),
        lambda spectra: 0.1 * torch.fft.irfft2(grid.resize(spectra * kept, POINTS), norm="forward"),
        spectra,
    )
    spoiled = spectra.detach().clone()
    spoiled[1] = torch.nan
    fields = to_points(spoiled, grid, POINTS)
    assert fields[0].isfinite().all() and fields[2:].isfinite().all()
    to_modes(fields, grid, POINTS)
    assert to_points(spectra, grid, POINTS).isfinite().all()
