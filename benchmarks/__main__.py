"""Time each case, or those whose module or name holds one of the words, as a Markdown table."""

import argparse
import compileall
from importlib import import_module
from pathlib import Path

from benchmarks.measure import measure_side

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "benchmarks.md"
HEADER = "| case | seconds | CPU seconds | MB | peer's seconds | ratio | target |"


def measure_case(module, index, case):
    ours = measure_side(module, index, "ours")
    peer = measure_side(module, index, "peer").seconds if case.peer else None
    targets = {}
    if case.faster:
        targets[f"{format_number(case.faster)}x"] = peer / ours.seconds >= case.faster
    if case.within:
        targets[f"{case.within:g} s"] = ours.seconds <= case.within
    if case.megabytes:
        targets[f"{case.megabytes:g} MB"] = ours.megabytes <= case.megabytes
    verdict = ", ".join(text + ("" if met else " (missed)") for text, met in targets.items())
    peer_cells = [format_number(peer), format_number(peer / ours.seconds)] if peer else ["", ""]
    return [*map(format_number, ours[:2]), f"{ours.megabytes:.0f}", *peer_cells, verdict]


def format_number(number):
    return f"{float(f'{number:.2g}'):g}"


def iterate_table_lines(patterns):
    yield HEADER
    yield "| --- " * 7 + "|"
    for path in sorted(ROOT.glob("benchmarks/bench_*.py")):
        module = import_module(f"benchmarks.{path.stem}")
        selected = [
            (index, case)
            for index, case in enumerate(module.CASES)
            if any(pattern in f"{path.stem} {case.name}" for pattern in patterns or [""])
        ]
        if selected:
            yield f"| **{module.__doc__.splitlines()[0]}** " + "| " * 6 + "|"
        for index, case in selected:
            name = case.name.replace("|", r"\|")
            yield f"| {' | '.join([name, *measure_case(module.__name__, index, case)])} |"


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--write", action="store_true", help="put the table in docs/benchmarks.md")
    options = parser.parse_args()
    # An installed package has its bytecode, and a checkout may not.
    compileall.compile_dir(ROOT / "symbound", quiet=1)
    lines = []
    for line in iterate_table_lines(options.patterns):
        print(line, flush=True)
        lines.append(line + "\n")
    if options.write:
        PAGE.write_text(PAGE.read_text().partition(HEADER)[0] + "".join(lines))


if __name__ == "__main__":
    main()
