"""The one loop that streams any source of snapshots into a record.

Members advance in groups. A worker takes a group from its checkpoint, runs it for a few seconds,
checkpoints it and puts it back in the queue. So the cores stay evenly loaded, memory holds one
group per worker, and resuming after a kill is the ordinary path.
"""

import time
import zipfile
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, wait
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

import filelock
import numpy as np

from greyswan import tasks
from greyswan.errors import GreyswanError
from greyswan.fields.observables import running_mean
from greyswan.flow.diagnostics import Fields
from greyswan.flow.grid import Grid
from greyswan.outputs import UNFINISHED, replacing
from greyswan.progress import abandoned, track
from greyswan.records.store import Plan, Store
from greyswan.stats.summary import Arrays

TURN_SECONDS = 3.0
LOSS_FACTOR = 10  # A member is lost when a variance passes this many times the usual largest.
_LAST_STRETCH = 100  # Snapshots dropped before a lost member's variance last left the usual range.


class Source(Protocol):
    """Makes snapshots. The same state and arguments must give the same snapshots.

    Attributes:
        group: How many members advance together.
        block: The most snapshots to ask for at once.
        largest: The largest "energy" and "enstrophy" that are usual. If it is empty, a member is
            lost only where the source gives infinity, or NaN for a flow, and all before stands.
    """

    @property
    def group(self) -> int: ...
    @property
    def block(self) -> int: ...
    @property
    def largest(self) -> Mapping[str, float]: ...

    def start(self, members: range) -> Arrays:
        """The state of these members before any spin-up."""

    def advance(self, state: Arrays, members: range, first: int, count: int) -> Fields:
        """Update the state and return fields (member, time, y, x). In spin-up, `first` < 0."""


