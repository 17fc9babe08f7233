"""The machine's limits, and how near to them a command came.

Run alone, it prints the rates. They are measured in a process of their own, so that the caller
stays small: a child's peak memory starts from its parent's.
"""

import json
import sys
import time
from pathlib import Path

from measuring import run


def measured(environment):
    return json.loads(run(sys.executable, __file__, **environment)[2])


def share(words, seconds, rates):
    """Of the limit that bounds a command, as text."""
    if words[0] not in ("simulate", "train", "sample", "convert") or "hybrid" in " ".join(words):
        return ""
    limit, amount = json.loads(run(sys.executable, __file__, *words)[2])
    return f"{amount / seconds / rates[limit]:.1%} of {limit}"


def best_rate(amount, work):
    times = []
    for _ in range(8):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return amount / min(times)


def rates():
    """Operations a second in large matrix products on all cores, and bytes a second written."""
    import torch

    from greyswan.hardware import working_precision

    plain, block = torch.ones(2048, 2048), bytes(1 << 27)
    working, blocked = plain.to(working_precision(plain.device)), plain.to_mkldnn()
    float32 = best_rate(2 * 2048**3, lambda: torch.nn.functional.linear(blocked, blocked))
    names = iter(range(100))
    disk = best_rate(len(block), lambda: Path(f"block{next(names)}").write_bytes(block))
    for path in Path().glob("block*"):
        path.unlink()
    matrix = max(float32, best_rate(2 * 2048**3, lambda: working @ working))
    return {"float32": float32, "matrix": matrix, "disk": disk}


def transforms(out):
    """Operations in the solver's Fourier transforms, at 4 n log₂ n for each line that it takes."""
    import numpy as np

    import greyswan
    from greyswan.flow.presets import Flow
    from greyswan.flow.schemes import SCHEMES
    from greyswan.outputs import read_toml

    settings = read_toml(out / "settings.toml")
    problem = Flow.of(settings["flow"]).problem
    grid, (steps, speeds) = problem.grid, problem.ladder
    u, v = grid.velocity(greyswan.open_record(out).example_vorticity[:2].values)
    stages = steps[np.searchsorted(speeds, (abs(u) + abs(v)).max((-2, -1)))].mean()
    stages *= len(SCHEMES[problem.scheme].stages) - 1
    side = grid.dealiased.nx
    each = 2 * (grid.nx + side) * 4 * side * np.log2(side)
    return each * stages * settings["members"] * (settings["spin_up"] + settings["snapshots"])


def products(command, given, out):
    """Operations in a network's convolutions and matrix products, as PyTorch counts them."""
    import numpy as np
    from torch.utils.flop_counter import FlopCounterMode

    from greyswan.commands.sample import load_model
    from greyswan.emulators.emulator import Noise
    from greyswan.outputs import read_toml

    def counted(work):
        with FlopCounterMode(display=False) as counter:
            work()
        return counter.get_total_flops()

    model, generator = (
        load_model(out if command == "train" else given, "cpu"),
        np.random.default_rng(0),
    )
    emulator = model.emulator
    if command == "sample":
        settings, noise = read_toml(out / "settings.toml"), Noise([generator], emulator.device)
        state = emulator.encode(emulator.starts[:1]) if len(emulator.starts) else None
        count = settings["members"] * (settings["spin_up"] + settings["snapshots"])
        return count * counted(lambda: emulator.draw(state, noise))

    def step(phase):
        windows = emulator.starts.new_ones(phase.batch, phase.span, *emulator.grid.modal_shape)
        phase.loss(windows, generator, 0.0).backward()
        for optimiser in phase.optimisers():
            optimiser.step()

    emulator.train().requires_grad_()
    trained = [phase for phase in emulator.phases() if phase.name in model.training]
    return sum(model.training[p.name]["steps"] * counted(lambda p=p: step(p)) for p in trained)


def demand(command, first, second, *_):
    if command == "simulate":
        return "float32", transforms(Path(first))
    if command == "convert":
        return "disk", Path(second).stat().st_size
    return "matrix", products(command, first, Path(second))


if __name__ == "__main__":
    print(json.dumps(demand(*sys.argv[1:]) if sys.argv[1:] else rates()))
