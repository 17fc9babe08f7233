"""`greyswan simulate --extremes-only` beside Exponax, each on one core. Prints a Markdown table.

greyswan's time is the whole command's: start-up, spin-up, statistics and writing included.
"""

import argparse
import tempfile
from pathlib import Path

from measuring import greyswan, run

# Grid, members, snapshots per member, and those that Exponax is timed over.
CASES = [
    (64, 16, 20_000, 100),
    (64, 1, 50_000, 1_000),
    (32, 1, 200_000, 4_000),
    (128, 1, 12_000, 100),
    (256, 1, 3_000, 20),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="a Python that has Exponax")
    peer = parser.parse_args().peer, Path(__file__).with_name("exponax_peer.py")
    with tempfile.TemporaryDirectory() as folder:
        tiny = "--snapshots", 1, "--spin-up", 0
        for name in ("first", "second"):
            seconds, *_ = greyswan(
                "simulate", f"{folder}/{name}", *tiny, NUMBA_CACHE_DIR=f"{folder}/cache"
            )
            print(f"One snapshot, {name} run on a new machine: {seconds:.1f} s")
        print(
            "\n| grid | members x snapshots | greyswan, ms | Exponax, "
            "ms | ratio |\n|---|---|---|---|---|"
        )
        for grid, members, snapshots, peer_snapshots in CASES:
            out, common = f"{folder}/{grid}-{members}", ("--grid", grid, "--extremes-only")
            greyswan("simulate", f"{out}-warm", *common, *tiny)
            seconds, *_ = greyswan(
                "simulate",
                out,
                *common,
                "--members",
                members,
                "--snapshots",
                snapshots,
                one_core=True,
            )
            ours = 1e3 * seconds / (members * snapshots)
            theirs = 1e3 * float(run(*peer, grid, members, peer_snapshots, one_core=True)[2])
            print(
                f"| {grid} | {members} x {snapshots:,} | {ours:.3f} | {theirs:.2f} | "
                f"{theirs / ours:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
