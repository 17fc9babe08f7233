"""A long run's return levels beside the reference for its flow, from R = 2 to 10,000."""

import argparse
import csv
import tomllib
from pathlib import Path

import numpy as np

import greyswan
from greyswan.flow.diagnostics import FIELDS
from greyswan.stats.return_periods import Tail
from greyswan.stats.summary import extremes_of, sign

REFERENCES = Path(__file__).parents[1] / "tests" / "data"
PERIODS = [2, 10, 100, 1_000, 10_000]
EXTREMES = extremes_of(FIELDS)


def reference(file, column, **wanted):
    with (REFERENCES / file).open() as lines:
        rows = [row for row in csv.DictReader(lines) if wanted.items() <= row.items()]
    table = {
        (f"{row['variable']}_{row['tail']}", float(row["return_period"])): float(row[column])
        for row in rows
    }
    return np.array([[table[extreme, period] for period in PERIODS] for extreme in EXTREMES])


def standard_errors(record):
    generator, errors = np.random.default_rng(0), []
    for extreme in EXTREMES:
        peaks = sign(extreme) * record[extreme].values
        errors.append(
            np.std(
                [Tail(generator.choice(peaks, len(peaks))).level(PERIODS) for _ in range(100)], 0
            )
        )
    return np.array(errors)


def steady_members(record):
    """Those whose strong and weak jets never swap: the zonal flow's mode 2 keeps its sign."""
    mode = np.fft.rfft(record["zonal_u"].values)[..., 2]
    blocks = np.array([block.mean(1) for block in np.array_split(mode, 25, axis=1)])
    return np.flatnonzero(((blocks * blocks.mean(0).conj()).real > 0).all(0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record")
    path = parser.parse_args().record
    record = greyswan.open_record(path)
    is_paper = tomllib.loads(record.attrs["flow"])["name"] == "paper"
    (found,) = greyswan.evaluate(path, anomalies=is_paper)["emulations"]

    def ours(key, found=found):
        return np.array([found[key][extreme][: len(PERIODS)] for extreme in EXTREMES])

    def row(title, values, spec):
        print(
            f"| {title} | " + " | ".join(format(value, spec) for value in abs(values).max(0)) + " |"
        )

    print(
        "| worst of six tails at R = | "
        + " | ".join(f"{period:,}" for period in PERIODS)
        + " |\n"
        + "|---" * 6
        + "|"
    )
    if is_paper:
        for title, key, anomaly in (
            ("raw fields", "levels", "0"),
            ("anomalies", "anomaly_levels", "1"),
        ):
            row(
                title,
                ours(key) / reference("paper_truth_levels.csv", "level", anomaly=anomaly) - 1,
                ".2%",
            )
        if len(steady := steady_members(record)):
            (part,) = greyswan.evaluate(record.isel(member=steady), anomalies=True)["emulations"]
            theirs = reference("paper_truth_levels.csv", "level", anomaly="1")
            title = f"anomalies of the {len(steady)} members whose jets never swap"
            row(title, ours("anomaly_levels", part) / theirs - 1, ".2%")
    else:
        theirs, errors = (
            reference("jets_levels.csv", column) for column in ("level", "standard_error")
        )
        row("relative difference", ours("levels") / theirs - 1, ".2%")
        row(
            "in standard errors of the difference",
            (ours("levels") - theirs) / np.hypot(errors, standard_errors(record)),
            ".1f",
        )


if __name__ == "__main__":
    main()
