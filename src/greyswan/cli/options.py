"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[Path, Argument(help="A record, or any data that convert reads.")]
Out = Annotated[Path, Argument(help="The record to write, such as run.zarr or run.nc.")]
Snapshots = Annotated[int | None, Option(help="Snapshots per member; 2500 by default.")]
Seed = Annotated[int | None, Option(help="0 by default.")]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:1, ...; by default a GPU if there is one.")
]
ExtremesOnly = Annotated[
    bool,
    Option("--extremes-only", help="Keep summaries and the strongest events, not every field."),
]
Velocity = Annotated[bool, Option("--velocity", help="Store u and v beside vorticity.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace an output made with other settings.")
]
Kind = Annotated[str | None, Option(help="static or dynamic; static unless hybrid.")]
Model = Annotated[str | None, Option(help="compact (the default), hybrid or paper.")]
Minutes = Annotated[float | None, Option(help="Train for up to this long.")]
Epochs = Annotated[float | None, Option(help="Or for this many passes over the record.")]
Steps = Annotated[int | None, Option(help="Or for this many batches.")]
BestOf = Annotated[
    int | None, Option(help="Train this many seeds, and keep the best on held-out data.")
]
Width = Annotated[int | None, Option(help="Sets the networks' channels; 32 by default.")]
LearningRate = Annotated[float | None, Option(help="Its peak; by default the model's own.")]
Observable = Annotated[
    list[str] | None,
    Option(
        help="[NAME=]VARIABLE:max, :min, :mean, :point=Y,X or :box=Y0,Y1,X0,X1, and maybe "
        ":window=N for a running mean."
    ),
]
Period = Annotated[
    str | None, Option(metavar="FIRST,LAST", help="Keep only these years, or times if undated.")
]
Tail = Annotated[str | None, Option(help="max (the default) or min.")]
Report = Annotated[Path | None, Option(help="Write a self-contained HTML page here.")]
Json = Annotated[bool, Option("--json", help="Print the numbers as one JSON object.")]
Cluster = Annotated[
    str | None,
    Option(
        metavar="ADDRESS|FILE.toml", help="Run on a Dask scheduler, or as a [cluster] table says."
    ),
]
