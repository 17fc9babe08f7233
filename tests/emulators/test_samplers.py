import pytest
import torch

from greyswan.emulators.samplers import SAMPLERS, linear_schedule, subsequence


def normal(count):
    generator = torch.Generator().manual_seed(0)
    return lambda: torch.randn(count, generator=generator)


@pytest.mark.parametrize(
    ("sampler", "steps"),
    [("ancestral", 1000), ("few-step", 1), ("few-step", 7), ("multistep", 7)],
)
def test_the_exact_model_of_a_gaussian_gives_its_tails_unclipped(sampler, steps):
    _, angles = subsequence(linear_schedule(), steps)
    samples = SAMPLERS[sampler](lambda y, step: torch.zeros_like(y), angles, normal(100_000))
    assert float(samples.std()) == pytest.approx(1, abs=0.012)
    assert float((samples.abs() > 3).float().mean()) == pytest.approx(0.0027, abs=0.0006)


@pytest.mark.parametrize(
    ("sampler", "steps"), [("ancestral", 1000), ("few-step", 200), ("multistep", 100)]
)
def test_the_exact_model_of_two_peaks_gives_both(sampler, steps):
    _, angles = subsequence(linear_schedule(), steps)

    def slope(y, step):  # Of peaks at ±0.8, each with deviation 0.6.
        cos, sin = angles[step].cos(), angles[step].sin()
        variance = 0.36 * cos**2 + sin**2
        centre = 0.8 * torch.tanh(0.8 * cos * y / variance)
        pull = (y - cos * centre) / variance
        return cos * sin * pull - sin * (centre + 0.36 * cos * pull)

    samples = SAMPLERS[sampler](slope, angles, normal(50_000))
    assert float(samples.square().mean()) == pytest.approx(1, abs=0.03)
    assert float(samples.pow(4).mean()) == pytest.approx(
        0.8**4 + 6 * 0.64 * 0.36 + 3 * 0.36**2, rel=0.05
    )


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("steps", [7, 53, 1000])
def test_fewer_steps_start_at_the_top_and_end_clean(sampler, steps):
    schedule, calls = linear_schedule(), []
    places, angles = subsequence(schedule, steps)

    def slope(y, step):  # Of data that is always 0.5.
        calls.append(int(places[step]))
        return (angles[step].cos() * y - 0.5) / angles[step].sin()

    samples = SAMPLERS[sampler](slope, angles, normal(100))
    assert len(set(calls)) == len(calls) == steps
    assert calls == sorted(calls, reverse=True) and (calls[0], calls[-1]) == (999, 0)
    torch.testing.assert_close(samples, torch.full((100,), 0.5), atol=1e-3, rtol=0)


def test_the_schedule_is_ddpms():
    signal = linear_schedule().double().cos() ** 2
    assert float(signal[0]) == pytest.approx(1 - 1e-4)
    assert float(signal[-1]) == pytest.approx(4.036e-5, rel=1e-3)
