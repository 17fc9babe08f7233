"""The drift of the tails from the first generation to the tenth, with less sampling error.

    python benchmarks/drift.py LINEAGE STRATEGY...

LINEAGE is a folder that `collapse` wrote. It scores R = 1,000 from 10,000 samples, so from only 10
in each tail. This draws six times as many, with other noise.
"""

import sys
from pathlib import Path

import greyswan
from greyswan.commands.judging import Subject
from greyswan.stats.collapse import drift


def portrait(generation):
    size = {"members": 2, "snapshots": 30_000, "extremes_only": True}
    greyswan.sample(generation / "model", generation / "drift.zarr", seed=1, **size)
    return Subject(generation / "drift.zarr").portrait


if __name__ == "__main__":
    lineage, first = Path(sys.argv[1]), portrait(Path(sys.argv[1]) / "gen-1")
    for strategy in sys.argv[2:]:
        found = drift(portrait(lineage / strategy / "gen-10"), first, 1000)
        print(f"{strategy}: {found['tails']:.2%}", flush=True)