def block_for(grid: Grid) -> int:
    """Snapshots that make a good chunk and stay in cache: about 2 MB of them."""
    cells = grid.ny * grid.nx
    return max(1, min(512, (1 << 19) // cells), (1 << 15) // cells)


def groups_of(source: Source, members: int) -> list[range]:
    return [
        range(members)[first : first + source.group] for first in range(0, members, source.group)
    ]


def block_length(source: Source, plan: Plan, position: int) -> int:
    """How many snapshots to ask for next. Blocks fall alike however often a run is resumed."""
    return min(source.block, -position if position < 0 else plan.snapshots - position)


class Workers(Protocol):
    """Other processes, which see the same files."""

    def pool(self, folder: Path) -> AbstractContextManager[Executor]: ...
    def share(self, value: Any) -> Any: ...


def stream(
    source: Source,
    plan: Plan,
    path: Path,
    *,
    label: str,
    threads: int | None = None,
    workers: Workers | None = None,
) -> None:
    """Write, or finish writing, the record in the output folder `path`."""
    job = _Job(source, plan, Store(path.absolute()))
    job.store.create(plan, source.group, source.block)
    done = {members: _Group(job, members).done() for members in groups_of(source, plan.members)}
    length = plan.spin_up + plan.snapshots
    with (
        track(label, plan.members * length) as progress,
        workers.pool(job.store.path)
        if workers
        else tasks.threads(threads or tasks.cores()) as pool,
    ):
        progress.reach(sum(done.values()))
        shared, report = (workers.share(job), None) if workers else (job, progress.advance)
        turns = {pool.submit(_take_turn, shared, members, report): members for members in done}
        while turns:
            for turn in wait(turns, return_when=FIRST_COMPLETED).done:
                members, reached = turns.pop(turn), turn.result()
                progress.advance(reached - done[members] if workers else 0)
                done[members] = reached
                if reached < len(members) * length:
                    turns[pool.submit(_take_turn, shared, members, report)] = members
    job.store.seal()


class _Job:
    def __init__(self, source: Source, plan: Plan, store: Store) -> None:
        self.source, self.plan, self.store = source, plan, store


def _take_turn(job: _Job, members: range, report: Callable[[float], None] | None) -> int:
    """Returns how many snapshots the group has made in all."""
    group = _Group(job, members)
    # A worker of a run that was killed may still be finishing its turn.
    with filelock.FileLock(group.checkpoint.with_suffix(".lock")):
        return len(members) * (job.plan.spin_up + group.take_turn(report))


class _Group:
    def __init__(self, job: _Job, members: range) -> None:
        self.source, self.plan, self.store, self.members = job.source, job.plan, job.store, members
        self.checkpoint = self.store.path / UNFINISHED / f"{members.start}.npz"

    def done(self) -> int:
        if not self.checkpoint.exists():
            return 0
        return len(self.members) * (self.plan.spin_up + self._load()[0])

    def take_turn(self, report: Callable[[float], None] | None) -> int:
        """Advance from the checkpoint for a while. Returns the position reached."""
        plan = self.plan
        position, lost_at, state, summaries = self._load()
        if position == plan.snapshots:
            return position
        deadline, first, pieces = time.monotonic() + TURN_SECONDS, max(position, 0), []
        while position < plan.snapshots:
            count = block_length(self.source, plan, position)
            fields = self.source.advance(state, self.members, position, count)
            if position >= 0:
                pieces.append(self._take_in(fields, position, summaries, lost_at))
            if (lost_at >= 0).all():
                count = plan.snapshots - position
            position += count
            if abandoned.get()():
                break
            if report:
                report(count * len(self.members))
            if time.monotonic() > deadline:
                break
        if pieces:
            series = {
                name: np.concatenate([piece[name] for piece in pieces], 1) for name in pieces[0]
            }
            self.store.write(self.members, series, first)
        if position == plan.snapshots:
            with np.errstate(all="ignore"):
                self._conclude(summaries, lost_at)
            state, summaries = {}, []
        self._save(position, lost_at, state, summaries)
        return position

    def _take_in(
        self, given: Fields, first: int, summaries: list[Arrays], lost_at: np.ndarray
    ) -> Arrays:
        """Summarise and store a block of snapshots, note any losses, and return its series."""
        rows = []
        for row, member in enumerate(self.members):
            with np.errstate(all="ignore"):  # A member that is being lost may overflow.
                own = {name: values[row] for name, values in given.items()}
                fields, series = self.plan.summariser.add(summaries[row], own, first)
            stored = {name: fields[name][None] for name in self.plan.stored}
            self.store.write(range(member, member + 1), stored, first)
            if lost_at[row] < 0:
                failed = self.plan.summariser.failed(series)
                bad = np.flatnonzero(failed | ~self._within(series, LOSS_FACTOR))
                lost_at[row] = first + bad[0] if len(bad) else -1
            rows.append(series)
        return {name: np.stack([series[name] for series in rows]) for name in rows[0]}

    def _within(self, series: Arrays, factor: float) -> np.ndarray:
        return np.all(
            [series[name] <= factor * most for name, most in self.source.largest.items()], 0
        )

    def _conclude(self, summaries: list[Arrays], lost_at: np.ndarray) -> None:
        summariser = self.plan.summariser
        valid = np.full(len(self.members), self.plan.snapshots)
        finished = [summariser.finish(summary) for summary in summaries]
        for row in np.flatnonzero(lost_at >= 0):
            valid[row] = self._blank_last_stretch(self.members[row], int(lost_at[row]))
            finished[row] = summariser.blank()
        for name, observable in self.plan.observed.items():
            if observable.is_derived:
                series = self.store[observable.instant.name][self.members.start : self.members.stop]
                follows = self.plan.declaration.follows(self.plan.time)
                self.store.write(
                    self.members, {name: running_mean(series, observable.window, follows)}
                )
        arrays = {name: np.stack([summary[name] for summary in finished]) for name in finished[0]}
        self.store.write(self.members, {**arrays, "lost_at": lost_at, "valid": valid})

    def _blank_last_stretch(self, member: int, lost_at: int) -> int:
        """Erase a blow-up, so that nobody takes it for an extreme. Returns what length is left."""
        valid = lost_at
        if self.plan.declaration.sequential and self.source.largest:
            series = {name: self.store[name][member, :lost_at] for name in self.source.largest}
            usual = np.flatnonzero(self._within(series, 1))
            valid = max(0, int(usual[-1]) + 1 - _LAST_STRETCH) if len(usual) else 0
        for name in self.plan.summariser.series:
            self.store[name][member, (lost_at + 1 if name in self.source.largest else valid) :] = (
                np.nan
            )
        for name in self.plan.stored:
            self.store[name].with_config({"write_empty_chunks": False})[member, valid:] = np.nan
        return valid

    def _load(self) -> tuple[int, np.ndarray, Arrays, list[Arrays]]:
        if not self.checkpoint.exists():
            summaries = [self.plan.summariser.start() for _ in self.members]
            lost_at = np.full(len(self.members), -1)
            return -self.plan.spin_up, lost_at, self.source.start(self.members), summaries
        try:
            with np.load(self.checkpoint) as saved:
                state, *summaries = (
                    {key.split(":")[1]: saved[key] for key in saved if key.startswith(f"{owner}:")}
                    for owner in ("state", *self.members)
                )
                return int(saved["position"]), saved["lost_at"], state, summaries
        except (EOFError, ValueError, zipfile.BadZipFile):
            raise GreyswanError(
                f"{self.checkpoint} is damaged; delete it, and its members start again"
            ) from None

    def _save(
        self, position: int, lost_at: np.ndarray, state: Arrays, summaries: list[Arrays]
    ) -> None:
        owners = {"state": state, **dict(zip(map(str, self.members), summaries, strict=False))}
        arrays = {
            f"{owner}:{key}": value for owner in owners for key, value in owners[owner].items()
        }
        with replacing(self.checkpoint) as draft:
            np.savez(draft, allow_pickle=False, position=position, lost_at=lost_at, **arrays)
