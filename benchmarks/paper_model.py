"""The paper's model at full size on 64 x 64 points, timed over a few steps."""

from greyswan.emulators.paper import PaperEmulator
from greyswan.emulators.timing import seconds_per_snapshot, seconds_per_step
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries
from greyswan.hardware import choose_device
from greyswan.progress import duration

emulator = PaperEmulator(Grid(64, 64), Symmetries(), "static").to(choose_device("auto"))
step = seconds_per_step(emulator)
whole = duration(step * emulator.default_steps(2250))
print(f"A training step: {step:.1f} s; 800 epochs on a record of 2,500: {whole}")
print(f"A sample of 1000 steps: {seconds_per_snapshot(emulator):.0f} s")
