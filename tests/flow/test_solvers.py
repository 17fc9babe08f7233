import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from greyswan.flow.equation import Equation
from greyswan.flow.grid import Grid
from greyswan.flow.kernel import KernelSolver
from greyswan.flow.plain import PlainSolver
from greyswan.flow.presets import Flow
from greyswan.flow.schemes import Problem


def exact(problem, grid):
    return PlainSolver(problem, grid, precision="float64")


def run(solver, flow, field, snapshots=1):
    grid = flow.problem.grid
    made = solver(flow.problem, grid)
    return made.advance(made.start(grid.to_modal(field)[None]), snapshots)[0]


@pytest.mark.parametrize("solver", [KernelSolver, exact])
def test_the_paper_flow_matches_py2d(solver, reference_data):
    start, expected = (
        np.load(reference_data / f"py2d_{name}.npy") for name in ("initial", "after_10")
    )
    np.testing.assert_allclose(
        run(solver, Flow(name="paper"), start, 10)[-1], expected, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("name", "size"), [("jets", 16), ("jets", 22), ("jets", 64), ("jets", 74), ("paper", 16)]
)
def test_the_kernel_matches_the_plain_solver(name, size, smooth_field):
    flow = Flow(name=name, grid=size, forcing=(3, 2))
    field = smooth_field(flow.problem.grid, seed=size)
    np.testing.assert_allclose(
        run(KernelSolver, flow, field, 3), run(exact, flow, field, 3), atol=2e-4
    )


def test_the_kernel_is_right_with_narrow_vectors(tmp_path):
    test = f"{__file__}::test_the_kernel_matches_the_plain_solver[jets-22]"
    generic = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "-avx",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-n0", test], env=os.environ | generic, capture_output=True
    )
    assert result.returncode == 0, result.stdout


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_matches_the_cpu(smooth_field):
    flow, field = Flow(), smooth_field(Grid(64, 64))
    on_gpu = run(
        lambda problem, grid: PlainSolver(problem, grid, device="cuda", batch=4), flow, field, 3
    )
    np.testing.assert_allclose(on_gpu, run(exact, flow, field, 3), atol=2e-4)


def test_jets_is_fourth_order(smooth_field):
    field = smooth_field(Grid(32, 32))
    coarse, medium, fine = (
        run(exact, Flow(grid=32, step=dt), field, 3)[-1] for dt in (0.01, 0.005, 0.0025)
    )
    assert np.log2(
        np.linalg.norm(coarse - medium) / np.linalg.norm(medium - fine)
    ) == pytest.approx(4, abs=0.1)


@pytest.mark.parametrize("size", [16, 22, 32, 34, 64])
def test_advection_conserves_energy_and_enstrophy(size):
    problem = Problem(equation=Equation(forcing=(0, 0)), size=size)
    grid = problem.grid
    omega = grid.to_modal(np.random.default_rng(size).normal(size=grid.shape))
    tendency = exact(problem, grid).tendency(torch.tensor(omega[None]))[0][0].numpy()
    transfer = (omega.conj() * tendency).real * grid.multiplicity
    for weight in (1, grid.inverse_k2):
        assert abs((transfer * weight).sum()) < 1e-12 * abs(transfer * weight).sum()


@pytest.mark.parametrize(
    ("name", "size", "sign"), [("jets", 32, 1), ("jets", 64, 1), ("paper", 64, -1)]
)
def test_forcing_spins_a_fluid_up_from_rest_at_the_right_rate(name, size, sign):
    field = run(KernelSolver, Flow(name=name, grid=size, spacing=1e-4), np.zeros((size, size)))[0]
    assert field[0, 0] / 1e-4 == pytest.approx(8 * sign, rel=1e-3)
    assert abs(field).max() / 1e-4 == pytest.approx(8, rel=1e-3)


@pytest.mark.parametrize(("name", "rate"), [("jets", 0.102), ("paper", 0.002)])
def test_a_rossby_wave_decays_as_its_scheme_implies(name, rate):
    flow = Flow(name=name, grid=16, forcing=(0, 0))
    fields = run(KernelSolver, flow, 1e-3 * np.cos(flow.problem.grid.x) * np.ones((16, 1)), 101)
    assert np.log(fields[0].std() / fields[-1].std()) / 6 == pytest.approx(rate, abs=5e-5)
    assert flow.problem.slowest_decay() == pytest.approx(rate, abs=5e-5)


def test_rossby_waves_of_jets_run_west():
    flow = Flow(grid=16, forcing=(0, 0), drag=0, reynolds=np.inf)
    x = flow.problem.grid.x * np.ones((16, 1))
    np.testing.assert_allclose(
        run(KernelSolver, flow, np.cos(2 * x))[0], np.cos(2 * x + 10 * 0.06), atol=1e-5
    )


@pytest.mark.parametrize(("spacing", "steps"), [(0.35, 700), (0.06, 120), (0.0601, 121)])
def test_steps_per_snapshot_are_not_truncated(spacing, steps):
    assert Flow(name="paper", spacing=spacing).problem.ladder[0].tolist() == [steps]


def test_the_step_follows_a_fast_flow(smooth_field):
    field = smooth_field(Grid(32, 32), size=80)
    automatic, fine = (
        run(KernelSolver, Flow(grid=32, step=step), field)[0] for step in (None, 1e-4)
    )
    assert np.linalg.norm(automatic - fine) < 0.05 * np.linalg.norm(fine)
    assert np.isnan(run(KernelSolver, Flow(grid=32, step=0.01), field, 5)[-1]).all()


def test_members_of_a_batch_keep_their_own_steps(smooth_field):
    flow = Flow(grid=16)
    grid = flow.problem.grid
    fields = np.stack([smooth_field(grid, size=size) for size in (1, 60)])
    solver = PlainSolver(flow.problem, grid, precision="float64", batch=3)
    together = solver.advance(solver.start(grid.to_modal(fields)), 2)
    np.testing.assert_allclose(
        together, [run(exact, flow, field, 2) for field in fields], atol=1e-9
    )


@pytest.mark.parametrize(
    ("name", "forcing"), [("jets", (4, 4)), ("paper", (3, 2)), ("jets", (0, 3)), ("jets", (5, 0))]
)
def test_declared_symmetries_commute_with_the_solver(name, forcing, smooth_field):
    flow = Flow(name=name, grid=22, forcing=forcing, step=0.005)
    grid = flow.problem.grid
    field = smooth_field(grid)

    def images(of):
        spectra = np.repeat(grid.to_modal(of)[None], 12, axis=0)
        return grid.to_nodal(flow.symmetries.random_images(grid, spectra, np.random.default_rng(0)))

    assert len(np.unique(images(field).round(6), axis=0)) > 3
    later = [run(exact, flow, image)[0] for image in images(field)]
    np.testing.assert_allclose(later, images(run(exact, flow, field)[0]), atol=1e-8)


def test_a_reflection_can_be_undone(smooth_field):
    grid, symmetries = Grid(16, 16), Flow(forcing=(3, 2)).symmetries
    spectrum = grid.to_modal(smooth_field(grid))
    image = symmetries.reflect(grid, spectrum)
    np.testing.assert_allclose(symmetries.reflect(grid, image, back=True), spectrum, atol=1e-12)
