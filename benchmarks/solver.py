"""`greyswan simulate --extremes-only` beside Exponax, each on one core. Prints a Markdown table.

greyswan's time is the whole command's: start-up, spin-up, statistics and writing included.
"""

import argparse
import tempfile
import tomllib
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


def in_turn(peer, grid, members, snapshots, peer_snapshots):
    """Each one's milliseconds for a snapshot that is kept, and those made for each one kept."""
    with tempfile.TemporaryDirectory() as out:
        sizes = "--grid", grid, "--members", members, "--snapshots", snapshots
        seconds, *_ = greyswan("simulate", out, *sizes, "--extremes-only", one_core=True)
        spin_up = tomllib.loads(Path(out, "settings.toml").read_text())["spin_up"]
    theirs = float(run(*peer, grid, members, peer_snapshots, one_core=True)[2])
    return 1e3 * seconds / (members * snapshots), 1e3 * theirs, 1 + spin_up / snapshots


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="a Python that has Exponax")
    parser.add_argument("--grids", type=int, nargs="+", default=[32, 64, 128, 256])
    parser.add_argument("--rounds", type=int, default=2, help="the best of each side is taken")
    given = parser.parse_args()
    peer = given.peer, Path(__file__).with_name("exponax_peer.py")
    with tempfile.TemporaryDirectory() as folder:
        tiny = "--snapshots", 1, "--spin-up", 0
        for name in ("first", "second"):
            seconds, *_ = greyswan(
                "simulate", f"{folder}/{name}", *tiny, NUMBA_CACHE_DIR=f"{folder}/cache"
            )
            print(f"One snapshot, {name} run on a new machine: {seconds:.1f} s")
        print(
            "\n| grid | members x snapshots | greyswan, ms | Exponax, ms | ratio | with spin-up |"
        )
        for case in (case for case in CASES if case[0] in given.grids):
            grid, members, snapshots, _ = case
            greyswan("simulate", f"{folder}/{grid}-warm", "--grid", grid, *tiny)
            rounds = [in_turn(peer, *case) for _ in range(given.rounds)]
            ours, theirs, made = map(min, zip(*rounds, strict=True))
            print(
                f"| {grid} | {members} x {snapshots:,} | {ours:.3f} | {theirs:.2f} | "
                f"{theirs / ours:.1f} | {theirs / ours * made:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
