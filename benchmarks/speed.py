"""Every feature, small and large, on all cores. Prints Markdown tables, in about ten minutes.

python benchmarks/speed.py [--float32] [--only WORD]

Each case is a whole command in a new process. Within it, the library's function is timed too.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import limits
import numpy as np
from measuring import run

# Times the public function that a command calls, once it is imported.
TIMED = """
import sys, time, greyswan, greyswan.cli
function = getattr(greyswan, sys.argv[1])
def timed(*arguments, **options):
    began = time.perf_counter()
    result = function(*arguments, **options)
    print(time.perf_counter() - began, file=open("seconds", "w"))
    return result
setattr(greyswan, sys.argv[1], timed)
greyswan.cli.main()
"""
# Makes PyTorch and numba take this for a processor with AVX2 and no bfloat16.
FLOAT32 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
}
SHIPPED = "static", "dynamic", "hybrid"
# A case marked * is also run under --float32, and one marked + makes what later ones read.
CASES = """
+ simulate short --snapshots 2500
  simulate tiny --grid 32 --snapshots 1000
* simulate extremes --members 2 --snapshots 25000 --extremes-only
+ simulate fields --members 2 --snapshots 25000
  simulate extremes32 --grid 32 --members 2 --snapshots 150000 --extremes-only
  simulate fields32 --grid 32 --members 2 --snapshots 150000
  simulate many --grid 32 --members 64 --snapshots 39063 --extremes-only
  simulate long --members 16 --snapshots 78125 --seed 7 --extremes-only
  simulate wide --grid 128 --members 2 --snapshots 1000
  simulate widest --grid 256 --members 2 --snapshots 500 --spin-up 200
  simulate paper --flow paper --members 2 --snapshots 2500
  simulate plain --backend torch --members 2 --snapshots 200 --spin-up 0
  convert short short.nc
  convert fields fields.nc
* train short static --steps 600
* train short dynamic --kind dynamic --steps 600
  train short hybrid --model hybrid
  train wide static128 --steps 60
* sample jets-static drawn --members 2 --snapshots 2500 --extremes-only
* sample jets-dynamic rolled --members 16 --snapshots 2000 --extremes-only
  sample jets-dynamic one --members 1 --snapshots 1000
  sample jets-hybrid solved --members 64 --snapshots 300
  sample static128 drawn128 --members 2 --snapshots 100
  evaluate tiny
  evaluate long
  evaluate many
  evaluate fields.nc
  evaluate rolled --truth long --training short --report report.html
  levels series.csv
  levels long --column v
  rare jets-static --variable v --level 8 --members 128
  rare jets --variable v --level 8 --members 64 --snapshots 4000
  collapse tiny lineage --generations 2 --steps 100
  study laptop study --dry-run
  animate short short.gif
"""


def prepare(environment):
    """Compile what the cases need, as a second use finds it, and make a table for `levels`."""
    for command in (
        *(f"simulate warm{n} --grid {n} --snapshots 48 --spin-up 0" for n in (32, 64, 128, 256)),
        "simulate warm --flow paper --snapshots 1 --spin-up 0",
        *(f"train warm{n} static-warm{n} --steps 2" for n in (32, 64, 128)),
        "train warm64 dynamic-warm --kind dynamic --steps 2",
        *(f"sample jets-{kind} {kind}-ready --snapshots 1 --spin-up 0" for kind in SHIPPED),
    ):
        run(sys.executable, "-m", "greyswan", *command.split(), **environment)
    rain = np.random.default_rng(0).gamma(0.5, 8, 20_000)
    np.savetxt("series.csv", rain, fmt="%.1f", header="rain", comments="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--float32", action="store_true", help="as a processor without bfloat16")
    parser.add_argument("--only", default="", help="cases that hold this word")
    given = parser.parse_args()
    environment = FLOAT32 if given.float32 else {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        rates = limits.measured(environment)
        print(", ".join(f"{name} {rate / 1e9:,.1f} G/s" for name, rate in rates.items()), "\n")
        prepare(environment)
        print(
            "| `greyswan ...` | Command, s | Library, s | MB | Of the limit |\n" + "|---" * 5 + "|"
        )
        for case in CASES.strip().splitlines():
            mark, words = case[0], case[1:].split()
            is_wanted = given.only in case and (mark == "*" or not given.float32)
            if not is_wanted and mark != "+":
                continue
            os.sync()
            time.sleep(0.2)
            seconds, megabytes, _ = run(sys.executable, "-c", TIMED, *words, **environment)
            inner = float(Path("seconds").read_text())
            share = limits.share(words, inner, rates)
            cells = f"{seconds:.1f} | {inner:.1f} | {megabytes:,.0f} | {share}"
            print(f"| `{' '.join(words)}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
