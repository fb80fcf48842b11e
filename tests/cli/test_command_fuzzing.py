"""Generated command lines. `--hypothesis-profile=long` runs thousands, with fresh seeds."""

import contextlib
import io

from hypothesis import event, given
from hypothesis import strategies as st

import symbound as sb
from symbound.cli.main import main

OPERANDS = """x y x.y |x-y| ‖x‖² x[0] y[1] γ gamma d n mu x.mu x'A@y
0 1 2 -1 0.5 1e300 1e-300 999 1½ 1'000 2ⁿ pi e I x^Ty 2γ Σ""".split()  # noqa: SIM905
FUNCTIONS = """exp log sqrt sin abs sign max min norm sqnorm tr
dot tanh rbf imq coordsum Normal""".split()  # noqa: SIM905
NOISE = [*"()[]|,.^*/+-=<>@'\\;:!\"$% _²‖−é\n\0}", "**", "||", "lambda", "9" * 60, "\\frac{", ""]
LAWS = """Normal(0) Normal(mu) Normal(mu,Sigma) Uniform(0,1) Finite([0,1,3]) IID(Rademacher) Sphere
Moments(0,1) Joint(Uniform(0,1),Sphere) StudentT(3)""".split()  # noqa: SIM905
VALUES = "n=5, d=2", "n=4", "n=5, d=3, gamma=2", "n=9, mu=[1,2]", "n=5, d=2, |mu|^2=1"


def combine_formulas(formulas):
    operators, functions = st.sampled_from("+-*/^>@ ·"), st.sampled_from(FUNCTIONS)
    arguments = st.lists(formulas, min_size=1, max_size=2).map(",".join)
    return st.one_of(
        st.builds("({}){}({})".format, formulas, operators, formulas),
        st.builds("{}({})".format, functions, arguments),
        st.builds("[{}]".format, arguments),
    )


FORMULAS = st.recursive(st.sampled_from(OPERANDS), combine_formulas, max_leaves=6)


@st.composite
def build_options(draw):
    kind, law = draw(st.sampled_from(["u", "v", "mmd", "ksd"])), draw(st.sampled_from(LAWS))
    options = {kind: draw(FORMULAS), "data": law}
    if kind in ("mmd", "ksd"):
        options["model"] = law
    if draw(st.booleans()):
        options["at"] = draw(st.sampled_from(VALUES))
    for name in draw(st.lists(st.sampled_from(list(options)), max_size=2)):
        text = options[name]
        start, length = draw(st.integers(0, len(text))), draw(st.integers(0, 2))
        insertion = draw(st.sampled_from([*NOISE, *OPERANDS]))
        options[name] = text[:start] + insertion + text[start + length :]
    return [f"--{name}={text}" for name, text in options.items()]


@given(build_options())
def test_command_gives_an_answer_or_a_message(options):
    output, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors), sb.time_limit(5):
        status = main(["analyze", *options])
    event(f"exit status {status}")
    assert (status, bool(output.getvalue()), bool(errors.getvalue())) in {
        (0, True, False),
        (2, False, True),
    }
