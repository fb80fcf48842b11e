"""Conservative estimates of the typeset width of LaTeX, in ems of Computer Modern."""

import re
from collections.abc import Iterator

from symbound.runtime.cache import cache_results

_TOKEN_PATTERN = re.compile(r"\\(?:begin|end)\{\w+\*?\}|\\[A-Za-z]+|\\.|.", re.DOTALL)

_CHARACTER_GROUP_WIDTHS = {
    "ijl.,:;'![]|": 0.29,
    "frt() -I": 0.39,
    "acesz": 0.45,
    "w+=%#@&<>": 0.78,
    "mMW": 0.92,
}
_CHARACTER_WIDTHS = {c: size for group, size in _CHARACTER_GROUP_WIDTHS.items() for c in group}
_TOKEN_GROUP_WIDTHS = {
    r"\, \Vert \lVert \rVert \{ \} ( ) [ ] , | / \vert \lvert \rvert \;": 0.47,
    r"+ - \pm \times \cdot \circ \otimes \int \iint \infty m \quad \sqrt \_ \ldots": 1.25,
    r"= < > \le \leq \ge \geq \neq \sim \approx \mapsto \to \wedge \vee \in": 1.6,
    r"\exp \log \sin \cos": 1.6,
    r"\det \sum \prod \max \min \tan \tanh \cosh \sinh \arcsin \arccos \arctan \qquad \iiint": 2.1,
    r"\left \right \bigl \bigr \biggl \biggr": 0.3,
    r"\mathcal \mathbb \mathbf \limits \displaystyle \! \hline": 0.0,
}
_MATH_TOKEN_WIDTHS = {
    token: size for tokens, size in _TOKEN_GROUP_WIDTHS.items() for token in tokens.split()
} | {" ": 0.0}
_UPRIGHT_COMMANDS = {r"\text", r"\mathrm", r"\operatorname", r"\texttt"}
SCRIPT_SCALE = 0.78


@cache_results(maxsize=1 << 14)
def estimate_latex_width(latex: str) -> float:
    return _estimate_group_width(iter(_TOKEN_PATTERN.findall(latex)))


def estimate_text_width(text: str) -> float:
    return sum(map(_get_character_width, text))


def _get_character_width(c: str) -> float:
    return _CHARACTER_WIDTHS.get(c[-1], 0.75 if c.isupper() else 0.54) if c.isascii() else 4.6


def _estimate_group_width(tokens: Iterator[str], upright: bool = False) -> float:
    """The width up to the closing brace or environment. Rows of an array add up by column."""
    rows, script = [[0.0]], 0.0
    for token in tokens:
        if token == "}" or token.startswith(r"\end"):
            break
        if token == "\\\\":
            rows.append([0.0])
        elif token == "&":
            rows[-1].append(1.0)
        elif token in ("_", "^") and not upright:
            size = SCRIPT_SCALE * _estimate_token_width(next(tokens, " "), tokens, False)
            rows[-1][-1] += max(size - script, 0)
            script = size
            continue
        else:
            rows[-1][-1] += _estimate_token_width(token, tokens, upright)
        script = 0.0
    return sum(max(row[k] for row in rows if k < len(row)) for k in range(max(map(len, rows))))


def _estimate_token_width(token: str, tokens: Iterator[str], upright: bool) -> float:
    if token == "{" or token.startswith(r"\begin"):
        if token == r"\begin{array}":
            _estimate_token_width(next(tokens), tokens, False)  # the columns' alignments
        return _estimate_group_width(tokens, upright) + (token != "{")
    if token in _UPRIGHT_COMMANDS:
        return _estimate_token_width(next(tokens), tokens, True) + 0.3 * (token == r"\operatorname")
    if token in (r"\frac", r"\binom"):
        sides = [_estimate_token_width(next(tokens), tokens, False) for _ in "ab"]
        return max(sides) + (0.3 if token == r"\frac" else 1.6)
    if upright:
        return _get_character_width(token) if len(token) == 1 else 0.8
    return _MATH_TOKEN_WIDTHS.get(token, 0.85 if token.lstrip("\\")[:1].isupper() else 0.57)
