"""The first call in a new process, with the imports that it needs, beside the best later one.

``python benchmarks/first_calls.py`` prints a Markdown table, in milliseconds.
"""

import subprocess
import sys

from functions import on_clicks, on_loop, on_runs, on_tests
from grid import times

CALLS = {"compare": on_runs, "judge": on_clicks, "abtest": on_tests}
CALLS |= dict.fromkeys(["diff", "fuse", "tune", "pool", "label, a function", "agreement"], on_loop)
SIZES = {"A thousandth": 0.001, "A twentieth": 0.05}


def cell(name, size):
    call = next(call for each, call in CALLS[name](float(size), None) if each == name)
    _, first, best = times(call)
    return f"{first * 1000:.0f} / {best * 1000:.0f}"


def main():
    print("| Call |", " | ".join(SIZES), "|")
    print("|---|" + "--:|" * len(SIZES))
    for name in CALLS:
        commands = ([sys.executable, __file__, name, str(size)] for size in SIZES.values())
        cells = (subprocess.check_output(command, text=True).strip() for command in commands)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(cell(*sys.argv[1:]))
    else:
        main()
