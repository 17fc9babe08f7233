"""From independent repeats to a probability with an interval."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from greyswan.flow.diagnostics import Fields

EXAMPLES = 8


@dataclass
class Examples:
    """A few events, each drawn with a chance in proportion to its weight."""

    generator: np.random.Generator
    kept: list[tuple[float, float, Fields]] = field(default_factory=list)

    def offer(self, values: np.ndarray, weights: np.ndarray, fields: Fields) -> None:
        """Those with the least exponential keys are a weighted sample (Efraimidis and Spirakis)."""
        keys = self.generator.exponential(size=len(values)) / weights
        for place in np.argsort(keys)[:EXAMPLES]:
            own = {name: array[place].copy() for name, array in fields.items()}
            self.kept.append((float(keys[place]), float(values[place]), own))
        self.kept = sorted(self.kept, key=lambda entry: entry[0])[:EXAMPLES]


@dataclass(frozen=True)
class Estimate:
    """The probability of passing each of some rising levels, the last of which was asked for.

    Attributes:
        worth: For each, how many independent events would give the same relative error.
        snapshots: How many were made in all.
    """

    levels: np.ndarray
    probability: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    worth: np.ndarray
    snapshots: int

    @classmethod
    def of_repeats(cls, levels: np.ndarray, repeats: np.ndarray, snapshots: int) -> "Estimate":
        """From unbiased estimates (repeat, level). They are skewed, so logs set the ends."""
        count, mean = len(repeats), repeats.mean(0)
        with np.errstate(invalid="ignore", divide="ignore"):
            error = repeats.std(0, ddof=1) / np.sqrt(count) / mean
            factor, worth = np.exp(stdtrit(count - 1, 0.975) * error), np.nan_to_num(error**-2.0)
        return cls(levels, mean, mean / factor, np.minimum(mean * factor, 1), worth, snapshots)
