import numpy as np
import pytest
import scipy.signal
import scipy.stats

from greyswan.fields.declaration import Declaration
from greyswan.flow.diagnostics import complete
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries
from greyswan.stats import climate
from greyswan.stats.flow_summary import FlowSummariser
from greyswan.stats.forecasts import ensemble_scores
from greyswan.stats.novelty import NearestSnapshot
from greyswan.stats.summary import LEAD

GRID, SYMMETRIES = Grid(16, 16), Symmetries.of_forcing(4, 2)


def noise(count, seed=0):
    return GRID.to_nodal(
        GRID.to_modal(np.random.default_rng(seed).normal(size=(count, 16, 16)))
    ).astype("f4")


def all_images(field):
    """The group of SYMMETRIES, written out in cells."""
    mirrored = np.roll(-np.roll(field[..., ::-1, :], 1, -2), (4, 2), (-2, -1))
    return np.array(
        [
            np.roll(f, (y, x), (-2, -1))
            for f in (field, mirrored)
            for y in (0, 8)
            for x in (0, 4, 8, 12)
        ]
    )


def summarise(fields, block):
    domain = Declaration(grid=GRID, spacing=1, symmetries=Symmetries()).domain
    summariser = FlowSummariser(domain, len(fields), ("vorticity",), sequential=True, measures={})
    summary = summariser.start()
    for first in range(0, len(fields), block):
        summariser.add(summary, {"vorticity": fields[first : first + block]}, first)
    return summariser.finish(summary)


@pytest.mark.parametrize("block", [1, 3, 64, 300])
def test_a_streamed_summary_equals_one_pass(block):
    fields = noise(300)
    for time, size in ((62, 30), (65, 40), (130, 20), (200, 35), (280, 10)):
        fields[time, 3, 5] = size
    summary = summarise(fields, block)
    assert summary["strongest_snapshot"][0].tolist() == [65, 200, 130]
    np.testing.assert_array_equal(summary["strongest_vorticity"][0, 0], fields[[65 - LEAD, 65]])
    np.testing.assert_allclose(summary["time_mean"][0], fields.mean(0), atol=1e-5)
    np.testing.assert_allclose(summary["zonal_u"], GRID.velocity(fields)[0].mean(-1), atol=1e-5)
    cells = np.bincount(fields.reshape(300, -1).argmin(1), minlength=256)
    np.testing.assert_array_equal(summary["extreme_count"][1].ravel(), cells)


@pytest.mark.parametrize("unit", [1e-7, 1, 3e5])
def test_densities_need_no_range_in_advance(unit):
    fields = np.random.default_rng(0).normal(0.5, 1, size=(512, 16, 16)).astype("f4") * np.float32(
        unit
    )
    edges = np.linspace(-1.5, 2.5, 9)
    found = climate.density(summarise(fields, 512)["histogram"][0], unit * edges) * unit
    np.testing.assert_allclose(found, np.diff(scipy.stats.norm(0.5).cdf(edges)) / 0.5, rtol=0.04)


def test_nearest_distances_equal_a_search_through_every_image():
    samples, snapshots = noise(5), noise(30, seed=1)
    samples[0] = all_images(snapshots[17])[11]
    search = NearestSnapshot(GRID, SYMMETRIES, samples)
    search.add(snapshots[:10])
    search.add(snapshots[10:])
    images = all_images(snapshots).reshape(-1, 1, 16, 16)
    np.testing.assert_allclose(search.distances, (images - samples).std((2, 3)).min(0), atol=2e-3)


def test_members_in_different_regimes_are_pooled_by_symmetry():
    fields = np.stack(list(complete({"vorticity": all_images(noise(1)[0])})[0].values()), axis=1)
    for member in (0, 13):
        np.testing.assert_allclose(
            climate.symmetric_mean(GRID, SYMMETRIES, fields[[member]]), fields.mean(0), atol=1e-5
        )
    aligned = climate.aligned_mean(GRID, SYMMETRIES, fields[:, 1], fields[5, 1])
    np.testing.assert_allclose(aligned.mean(-1), fields[5, 1].mean(-1), atol=1e-6)
    alone = climate.symmetric_mean(GRID, Symmetries(), fields[:1])
    np.testing.assert_allclose(alone, fields[0], atol=1e-5)


def test_autocorrelation_of_a_red_process():
    series = (
        scipy.signal.lfilter(
            [1], [1, -0.8], np.random.default_rng(0).normal(size=(4, 5000, 8)), axis=1
        )
        + 7
    )
    np.testing.assert_allclose(climate.autocorrelation(series)[:6], 0.8 ** np.arange(6), atol=0.02)


def test_drift_and_divergence_of_known_cases():
    assert climate.drift(np.repeat([[2.0, 9, 9, 9, 3]], 4, axis=1)) == pytest.approx(0.5)
    u = np.sin(GRID.y)[:, None] + 0.1 * np.sin(2 * GRID.x)
    assert climate.relative_divergence(GRID, u, 0 * u) == pytest.approx(0.2)


def test_a_calibrated_ensemble_has_its_known_scores():
    values = np.random.default_rng(0).normal(size=(5, 200_000))
    scores = ensemble_scores(values[:4], values[4])
    assert scores == pytest.approx(
        {"error": 1.25**0.5, "spread": 1.25**0.5, "crps": np.pi**-0.5}, rel=0.01
    )
