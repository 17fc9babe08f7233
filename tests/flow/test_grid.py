import numpy as np
import pytest

from greyswan.flow.diagnostics import complete, velocity_and_power
from greyswan.flow.grid import Grid


@pytest.mark.parametrize(
    ("field", "energy"),
    [
        (lambda x, y: np.cos(3 * x) + 0 * y, 0.25),
        (lambda x, y: np.cos(3 * y) + 0 * x, 0.25),
        (lambda x, y: 3 + 0 * x * y, 4.5),
        (lambda x, y: np.cos(8 * x) + 0 * y, 0.5),
    ],
)
def test_spectra_obey_parseval(field, energy):
    grid = Grid(16, 16)
    power = grid.power(field(grid.x, grid.y[:, None])) / 2
    assert grid.shell_sums(power).sum() == pytest.approx(energy)
    assert grid.zonal_sums(power).sum() == pytest.approx(energy)


def test_velocity_of_a_wave_on_an_oblong_grid():
    grid = Grid(6, 10)
    u, v = grid.velocity(np.cos(2 * grid.x) * np.ones((6, 1)))
    np.testing.assert_allclose(u, 0, atol=1e-12)
    np.testing.assert_allclose(v, np.sin(2 * grid.x) / 2 * np.ones((6, 1)), atol=1e-12)


# Powers of two, mixed and odd factors, a large prime factor, a prime, and oblongs.
@pytest.mark.parametrize("shape", [(64, 64), (6, 10), (45, 28), (74, 37), (150, 18)])
def test_the_tuned_transforms_equal_numpys(shape):
    grid = Grid(*shape)
    vorticity = np.random.default_rng(1).normal(size=(3, *shape))
    u, v, power = velocity_and_power(vorticity)
    np.testing.assert_allclose([u, v], grid.velocity(vorticity), atol=2e-6)
    np.testing.assert_allclose(
        power, (abs(grid.to_modal(vorticity)) ** 2).sum(0), rtol=1e-4, atol=1e-8
    )


def test_either_set_of_fields_gives_the_other(smooth_field):
    vorticity = smooth_field(Grid(16, 16))[None].astype("f4")
    fields, power = complete({"vorticity": vorticity})
    again, power_again = complete({"u": fields["u"], "v": fields["v"]})
    np.testing.assert_allclose(again["vorticity"], vorticity, atol=1e-4)
    np.testing.assert_allclose(power_again, power, rtol=1e-3, atol=1e-8)
