"""One command for each public function. Options left out take that function's defaults."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import greyswan
from greyswan.cli.options import (
    BestOf,
    Cluster,
    Data,
    Device,
    Epochs,
    ExtremesOnly,
    Json,
    Kind,
    LearningRate,
    Minutes,
    Model,
    Observable,
    Out,
    Overwrite,
    Period,
    Report,
    Seed,
    Snapshots,
    Steps,
    Tail,
    Velocity,
    Width,
)
from greyswan.cli.text import (
    describe_collapse,
    describe_evaluation,
    describe_levels,
    describe_rare,
    describe_record,
    describe_study,
    describe_tasks,
)

app = typer.Typer(
    help="How rare is an extreme that a short record has never seen, and can an emulator tell?",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value for name, value in options.items() if value is not None and name != "as_json"
    }


@app.command()
def simulate(
    out: Out,
    flow: Annotated[
        str | None, Option(help="jets (accurate; the default) or paper (py2d's scheme).")
    ] = None,
    snapshots: Snapshots = None,
    members: Annotated[int | None, Option(help="Independent runs; 1 by default.")] = None,
    seed: Seed = None,
    grid: Annotated[
        int | None, Option(help="Points a side, even, from 16 to 512; 64 by default.")
    ] = None,
    observe: Annotated[
        int | None, Option(help="Record only the modes of a grid with this side.")
    ] = None,
    initial: Annotated[
        Path | None, Option(help="A .npy file of vorticity, (y, x), to start from.")
    ] = None,
    cold_start: Annotated[
        bool, Option("--cold-start", help="Start from noise, never a shipped state.")
    ] = False,
    spin_up: Annotated[
        int | None, Option(help="Snapshots to discard; by default enough to forget the start.")
    ] = None,
    extremes_only: ExtremesOnly = False,
    velocity: Velocity = False,
    observable: Observable = None,
    reynolds: Annotated[float | None, Option(help="500 by default.")] = None,
    drag: Annotated[float | None, Option(help="0.1 by default.")] = None,
    beta: Annotated[float | None, Option(help="20 by default.")] = None,
    forcing: Annotated[
        str | None, Option(metavar="KX,KY", help="Wavenumbers, 0 for none; 4,4 by default.")
    ] = None,
    spacing: Annotated[
        float | None, Option(help="Time between snapshots; 0.06 by default.")
    ] = None,
    step: Annotated[
        float | None, Option(help="The longest time step; by default it suits the flow.")
    ] = None,
    backend: Annotated[
        str | None, Option(help="numba (the default for float32 on a CPU) or torch.")
    ] = None,
    device: Annotated[str | None, Option(help="cpu (the default), cuda, ...")] = None,
    precision: Annotated[str | None, Option(help="float32 (the default) or float64.")] = None,
    threads: Annotated[
        int | None, Option(help="Members to run at once; one per core by default.")
    ] = None,
    cluster: Cluster = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate two-dimensional turbulence into a record."""
    options = _given(locals())
    if forcing is not None:
        options["forcing"] = forcing.split(",")
    print(describe_record(out, greyswan.simulate(**options)))


@app.command()
def dataset(
    name: Annotated[str, Argument(help="A, B, A10x or truth.")],
    out: Out,
    overwrite: Overwrite = False,
) -> None:
    """Simulate one of the paper's datasets."""
    print(describe_record(out, greyswan.dataset(name, out, overwrite=overwrite)))


@app.command()
def convert(
    source: Annotated[
        list[Path],
        Argument(
            help="NetCDF, Zarr, HDF5, .npy, .npz, MATLAB or CSV; "
            "several files or their folder; or a py2d run."
        ),
    ],
    out: Out,
    variables: Annotated[
        str | None, Option(metavar="A,B", help="Those to keep, or names for a bare array's.")
    ] = None,
    dims: Annotated[
        str | None,
        Option(metavar="time,y,x", help="Each axis in order: time, y, x, member or another name."),
    ] = None,
    select: Annotated[
        str | None,
        Option(
            metavar="level=850", help="One entry of another axis; by default each is a variable."
        ),
    ] = None,
    period: Period = None,
    periodic: Annotated[
        str | None, Option(metavar="x,y", help="The axes that wrap round, or none.")
    ] = None,
    spacing: Annotated[
        float | None, Option(help="Time between snapshots that have no dates.")
    ] = None,
    symmetries: Annotated[
        str | None,
        Option(
            metavar="x,y=4,mirror", help="Any shift along x, quarters along y, a flow's mirror."
        ),
    ] = None,
    extremes_only: ExtremesOnly = False,
    overwrite: Overwrite = False,
) -> None:
    """Copy your data into a record, saying what it does not say itself."""
    print(describe_record(out, greyswan.convert(**_given(locals()))))


