"""Moves KV-cache pages with NIXL, Mooncake and Farside's stand-ins for them, and prints a table for each path.

`./dev compare-kv` runs it, in the namespaces of tests/scripts/two-hosts. It needs 3 GiB.
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from contenders import CONTENDERS
from side import LISTS

Times = dict[str, dict[str, float]]  # seconds, by row and contender

HERE = Path(__file__).resolve().parent
PLACES = {"Over TCP": [("a", "10.1.0.1"), ("b", "10.1.0.2")], "On one host": [("a", "127.0.0.1")] * 2}
SETTINGS = {
    "Over TCP": {"FARSIDE_RAILS": "rail0", "UCX_TLS": "tcp", "UCX_NET_DEVICES": "rail0"},
    "On one host": {"FARSIDE_RAILS": "lo", "UCX_NET_DEVICES": "lo"},
}
# Without these Mooncake fails long lists.
MOONCAKE = {"MC_TCP_ENABLE_CONNECTION_POOL": "1", "MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER": "4096"}


def run(build: Path, path: str, contender: str) -> dict[str, float]:
    environment = os.environ | SETTINGS[path] | MOONCAKE | {"PYTHONPATH": str(build / "python")}
    if contender == "NIXL on Farside":
        environment["NIXL_PLUGIN_DIR"] = str(build / "lib/farside/nixl")
    sides = []
    for role, (host, ip), end in zip(("initiator", "target"), PLACES[path], socket.socketpair(), strict=True):
        with end:
            command = ["timeout", "-k", "2", "120", "ip", "netns", "exec", host, sys.executable, "-B"]
            command += [str(HERE / "side.py"), contender, role, ip, str(end.fileno())]
            sides.append(subprocess.Popen(command, env=environment, pass_fds=[end.fileno()], stdout=subprocess.PIPE))
    output, _ = (side.communicate()[0].decode() for side in sides)
    if any(side.returncode for side in sides):
        sys.exit(f"{contender} has failed {path.lower()}")
    lines = (line.split("\t") for line in output.splitlines())
    return {words[1]: float(words[2]) for words in lines if words[0] == "figure"}


def measure(build: Path, path: str, rounds: int) -> Times:
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for contender in CONTENDERS:
            for row, seconds in run(build, path, contender).items():
                samples[row][contender].append(seconds)
    return {row: {name: statistics.median(each) for name, each in cells.items()} for row, cells in samples.items()}


def print_table(path: str, times: Times) -> None:
    print(f"\n| {path}, in ms | {' | '.join(CONTENDERS)} | Speed-up |\n|---|{'--:|' * (len(CONTENDERS) + 1)}")
    for row, cells in times.items():
        ours = [seconds for name, seconds in cells.items() if "farside" in name.lower()]
        theirs = [seconds for name, seconds in cells.items() if "farside" not in name.lower()]
        milliseconds = (f"{float(f'{seconds * 1e3:.3g}'):g}" for seconds in cells.values())
        print("|", " | ".join([row, *milliseconds, f"{min(theirs) / max(ours):.2g}"]), "|")


def plot(results: dict[str, Times], file: Path) -> None:
    script = [
        'set terminal svg size 900,380 font "sans,12" background "white"',
        "set multiplot layout 1,2; set style data histograms; set style fill solid; set yrange [0:*]; set grid ytics",
        'set key below maxcols 2 reverse Left; set xlabel "Size of a page"',
    ]
    colours = "#d55e00", "#e69f00", "#0072b2", "#56b4e9"
    for path, times in results.items():
        script.append("$rates << END")
        for name, (count, size, _) in LISTS.items():
            rates = (str(count * size / seconds / 1e9) for seconds in times[f"Write {name}"].values())
            script.append(f'"{name.split(" of ")[-1]}" {" ".join(rates)}')
        bars = (
            f'$rates using {2 + i}:xtic(1) linecolor "{colours[i]}" title "{name}"' for i, name in enumerate(CONTENDERS)
        )
        script += ["END", f'set title "{path}: writes, GB/s"', f"plot {', '.join(bars)}"]
    file.write_bytes(subprocess.check_output("gnuplot", input="\n".join(script).encode()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("rounds", type=int, nargs="?", default=3)
    arguments = parser.parse_args()
    results = {path: measure(arguments.build.resolve(), path, arguments.rounds) for path in PLACES}
    for path, times in results.items():
        print_table(path, times)
    plot(results, arguments.build / "kv.svg")
    print(f"\nThe plot is {arguments.build / 'kv.svg'}")


if __name__ == "__main__":
    main()
