import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import greyswan
from greyswan import GreyswanError

# Each process notes the noise that it drew and the weights that it ended with.
SCRIPT = """
import os, sys, torch, greyswan
from safetensors.torch import save_file
from greyswan.emulators.emulator import Emulator, Noise

noted, normal, finish = {}, Noise.normal, Emulator.finish
def noting_noise(self, *shape):
    values = normal(self, *shape)
    noted.setdefault("noise", values)
    return values
def noting_weights(self, training):
    weights = torch.cat([weight.detach().flatten() for weight in self.parameters()])
    save_file({**noted, "weights": weights}, os.environ["RANK"])
    finish(self, training)
Noise.normal, Emulator.finish = noting_noise, noting_weights
for _ in range(6):  # After the first time, it is finished already.
    greyswan.train(sys.argv[1], "model", model="paper", width=8, minutes=0.02)
"""


def test_two_processes_draw_their_own_noise_and_keep_the_same_weights(training, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    local = "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"
    command = [sys.executable, "-m", "torch.distributed.run", *local, "script.py", training]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=100)
    first, second = (load_file(tmp_path / rank) for rank in "01")
    assert len(first["noise"]) == 8 and not (first["noise"] == second["noise"]).any()
    assert torch.equal(first["weights"], second["weights"])
    options = {"members": 1, "snapshots": 2, "sampler": "few-step", "steps": 2}
    assert greyswan.sample(tmp_path / "model", tmp_path / "a", **options).sizes["time"] == 2


def test_other_models_are_refused(training, tmp_path, monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "a", "RANK": "0", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(GreyswanError, match="--model paper"):
        greyswan.train(training, tmp_path / "model")
