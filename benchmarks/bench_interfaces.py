"""Whole commands and reports. The peer of an import is `import sympy, numpy`."""

import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import Case, load_symbound

ROOT = Path(__file__).parent.parent
FIRST_COMMAND = (ROOT / "README.md").read_text().split("bin/symbound ")[1].splitlines()[0]


def prepare_process(arguments):
    def run_workload():
        with tempfile.TemporaryDirectory() as output_directory:
            command = [
                sys.executable,
                *shlex.split(arguments.format(output_directory=output_directory)),
            ]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=ROOT)

    return run_workload


def build_script_side(text):
    return partial(prepare_process, f"-c '{text}'")


def build_command_side(arguments):
    return partial(prepare_process, f"-m symbound {arguments}")


def prepare_report(method_name):
    sb = load_symbound()
    shift = sb.Vector("mu", sqnorm=3)

    def run_workload():
        D = sb.mmd(sb.kernels.rbf(sb.d), sb.Normal(shift), sb.Normal(0))
        return getattr(D.report(at={"n": 80, "d": 500}, regime={"d": sb.n}), method_name)()

    return run_workload


BASELINE = build_script_side("import sympy, numpy")
FIRST_USE = "import symbound as sb; sb.UStatistic(lambda x, y: x @ y, sb.Normal(0)).variance"

CASES = [
    Case("import symbound", build_script_side("import symbound"), BASELINE, 1 / 1.3),
    Case("import, and a first variance", build_script_side(FIRST_USE), BASELINE, within=1),
    Case("symbound --help", build_command_side("--help"), within=0.15),
    Case("the README's first command", build_command_side(FIRST_COMMAND), within=3),
    Case(
        "analyze: Gini's mean difference, as JSON",
        build_command_side(
            'analyze --u "abs(x-y)" --data "Exponential(a)" --at "n=30, a=2" --json'
        ),
        within=3,
    ),
    Case(
        "analyze: a V-statistic of degree 3, any covariance",
        build_command_side('analyze --v "(x.y)*(y.z)" --data "Normal(mu, Sigma)"'),
        within=3,
    ),
    Case(
        "analyze: a KSD with its regime, to a LaTeX file",
        build_command_side(
            'analyze --ksd "rbf(gamma)" --data "Normal(mu)" --model "Normal(0)" '
            '--regime "d=n, gamma=d^2, |mu|^2=1" --latex {output_directory}/ksd.tex'
        ),
        within=3,
    ),
    Case("an MMD's report, checked, as LaTeX", partial(prepare_report, "to_latex"), within=3),
    Case("the same as Markdown", partial(prepare_report, "to_markdown"), within=3),
]
