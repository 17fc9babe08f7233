"""A source that each of a cluster's workers builds for itself, on its own device."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from greyswan.cluster import Cluster, run
from greyswan.flow.diagnostics import Fields
from greyswan.records.streaming import Source
from greyswan.stats.summary import Arrays


@dataclass(frozen=True)
class _Recipe:
    make: Callable[[], Source] = field(compare=False)
    token: uuid.UUID = field(default_factory=uuid.uuid4)

    def sizes(self) -> tuple[int, int, Mapping[str, float]]:
        source = _built(self)
        return source.group, source.block, source.largest


@lru_cache(maxsize=8)
def _built(recipe: _Recipe) -> Source:
    return recipe.make()


class Rebuilt:
    """Its sizes are those that a worker finds."""

    def __init__(self, make: Callable[[], Source], cluster: Cluster, folder: Path) -> None:
        self.recipe = _Recipe(make)
        ((self.group, self.block, self.largest),) = run([self.recipe.sizes], cluster, folder, "cpu")

    def start(self, members: range) -> Arrays:
        return _built(self.recipe).start(members)

    def advance(self, state: Arrays, members: range, first: int, count: int) -> Fields:
        return _built(self.recipe).advance(state, members, first, count)
