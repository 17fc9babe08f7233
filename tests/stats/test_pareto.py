import numpy as np
import pytest
from scipy.stats import genpareto

from greyswan.stats.pareto import extrapolate
from greyswan.stats.return_periods import Tail


@pytest.mark.parametrize(("shape", "unit"), [(-0.2, 1), (0, 1e-6), (0.1, 1e4)])
def test_a_pareto_tail_is_extrapolated_past_the_sample(shape, unit):
    peaks = unit * genpareto.rvs(shape, size=100_000, random_state=0)
    periods = np.array([1e3, 1e6])
    expected = unit * genpareto.isf(1 / periods, shape)
    np.testing.assert_allclose(extrapolate(Tail([peaks]), periods), expected, rtol=0.1)
