"""Every command on all cores, on a small and a large input. Prints a Markdown table."""

import os
import tempfile

from measuring import greyswan

COMMANDS = """
--help
simulate short.zarr
simulate fields.zarr --members 2 --snapshots 25000
simulate extremes.zarr --members 2 --snapshots 25000 --extremes-only
simulate wide.zarr --grid 512 --members 2 --snapshots 10 --spin-up 0
simulate plain.zarr --backend torch --members 2 --snapshots 200 --spin-up 0
train short.zarr static --steps 300
train short.zarr dynamic --steps 300 --kind dynamic
sample static static.zarr --snapshots 128 --extremes-only
sample dynamic dynamic.zarr --snapshots 600 --extremes-only
evaluate static.zarr dynamic.zarr --truth extremes.zarr --training short.zarr --report report.html
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print("| greyswan ... | seconds | peak MB |\n|---|---|---|")
        for command in COMMANDS.strip().splitlines():
            seconds, megabytes, _ = greyswan(*command.split())
            print(f"| `{command}` | {seconds:.1f} | {megabytes:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
