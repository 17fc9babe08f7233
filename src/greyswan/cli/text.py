"""Results as lines for a terminal."""

import textwrap
from pathlib import Path
from typing import Any

from greyswan.progress import duration


def describe_record(path: Path, record: Any) -> str:
    sizes = record.sizes
    return (
        f"{path}: {sizes['member']} x {sizes['time']:,} snapshots on {sizes['y']} x "
        f"{sizes['x']} points"
    )


def describe_evaluation(numbers: dict[str, Any], report: Path | None) -> str:
    from greyswan.stats.verdict import QUESTIONS, tail_name

    lines = []
    for emulation in numbers["emulations"]:
        lines.append(
            f"{emulation['name']} ({emulation['kind']}, {emulation['snapshots']:,} snapshots)"
        )
        for key, found in emulation["verdict"].items():
            lines.append(
                _paragraph(f"{QUESTIONS[key]} {found['answer'].upper()}. {found['reason']}")
            )
        if test := emulation.get("back_test"):
            counts = (
                f"{tail_name(name)} {t['predicted']:.1f} of {t['held_out']}"
                + " (inconsistent)" * (not t["consistent"])
                for name, t in test["tails"].items()
            )
            lines.append(
                _paragraph(f"Back-test. Held-out snapshots foreseen: {', '.join(counts)}.")
            )
    if numbers["cannot_know"]:
        lines += ["Not known", *map(_paragraph, numbers["cannot_know"])]
    return "\n".join(
        [*lines, f"Report: {report}" if report else "Add --report FILE.html for the figures."]
    )


def describe_levels(numbers: dict[str, Any], report: Path | None) -> str:
    fit, unit = numbers["parameters"], numbers["unit"]
    if numbers["method"] == "gev":
        data = f"GEV on {numbers['blocks']:,} block {numbers['tail']}ima"
    else:
        side = "above" if numbers["tail"] == "max" else "below"
        data = f"GPD on {numbers['exceedances']:,} exceedances {side} {numbers['threshold']:.6g}"
        if numbers["run_length"] is not None:
            data += f", as {numbers['fitted']:,} events (run length {numbers['run_length']})"
        if numbers["extremal_index"]:
            data += f"; extremal index {numbers['extremal_index']:.2f}"
    lines = [
        f"{numbers['observable']}: {data}",
        f"location {fit['location']:.6g}, scale {fit['scale']:.5g}, shape {fit['shape']:.3f}",
    ]
    for row in numbers["levels"]:
        level = f"{row['level']:.5g} {numbers['units']}".removesuffix(" 1").strip()
        lines.append(
            f"{row['return_period']:>8,.10g} {unit}: {level}, "
            f"95% interval {row['lower']:.5g} to {row['upper']:.5g}"
        )
        if between := row["time_between_events"]:
            lines[-1] += (
                f"; separate events {float(f'{between:.3g}'):,.10g} {numbers['time_unit']} apart"
            )
    return "\n".join([*lines, *numbers["notes"], *([f"Report: {report}"] if report else [])])


def describe_rare(numbers: dict[str, Any], out: Path | None) -> str:
    side = "above" if numbers["tail"] == "max" else "below"
    whose = "the flow's" if numbers["of"] == "flow" else "the emulator's own, not its system's"
    return "\n".join(
        [
            f"{numbers['observable']} is {side} {numbers['level']:g} with probability "
            f"{numbers['probability']:.2e} a snapshot (95% interval {numbers['lower']:.2e} to "
            f"{numbers['upper']:.2e}).",
            f"That probability is {whose}.",
            f"Method: {numbers['method']}, {numbers['snapshots']:,} snapshots, effective sample "
            f"size {numbers['effective_sample_size']:.0f}.",
            f"Examples: {out}" if out else "Add --out FILE.nc for example fields.",
        ]
    )


def describe_tasks(numbers: dict[str, Any]) -> str:
    tasks = numbers["tasks"]
    width = max(len(task["name"]) for task in tasks)
    lines = [
        f"{task['name']:{width}}  "
        + (
            "done"
            if task["done"]
            else f"{duration(task['seconds']):>12}  {task['bytes'] / 1e6:9,.0f} MB"
        )
        for task in tasks
    ]
    total = (
        f"To do: about {duration(numbers['seconds'])} on this machine, "
        f"and {numbers['bytes'] / 1e9:,.1f} GB."
    )
    return "\n".join([*lines, total, *numbers["notes"]])


def describe_study(numbers: dict[str, Any], out: Path) -> str:
    lines = []
    for run in numbers["runs"]:
        score = run["tail_error"]
        error = (
            f"tail error {score['mean']:.1%} (worst {score['worst']:.1%}) at R = "
            f"{score['return_period']:,}"
            if score
            else "not scored"
        )
        lines.append(f"{run['name']}: {error}, {run['lost_members']} lost")
    for run in numbers["collapse"]:
        lines += [f"{run['name']}, {line}" for line in _fates(run)]
    return "\n".join([*lines, f"Report: {out / 'report.html'}", f"Figures: {out / 'figures.pdf'}"])


def describe_collapse(numbers: dict[str, Any], out: Path) -> str:
    return "\n".join([*_fates(numbers), f"Report: {out / 'report.html'}"])


def _fates(numbers: dict[str, Any]) -> list[str]:
    from greyswan.stats.verdict import size_of

    lines = []
    for name, chain in numbers["strategies"].items():
        end, last = chain["collapse"], chain["generations"][-1]
        fate = f"collapses at generation {end['generation']} ({end['cause']})" if end else None
        lines.append(f"{name}: {fate or 'no collapse'}")
        if last["drift"]:
            size = size_of(last["drift"]["tails"], numbers["error_unit"] == "relative")
            lines[-1] += f"; tails drift {size} by {last['name']}"
    return lines


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="      ")
