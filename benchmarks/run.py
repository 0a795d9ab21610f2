"""Runs the benchmarks and prints a Markdown table of ratios."""

import argparse
import importlib
from pathlib import Path

from harness import BENCHMARKS


def main():
    for path in sorted(Path(__file__).parent.glob("*.py")):
        if path.stem != "run":
            importlib.import_module(path.stem)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiply each input's size")
    args = parser.parse_args()
    print("| Work | Rival | Rival's time | Ours | Ratio | Target | |")
    print("|---|---|--:|--:|--:|--:|---|")
    for name in args.names or BENCHMARKS:
        for row in BENCHMARKS[name](args.scale):
            print(row, flush=True)


if __name__ == "__main__":
    main()