@app.command()
def train(
    data: Data,
    out: Annotated[Path, Argument(metavar="MODEL", help="The model folder to write.")],
    kind: Kind = None,
    model: Model = None,
    minutes: Minutes = None,
    epochs: Epochs = None,
    steps: Steps = None,
    seed: Seed = None,
    best_of: BestOf = None,
    width: Width = None,
    learning_rate: LearningRate = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a diffusion emulator on a record."""
    print(greyswan.train(**_given(locals())))


@app.command()
def sample(
    model: Annotated[Path, Argument(help="A folder that train wrote.")],
    out: Out,
    snapshots: Snapshots = None,
    members: Annotated[int | None, Option(help="Independent runs; 16 by default.")] = None,
    seed: Seed = None,
    initial: Annotated[
        Path | None, Option(help="A record to carry on from, or a .npy file of vorticity.")
    ] = None,
    spin_up: Annotated[
        int | None, Option(help="Snapshots that a dynamic emulator discards; 200 by default.")
    ] = None,
    extremes_only: ExtremesOnly = False,
    velocity: Velocity = False,
    observable: Observable = None,
    sampler: Annotated[
        str | None, Option(help="few-step, multistep or ancestral; by default the model's own.")
    ] = None,
    steps: Annotated[
        int | None, Option(help="Network calls per sample; by default the model's own.")
    ] = None,
    device: Device = None,
    cluster: Cluster = None,
    overwrite: Overwrite = False,
) -> None:
    """Sample a trained emulator into a record."""
    print(describe_record(out, greyswan.sample(**_given(locals()))))


@app.command()
def evaluate(
    emulated: Annotated[list[Path], Argument(help="Records to judge.")],
    truth: Annotated[Path | None, Option(help="A long run of the real system.")] = None,
    training: Annotated[
        Path | None, Option(help="The record that the emulators were trained on.")
    ] = None,
    report: Report = None,
    return_period: Annotated[
        int | None, Option(help="Of the tail error; by default the longest possible, up to 10000.")
    ] = None,
    observable: Observable = None,
    back_test: Annotated[
        Path | None,
        Option(
            help="Retrain in this folder without the record's strongest events, and foresee them."
        ),
    ] = None,
    model: Annotated[
        str | None, Option(help="What the back-test trains; by default what made each emulation.")
    ] = None,
    rare: Annotated[
        list[Path] | None, Option(help="A file that rare wrote, to draw on the same axes.")
    ] = None,
    anomalies: Annotated[
        bool,
        Option("--anomalies", help="Also rank departures from the time mean; may replay runs."),
    ] = False,
    forecast: Annotated[
        bool, Option("--forecast", help="Also score dynamic emulators' forecasts.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Judge how far emulations' return periods can be trusted."""
    numbers = greyswan.evaluate(
        *emulated,
        truth=truth,
        training=training,
        report=report,
        return_period=return_period,
        observable=observable,
        back_test=back_test,
        model=model,
        rare=rare,
        anomalies=anomalies,
        forecast=forecast,
    )
    print(json.dumps(numbers) if as_json else describe_evaluation(numbers, report))


@app.command()
def levels(
    data: Annotated[Path, Argument(help="A CSV series, or any data that convert reads.")],
    column: Annotated[
        str | None, Option(help="The column, or the variable whose extreme is taken.")
    ] = None,
    observable: Observable = None,
    method: Annotated[
        str | None, Option(help="gev or gpd; gpd unless the rows are yearly.")
    ] = None,
    threshold: Annotated[float | None, Option(help="For gpd; by default chosen by a rule.")] = None,
    tail: Tail = None,
    return_periods: Annotated[
        str | None, Option(metavar="10,100", help="In years for dated rows, and otherwise in rows.")
    ] = None,
    block: Annotated[int | None, Option(help="Rows in a block for gev; a year if dated.")] = None,
    decluster: Annotated[
        bool, Option("--decluster", help="Fit only the peak of each event.")
    ] = False,
    run_length: Annotated[
        int | None, Option(help="Decluster, with events over this many rows apart.")
    ] = None,
    period: Period = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit return levels, with intervals, by extreme value theory."""
    options = _given(locals())
    if return_periods is not None:
        options["return_periods"] = return_periods.split(",")
    numbers = greyswan.levels(**options)
    print(json.dumps(numbers) if as_json else describe_levels(numbers, report))


@app.command()
def rare(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL|FLOW", help="A model; or jets, paper, or a record that simulate made."
        ),
    ],
    level: Annotated[float, Option(help="The event is that a snapshot passes this.")],
    variable: Annotated[str | None, Option(help="Whose maximum, or minimum, is meant.")] = None,
    observable: Observable = None,
    tail: Tail = None,
    seed: Seed = None,
    method: Annotated[
        str | None, Option(help="guided, splitting or direct; by default the best that suits.")
    ] = None,
    members: Annotated[
        int | None, Option(help="In each repeat; by default the method's own.")
    ] = None,
    snapshots: Annotated[
        int | None,
        Option(help="For each member; or for each repeat's ordinary run, if a flow is split."),
    ] = None,
    repeats: Annotated[int | None, Option(help="Independent runs; 8 by default.")] = None,
    initial: Annotated[Path | None, Option(hidden=True)] = None,
    out: Annotated[
        Path | None, Option(help="Write the examples and numbers to this .nc file.")
    ] = None,
    device: Device = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier such file.")] = False,
    as_json: Json = False,
) -> None:
    """Find examples of a rare event, with its probability."""
    options = _given(locals())
    numbers = greyswan.rare(**options)
    del numbers["examples"]
    print(json.dumps(numbers) if as_json else describe_rare(numbers, out))


@app.command()
def collapse(
    data: Data,
    out: Annotated[Path, Argument(help="The folder for its models, samples and report.")],
    strategy: Annotated[
        str | None,
        Option(
            help="all-gen (the default), last-gen, real-share, anchored, verified, corrected or "
            "fresh; or several, with commas."
        ),
    ] = None,
    generations: Annotated[int | None, Option(help="10 by default.")] = None,
    truth: Annotated[Path | None, Option(help="A long run to score the tails against.")] = None,
    return_period: Annotated[int | None, Option(help="Of the tail error; 100 by default.")] = None,
    real_share: Annotated[float | None, Option(help="For real-share; 0.5 by default.")] = None,
    kind: Kind = None,
    model: Model = None,
    minutes: Minutes = None,
    epochs: Epochs = None,
    steps: Steps = None,
    seed: Seed = None,
    best_of: BestOf = None,
    width: Width = None,
    learning_rate: LearningRate = None,
    device: Device = None,
    cluster: Cluster = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Retrain an emulator on its own output, and measure how it decays."""
    options = _given(locals())
    numbers = greyswan.collapse(**options)
    print(json.dumps(numbers) if as_json else describe_collapse(numbers, out))


@app.command()
def animate(
    data: Data,
    out: Annotated[Path, Argument(help="The GIF to write.")],
    snapshots: Annotated[int | None, Option(help="Frames; 150 by default.")] = None,
    member: Annotated[int | None, Option(help="0 by default.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the file if it exists.")
    ] = False,
) -> None:
    """Animate a record's first variable."""
    print(greyswan.animate(**_given(locals())))


@app.command()
def study(
    name: Annotated[
        str,
        Argument(metavar="NAME|FILE.toml", help="paper, laptop, collapse, remedies, or a file."),
    ],
    out: Annotated[Path, Argument(help="The folder for its records, models and report.")],
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the tasks with time and disk estimates.")
    ] = False,
    cluster: Cluster = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Redo tasks whose settings have changed.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run datasets × emulators × seeds, and draw the paper's figures."""
    numbers = greyswan.study(name, out, dry_run=dry_run, cluster=cluster, overwrite=overwrite)
    print(
        json.dumps(numbers)
        if as_json
        else describe_tasks(numbers)
        if dry_run
        else describe_study(numbers, out)
    )


@app.command()
def demo(
    out: Annotated[Path, Argument(help="The folder for its records, models and report.")] = Path(
        "demo"
    ),
    overwrite: Overwrite = False,
) -> None:
    """Simulate, train, sample and evaluate, in under ten minutes."""
    print(describe_evaluation(greyswan.demo(out, overwrite=overwrite), out / "report.html"))
