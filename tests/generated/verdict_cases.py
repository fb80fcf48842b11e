"""Verdicts in a regime, against concrete laws whose limits are known.

A case builds a concrete family of laws, in which every quantity is a sum of powers of n, and gives
the package a random subset of its traces or moments. Any answer other than None must be true of
that family, and consistent values must not be refused as contradictory. The expected answers come
from the exponents alone: Lindeberg's condition, the share of the largest eigenvalue, and
Ruciński's criterion for subgraph counts.
"""

import random
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import combinations

import sympy as sp
from sympy import stats

import symbound as sb

from .moment_cases import WrongAnswer

NAMESPACE = {
    **{name: getattr(sb, name) for name in dir(sb)},
    "R": sp.Rational,
    "sympify": sp.sympify,
    "stats": stats,
    "p": sp.Symbol("p", positive=True),
    "s": sp.Symbol("s", positive=True),
    "S": sb.SymmetricMatrix("S"),
    "mu": sb.Vector("mu"),
}
HUGE_N = sp.Integer(10) ** 240
PATTERNS = [
    [(0, 1)],
    [(0, 1), (1, 2)],
    [(0, 1), (1, 2), (0, 2)],
    [(0, 1), (1, 2), (0, 2), (2, 3)],
    [(0, 1), (1, 2), (2, 3), (0, 3)],
]
QUERIES = {
    "gaussian": lambda regime: regime.gaussian,
    "dominant": lambda regime: regime.dominant,
    "consistent": lambda regime: regime.consistent,
    "consistency": lambda regime: regime.consistency.holds,
    "moment_ratio": lambda regime: regime.assumptions()["moment_ratio"].holds,
}


@dataclass
class VerdictCase:
    """`variance` and `terms` are the family's leading variance and the values of all its terms."""

    text: str
    expected: dict
    variance: str | None = None
    terms: dict = field(default_factory=dict)
    max_rate: Fraction | None = None

    def __str__(self):
        return f"{self.text}\n    expected {self.expected}"

    def run(self):
        try:
            regime = eval(self.text, NAMESPACE)
        except sb.InvalidValue as error:
            raise WrongAnswer(f"consistent values are refused: {error}") from error
        decided = []
        for name, expected in self.expected.items():
            if (answer := try_query(QUERIES[name], regime)) is not None:
                if answer != expected:
                    raise WrongAnswer(f"{name} is {answer}, expected {expected}")
                decided.append(name)
        if self.variance and (variance := try_query(lambda r: r.variance, regime)) is not None:
            self.check_variance(variance)
            decided.append("variance")
        if self.max_rate is not None and (rate := regime.rate()) is not None:
            if rate > self.max_rate:
                raise WrongAnswer(f"the rate is {rate}, expected at most {self.max_rate}")
            decided.append("rate")
        return f"verdicts: {len(decided)} decided" if decided else "verdicts: all None"

    def check_variance(self, variance):
        values = {str(eval(k, NAMESPACE)): eval(v, NAMESPACE) for k, v in self.terms.items()}
        nodes = (node for node in sp.preorder_traversal(variance) if str(node) in values)
        actual = variance.xreplace({node: values[str(node)] for node in nodes})
        ratio = (actual / eval(self.variance, NAMESPACE)).xreplace({sb.n: HUGE_N})
        if abs(sp.N(ratio) - 1) > 1e-6:
            raise WrongAnswer(f"the variance is {variance}, expected {self.variance}")


@dataclass
class ImpossibleCase:
    text: str

    def __str__(self):
        return f"{self.text}\n    expected a refusal"

    def run(self):
        try:
            eval(self.text, NAMESPACE)
        except sb.InvalidValue:
            return "verdicts: impossible values refused"
        raise WrongAnswer("impossible values are accepted")


def try_query(query, regime):
    try:
        return query(regime)
    except sb.Undecided:
        return None


def draw_exponent(rng, low, high):
    return Fraction(rng.randint(2 * low, 2 * high), 2)


def format_power(exponent):
    return f"n**R({exponent.numerator}, {exponent.denominator})"


def format_sum(exponents):
    return f"({' + '.join(map(format_power, exponents))})"


def format_values(terms, keys):
    return "{" + ", ".join(f"{key}: {terms[key]}" for key in keys) + "}"


def find_dominant(exponents):
    return tuple(key for key, e in exponents.items() if e == max(exponents.values()))


def build_spectrum_case(rng):
    """Each block has n^m eigenvalues n^e, and the mean has squared length n^w in it."""
    is_wide, has_mean = rng.random() < 0.7, rng.random() < 0.6
    blocks = [
        (draw_exponent(rng, 0, 2 * is_wide), draw_exponent(rng, -1, 1), draw_exponent(rng, -2, 1))
        for _ in range(rng.randint(1, 3))
    ]
    traces = {k: [m + k * e for m, e, _ in blocks] for k in range(7)}
    forms = {k: [w + k * e for _, e, w in blocks] for k in range(4)}
    terms = {f"trace(S**{k})": format_sum(traces[k]) for k in range(1, 7)}
    keys = rng.sample(list(terms), rng.randint(1, 3))
    exponents = {2: max(traces[2]) - 2}
    variance = f"2 * {terms['trace(S**2)']} / n**2"
    if has_mean:
        products = {f"mu @ {'S @ ' * k}mu": format_sum(forms[k]) for k in forms}
        keys += {"mu @ mu", *rng.sample(list(products), rng.randint(0, 2))}
        terms |= products
        exponents = {1: max(forms[1]) - 1} | exponents
        variance += f" + 4 * {terms['mu @ S @ mu']} / n"
    dominant = find_dominant(exponents)
    expected = {
        "dominant": dominant,
        "gaussian": dominant == (1,) or max(traces[4]) < 2 * max(traces[2]),
        "consistency": max(exponents.values()) < 0,
    }
    statistic = f"UStatistic(lambda x, y: x @ y, Normal({'mu' if has_mean else 0}, S))"
    text = f"{statistic}.regime({format_values(terms, sorted(keys))}, d={format_sum(traces[0])})"
    return VerdictCase(text, expected, variance, terms)


