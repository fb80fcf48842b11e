"""Normalisation of number notations to ASCII. An ambiguous notation raises `InvalidValue`."""

import re
import unicodedata

from symbound.errors import InvalidValue, truncate_text

_SUPERSCRIPT_DIGITS, _SUBSCRIPT_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹", "₀₁₂₃₄₅₆₇₈₉"
_NUMBER_START = r"(?<![\w.])"
_FRACTION = rf"[¼-¾⅐-⅞]|[{_SUPERSCRIPT_DIGITS}]+[⁄/][{_SUBSCRIPT_DIGITS}]+"
_GROUPED_DIGITS = (
    rf"{_NUMBER_START}\d*\.?\d+(?:_\d+)+(?:\.\d+(?:_\d+)*)?",
    rf"{_NUMBER_START}\d{{1,3}}(?:'\d{{3}})+(?!\d)",
    # Spaces may also separate the entries of a list, so they group digits only in a value.
    r"=\s*-?\d{1,3}(?:\s+\d{3})+(?!\d)",
)
_SEPARATOR_HINT = "write 1000 or 1.5, with a space after a comma that separates two numbers"
_AMBIGUOUS_FORMS = frozendict(
    {
        r"\d,0\d|=\s*-?\d+,\d+\s*(?:$|[,;.])": _SEPARATOR_HINT,
        rf"{_NUMBER_START}\d+(?:_|\s*'|\s+\.\s+\d)": "write a number as 1000 or 1.5",
        rf"{_NUMBER_START}(?<!\^)\d+·(?!10\^)\d": "write 1*5 or 1.5",
        rf"{_NUMBER_START}0[bBoOxX]\w|{_NUMBER_START}1e\^": "write a number as 1000, 1e3 or 10^3",
        r"\d\s*frac\(\d+\)\(\d+\)": "write + or * between a number and a fraction",
        r"\b(?:frac|sqrt)\d": "put the argument in brackets",
    }
)


def normalize_numbers(text: str, original: str) -> str:
    """`text` in NFKC form, without fraction characters, superscripts and digit groups."""
    text = re.sub(rf"(?:{_NUMBER_START}(\d+)\s?)?({_FRACTION})", _format_fraction, text)
    superscripts = "".join(c for c in set(text) if "<super>" in unicodedata.decomposition(c))
    if superscripts:
        text = re.sub(f"[{superscripts}]+", r"^(\g<0>)", text)
    _validate_characters(text, superscripts, original)
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    for pattern in _GROUPED_DIGITS:
        text = re.sub(pattern, lambda match: re.sub(r"[\s_']", "", match[0]), text)
    text = re.sub(r"sqrt(\d+\.?\d*)(?![\w.(])", r"sqrt(\1)", text)
    for pattern, hint in _AMBIGUOUS_FORMS.items():
        if match := re.search(pattern, text):
            raise _build_error(original, match[0], hint)
    _validate_commas(text, original)
    return text


def _format_fraction(match: re.Match[str]) -> str:
    """1½ as (1+1/2). Other digits on its left stay separate, so that parsing fails."""
    fraction = unicodedata.normalize("NFKC", match[2]).replace("⁄", "/")
    if not match[1] and match.string[: match.start()].rstrip()[-1:].isdecimal():
        return f" {fraction}"
    return f"({match[1] or 0}+{fraction})"


def _validate_characters(text: str, superscripts: str, original: str) -> None:
    """Refuse numerals that NFKC would turn into other digits or into a name."""
    without_subscripts = re.sub(rf"(?<=[^\W\d{_SUBSCRIPT_DIGITS}])[{_SUBSCRIPT_DIGITS}]+", "", text)
    for character in without_subscripts:
        if unicodedata.category(character) in ("No", "Nl") and character not in superscripts:
            raise _build_error(original, character, "write a number with the digits 0 to 9")


def _validate_commas(text: str, original: str) -> None:
    """Refuse (0, 1,5): next to a wider separator, its comma may be part of a number."""
    while match := re.search(r"[(\[]([^()\[\]]*)[)\]]", text):
        unspaced_pair = re.search(r"\d+,\d+", match[1])
        if unspaced_pair and re.search(r";|,\s+[-.\d]", match[1]):
            raise _build_error(original, unspaced_pair[0], _SEPARATOR_HINT)
        text = f"{text[: match.start()]}_{text[match.end() :]}"


def _build_error(original: str, fragment: str, hint: str) -> InvalidValue:
    return InvalidValue(f"cannot read {truncate_text(original, 80)!r} at {fragment!r}: {hint}")