def build_moment_case(rng):
    """A sign, plus a centred jump of height n^h that occurs with probability n^-k."""
    h, k = draw_exponent(rng, 0, 2) + Fraction(1, 4) * rng.randint(1, 2), draw_exponent(rng, 0, 3)
    k = k or Fraction(1, 4)
    q, height = sb.n ** -sp.Rational(k), sb.n ** sp.Rational(h)
    jumps = [(1 - q, -q * height), (q, (1 - q) * height)]
    moments = {
        f"'mu_{r}'": sp.expand(sum(w * (x + sign) ** r / 2 for w, x in jumps for sign in (1, -1)))
        for r in (2, 3, 4, 5, 6, 8)
    }
    terms = {name: f"sympify({str(value)!r}, {{'n': n}})" for name, value in moments.items()}
    keys = rng.sample(list(terms), rng.randint(1, 4))
    second, third = max(2 * h - k, 0), max(3 * h - k, 0)
    ratio = third - Fraction(3, 2) * second
    kernel, factor = rng.choice([("lambda x: x", 1), ("lambda x, y: x + y", 4)])
    expected = {"gaussian": 2 * h < k or k < 1, "moment_ratio": ratio <= 0, "dominant": (1,)}
    text = f"UStatistic({kernel}, Moments(0)).regime({format_values(terms, keys)})"
    variance = f"{factor} * {terms["'mu_2'"]} / n"
    # Proposition 5.6 is the fourth root of Lyapunov's ratio.
    return VerdictCase(text, expected, variance, terms, max(Fraction(1, 2) - ratio, 0) / 4)


def build_rare_event_case(rng):
    """A polynomial of a binomial count is normal in the limit just when n p diverges."""
    k, degree = Fraction(rng.randint(1, 8), 4), rng.randint(1, 3)
    kernel = ["lambda x: x", "lambda x, y: x * y", "lambda x, y, z: x * y * z"][degree - 1]
    exponents = {j: -j - k * (2 * degree - j) for j in range(1, degree + 1)}
    expected = {"gaussian": k < 1, "dominant": find_dominant(exponents), "moment_ratio": False}
    law = "stats.Bernoulli('B', p)"
    return VerdictCase(f"UStatistic({kernel}, {law}).regime(p={format_power(-k)} / 2)", expected)


def build_graph_case(rng):
    edges, k = rng.choice(PATTERNS), Fraction(rng.randint(1, 14), 6)
    subsets = (s for size in range(1, len(edges) + 1) for s in combinations(edges, size))
    is_normal = all(len({*edge for edge in subset}) > k * len(subset) for subset in subsets)
    text = f"SubgraphCount({edges}, p).regime(p={format_power(-k)})"
    return VerdictCase(text, {"gaussian": is_normal})


def build_plug_in_case(rng):
    """n times the squared length of the mean is a noncentral chi-square variable."""
    a, b = draw_exponent(rng, 0, 2), draw_exponent(rng, -2, 2)
    law = "Normal(Vector('mu', sqnorm=s))"
    expected = {"gaussian": a > 0 or b > -1}
    if rng.random() < 0.5:
        statistic, expected["consistent"] = f"PlugIn(sqnorm, {law})", a < 1 and b < 1
    else:
        statistic = f"VStatistic(lambda x, y: x @ y, {law})"
    variance = f"2 * {format_power(a - 2)} + 4 * {format_power(b - 1)}"
    text = f"{statistic}.regime(d={format_power(a)}, s={format_power(b)})"
    return VerdictCase(text, expected, variance)


def build_impossible_case(rng):
    """One side of an inequality is too large, by a constant factor or by a power of n."""
    excess, a = rng.choice(["2", "n", "n**R(1, 4)"]), format_power(draw_exponent(rng, 1, 2))
    low, high = sorted(rng.sample(range(1, 7), 2))
    spectrum = "UStatistic(lambda x, y: x @ y, Normal(mu, S)).regime"
    moments = "UStatistic(lambda x: x, Moments(0, 1)).regime"
    texts = [
        f"{spectrum}({{trace(S**{low}): d, trace(S**{high}): d / {excess}}}, d={a})",
        f"{spectrum}({{trace(S**{low}): {a}**{low}, trace(S**{high}): {excess} * {a}**{high}}})",
        f"{spectrum}({{mu @ mu: 1, mu @ S @ mu: {a}, mu @ S @ S @ mu: ({a})**2 / {excess}}}, d=n)",
        f"{spectrum}({{mu @ mu: 1, mu @ S @ mu: n * {a}, trace(S**{high}): ({a})**{high}}}, d=n)",
        f"{moments}(mu_3={a}, mu_4=({a})**2 / {excess})",
        f"{moments}(mu_4={a}, mu_8=({a})**3 / {excess})",
        f"UStatistic(lambda x: x, stats.Bernoulli('B', p)).regime(p=1 + 1 / ({excess}))",
        f"SubgraphCount({rng.choice(PATTERNS)}, lambda u, v: p * u * v).regime(p={excess})",
    ]
    return ImpossibleCase(rng.choice(texts).replace(f"{a}**", f"({a})**"))


BUILDERS = [build_spectrum_case] * 3 + [build_moment_case] * 3
BUILDERS += [build_rare_event_case, build_graph_case, build_plug_in_case, build_impossible_case]


def build_case(rng: random.Random):
    return rng.choice(BUILDERS)(rng)
