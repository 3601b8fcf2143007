"""Recognises an identifier that repeats: by the shape of its values, by its name, or by how they are spread.

It needs only a column's name and some of its values, so it serves for a training file and a stored version.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from . import column_names as names
from .column_names import plain_words, says
from .compact_dates import parse_compact_date
from .dates import YEAR

_D = r"[\dX*•#]"  # a digit, or its mask
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d|X{1,3}|\*{1,3})"
_EXTENSION = r"(?: ?(?:X|EXT\.?) ?\d+)?"
_EMAIL = re.compile(r"[^\s@]@(?!\dx\.)[^\s@]+\.[a-z]{2,}\b", re.IGNORECASE)  # but not icon@2x.png
_SHAPES = {
    "an e-mail address": [
        r"(?:\S*[\d._]\S* AT |\S+ ?[\[(]AT[\])] ?|\S+ AT (?=.* DOT ))\S+(?:\.| DOT )[A-Z]+"
    ],
    "a personal number": [
        rf"{_D}{{3}}[- ]{_D}{{2}}[- ]{_D}{{4}}",  # United States
        rf"{_D}{{3}}\.{_D}{{3}}\.{_D}{{3}}-{_D}{{2}}",  # Brazil
        r"\d\d?\.\d{3}\.\d{3}-[\dK]",  # Chile
        r"756\.\d{4}\.\d{4}\.\d\d",  # Switzerland
        r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",  # Italy
    ],
    "a personal code": [
        r"[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-Z]",  # United Kingdom
        r"[\dXYZ]\d{7}-?[A-Z]",  # Spain
        r"\d{6}[-A]\d{3}[A-Y]",  # Finland
        r"[A-Z]{5}\d{4}[A-Z]",  # India
        rf"{_D}{{4}} {_D}{{4}} {_D}{{4}}",
    ],
    "a card number": [
        rf"{_D}{{4}}(?:[- ]{_D}{{4}}){{3}}(?:[- ]\d{{3}})?",
        rf"{_D}{{4}}[- ]{_D}{{6}}[- ]{_D}{{4,5}}",
        r"\d{0,6}[X*•#]{4,}[- ]?\d{4}",
    ],
    "an account number": [rf"[A-Z]{{2}}\d\d ?[A-Z\d*]{{4}}(?=(?:.*?{_D}){{7}})(?: ?[A-Z\d*]){{7,26}}"],
    "a phone number": [
        rf"\+(?!\d+\.\d+$)\d(?:[-. ()/]{{0,3}}{_D}){{9,14}}{_EXTENSION}",
        rf"(?:1 ?)?\({_D}{{2,5}}\) ?{_D}{{3,5}}[-. ]?{_D}{{3,4}}{_EXTENSION}",
        rf"(?:(?:00)?1[-. ])?{_D}{{3}}[-. ]{_D}{{3}}[-. ]{_D}{{4}}{_EXTENSION}",
        rf"0\d(?:(?: {_D}{{2}}){{4}}|(?:\.{_D}{{2}}){{4}})",
        rf"(?!\d{{5}}-\d{{4}}$)0[1-9]\d{{0,3}}[- /](?:{_D}{{6,8}}|{_D}{{3,4}}[- ]{_D}{{3,4}})",
        r"0[1-9]\d{0,2}[-/ ]\d{2,3} \d{2,3} \d\d",
    ],
    "a network address": [
        rf"(?=\d\d){_OCTET}(?:\.{_OCTET}){{3}}(?:[:/]\d+)?",
        r"(?=.*::|(?:.*:){7})[\dA-F]{0,4}(?::[\dA-F]{0,4}){2,7}",
        r"[\dA-F]{2}(?:(?::[\dA-FX*]{2}){5}|(?=.*[A-F])(?:-[\dA-FX*]{2}){5})",
        r"(?=.*[A-F])(?:[\dA-F]{4}\.){2}[\dA-F]{4}",
    ],
    "a UUID or a hash": [r"\{?[\dA-F]{8}(?:-[\dA-F]{4}){3}-[\dA-F]{12}\}?", r"(?=\d*[A-F])[\dA-F]{24,128}"],
}
"""What each identifier looks like, in capitals. A value must match a pattern whole."""
_CODE_NAMES = (names.POSTAL, names.PLACE, names.PRODUCT, names.VERSION)
_EXCUSES = {
    "a personal code": (*_CODE_NAMES, names.SITE),
    "a network address": (names.VERSION,),
    "a UUID or a hash": _CODE_NAMES,
}
"""The shapes that other things have too, and the names of those things. No name excuses another shape."""
_INSIDE_TEXT = {
    "a personal number": r"\d{3}-\d\d-\d{4}",
    "a card number": r"[2-6]\d{3}(?:[- ]?\d){11,12}",  # if its check digit is right
    "a phone number": r"\+\d(?:[- ()]{0,2}\d){9,14}|(?:\(\d{3}\) ?|\d{3}[-.])\d{3}[-.]\d{4}",
}
"""The shapes that are looked for beside other text too, as in `VISA 4111111111111111`."""
_ANY_INSIDE = re.compile(
    rf"(?<![\w.+-])(?:{'|'.join(f'({each})' for each in _INSIDE_TEXT.values())})(?!\w|[-.]\d)"
)
_GIVEN_NAMES = frozenset(
    """
    james john robert michael william david richard joseph thomas charles christopher daniel matthew
    anthony mark paul steven andrew kevin brian george edward jason ryan eric peter henry jack oliver liam
    noah tom bob frank mary patricia jennifer linda elizabeth barbara susan jessica sarah karen lisa nancy
    sandra ashley emily michelle amanda melissa laura amy anna ann anne emma olivia sophia alice jane
    julia carol grace hannah rachel maria jose juan carlos luis ana antonio pedro joao carmen marco
    giuseppe francesco jean pierre marie sophie hans stefan andreas klaus jan lars erik ivan olga piotr
    mohammed muhammad ahmed ali omar fatima priya raj wei
    """.split()  # noqa: SIM905
)
_FULL_NAME = re.compile(r"[^\W\d_]+\.?(?:(?:,? |[-'])[^\W\d_]+\.?){1,4}")
_NUMBERED_PERSON = r"(?i)(?!type|tier|class|level|group|grade|segment|cat|band|[a-z]+ \d$)[a-z]+[-_ ]?\d+"

_COMPACT_DATES = [
    day + clock for day in ("%Y%m%d", "%y%m%d", "%d%m%Y", "%m%d%Y") for clock in ("", "%H", "%H%M", "%H%M%S")
]
_UNIX_TIME = re.compile(r"((?:[6-9]|1\d|2[01])\d{8})(?:\d{3}){0,3}")  # 1989 to 2039, down to nanoseconds
_LONG_CODE = re.compile(r"(?:\+|[A-Z]{1,4}[-_]?)?\d+(?:[- /]\d+)*[A-Z]{0,2}")
_SMALL_NUMBER = re.compile(r"-?\d*\.\d+|-?\d{1,7}")
AMOUNT = re.compile(r"-[\d.,]{2,}|(?!\d\d,\d{3}$)-?\d*[.,]\d+(?:[eE]-?\d+)?%?|\d+(?:,\d{3})+\.\d+|[$€£].*")
"""What no code looks like. A code may be -1 for none, or a ZIP code that a spreadsheet wrote as 10,001."""
_NOT_ISSUED = r"\d{5}-\d{3,4}|\d{1,4}[-/]\d\d?[-/]\d{1,4}.*|\d{4}[-/]\d{4}|\d+-\d+(?:00|99)"
"""Postal codes, dates, and ranges."""
_DIGIT, _NOT_DIGIT = re.compile(r"[\d*•]|(?i:(?<![A-W])X(?![A-W]))"), re.compile(r"\D")

SOME_EMAILS = "an identifier in some rows: an e-mail address, by its shape"

_MIN_LENGTH = 6  # of any shape
_MAX_VALUES, _MAX_PARSED, _MAX_LENGTH = 400, 50, 200  # that are looked at
_FEW, _SOME, _MOST = 0.15, 0.3, 0.85  # of the distinct values. The rest may be junk, or in other formats.
_MAX_TEXT = 2000  # characters, in which an e-mail address is looked for
_MIN_VALUES = 5  # that can show a spread
_MIN_PEOPLE = 10  # fewer words than this may be kinds of people
_BEYOND_CHANCE = 3  # values
_LONG = 14  # digits, more than nearly any measurement has
_MAX_THINNING = 3.5


def identifier_reason(name: str, values: Sequence[str], repeats: Callable[[], bool]) -> str | None:
    """Why a column is an identifier, if it is one.

    `values` are some of its distinct values, in order of appearance. `repeats` tells whether those of the
    whole column repeat, and is seldom called.
    """
    if not values:
        return None
    words, emails = plain_words(name), sum(map(holds_email, values))
    if emails >= _FEW * len(values):
        return "an identifier: an e-mail address, by its shape"
    values = [value[:_MAX_LENGTH] for value in _evenly(values, _MAX_VALUES)]
    if named := not says(words, names.QUESTION) and _by_name(words, values):
        return f"an identifier: {named}, by its name"
    if emails:
        return SOME_EMAILS
    if max(map(len, values)) < _MIN_LENGTH or all(map(_SMALL_NUMBER.fullmatch, _evenly(values, 20))):
        return None  # as most columns do, at little cost
    # A spreadsheet's guards for leading zeros are '007 and ="007".
    values = [value.strip("'=\"").upper() for value in values]
    return _by_shape(words, values) or _by_digits(words, values, repeats)


def holds_identifier(text: str) -> bool:
    """Whether one cell has an identifier that could be nothing else, whatever its column is called."""
    return holds_email(text) or _shape_of(text[:_MAX_LENGTH].upper()) not in (None, *_EXCUSES)


def holds_email(text: str) -> bool:
    """Whether there is an e-mail address in the text. One is enough to leave a column out."""
    return "@" in text and bool(_EMAIL.search(text[:_MAX_TEXT]))


def may_be_identifier(name: str, mean: float) -> bool:
    """Whether whole numbers of this size could be an identifier, so that their values are worth reading."""
    words = plain_words(name)
    is_named = any(says(words, pattern) for _, pattern, _ in names.IDENTIFIERS)
    return is_named or mean >= (1e14 if says(words, names.QUANTITY) else 1e7)


def _evenly(values: Sequence[str], most: int) -> Sequence[str]:
    return values[:: len(values) // most + 1]


def _share(values: Sequence[str], pattern: str | re.Pattern[str]) -> float:
    """The share of `values` that match `pattern` whole."""
    return sum(map(bool, map(re.compile(pattern).fullmatch, values))) / len(values)


def _by_name(words: str, values: Sequence[str]) -> str | None:
    """What the name says, if the values bear it out."""
    if len(values) <= 2 and max(map(len, values)) <= 5:  # yes and no
        return None
    for what, pattern, digits in names.IDENTIFIERS:
        if says(words, pattern) and _have_digits(values, digits):
            return what
    if says(words, names.EMAIL) and _share(values, r"(?i)\S+(?:@|\W+at\W).+") > _SOME:
        return "an e-mail address"
    if says(words, names.PERSON) and _share(values, _NUMBERED_PERSON) > 0.5:
        return "a person's id"
    if says(words, names.PERSON) and len(values) >= _MIN_PEOPLE and _share(values, _FULL_NAME) > 0.7:
        return "someone's name"
    if says(words, names.PERSONS_NAME):
        return "someone's name"
    if says(words, names.ADDRESS) and _share(values, r"(?=.*\d).*\w [^\W\d]{2}.*|.*[^\W\d]\.? \d.*") > 0.5:
        return "a street address"
    return None


def _have_digits(values: Sequence[str], digits: int) -> bool:
    """Whether the values have so many digits, and are no amounts. Words among them are passed over."""
    if digits == 0 or (digits == 1 and len(values) >= _MIN_PEOPLE):  # a person's code may be all letters
        return True
    numbered = [value for value in values if _DIGIT.search(value)]
    if len(numbered) < _SOME * len(values) or _share(numbered, AMOUNT) > 0.5:
        return False
    return sum(len(_DIGIT.findall(value)) >= digits for value in numbered) > 0.6 * len(numbered)


@cache
def _any_shape() -> re.Pattern[str]:
    """One pattern for all of `_SHAPES`, with a group for each of its entries."""
    return re.compile("|".join(f"({'|'.join(patterns)})" for patterns in _SHAPES.values()))


def _shape_of(value: str) -> str | None:
    """What a value in capitals is, or holds, by its shape."""
    if len(value) < _MIN_LENGTH:
        return None
    if match := _any_shape().fullmatch(value):
        return list(_SHAPES)[(match.lastindex or 0) - 1]
    if (match := _ANY_INSIDE.search(value)) and match[0] != value:
        what = list(_INSIDE_TEXT)[(match.lastindex or 0) - 1]
        return what if what != "a card number" or _passes_luhn(_NOT_DIGIT.sub("", match[0])) else None
    return None


def _by_shape(words: str, values: Sequence[str]) -> str | None:
    found = Counter(filter(None, map(_shape_of, values)))
    for what, count in found.most_common():
        if any(says(words, pattern) for pattern in _EXCUSES.get(what, ())):
            continue
        if count >= _FEW * len(values):
            return f"an identifier: {what}, by its shape"
        if count >= _BEYOND_CHANCE and what not in _EXCUSES:
            return f"an identifier in some rows: {what}, by its shape"
    values = _evenly(values, _MAX_PARSED)
    if _share(values, _FULL_NAME) >= 0.7:
        given = [value.split(", ")[-1].partition(" ")[0].lower() for value in values if " " in value]
        common = [word for word in given if word in _GIVEN_NAMES]
        if len(set(common)) >= _BEYOND_CHANCE and len(common) >= _FEW * len(values):
            return "an identifier: someone's name, by its shape"
    return None


def _by_digits(words: str, values: Sequence[str], repeats: Callable[[], bool]) -> str | None:
    """Describe long numbers that were issued, and not measured."""
    codes = [value for value in values if len(value) > 7 and _LONG_CODE.fullmatch(value)]
    if len(codes) < max(_BEYOND_CHANCE, len(values) / 2) or _share(codes, _NOT_ISSUED) > 0.5:
        return None
    digits = [_NOT_DIGIT.sub("", code) for code in codes]
    if np.mean([12 <= len(each) <= 19 and _passes_luhn(each) for each in digits]) >= _MOST:
        return "an identifier: a card number, by its check digit"
    if any(says(words, pattern) for pattern in (*_CODE_NAMES, names.SITE, names.QUANTITY)):
        return None
    length, count = Counter(min(sum(map(str.isalnum, code)), _LONG) for code in codes).most_common(1)[0]
    numbered = sum(map(bool, map(_DIGIT.search, values)))
    if length < 8 or count < max(_MIN_VALUES, _MOST * numbered):
        return None
    if sum(each.endswith("00") for each in digits) >= max(_BEYOND_CHANCE, len(digits) / 10):
        return None  # of issued numbers, one in a hundred is so round
    if _are_compact_dates(_evenly(digits, _MAX_PARSED)) or _are_unix_times(digits, repeats):
        return None
    # With no letter, dash or leading zero, they may be sizes.
    if _share(codes, r"[1-9]\d*(?: \d{3})*") > _MOST:
        numbers = np.array(digits, float)
        is_series = np.median(np.abs(np.diff(numbers))) < np.ptp(numbers) / min(len(numbers) / 2, 20)
        is_telling = length == _LONG or (length > 8 and says(words, names.MEANINGLESS))
        if _thins_out(numbers) or ((is_series or not is_telling) and not repeats()):
            return None
    return "an identifier: long codes of one length, spread like serial numbers"


def _are_compact_dates(digits: Sequence[str]) -> bool:
    """Whether nearly all are dates from 1800 to 2200 in one format, or 9999... for none."""
    numbers = [float(each[:14] if len(each) == 17 else each) for each in digits if each[:4] != "9999"]
    for pattern in _COMPACT_DATES:
        dates = (parse_compact_date(number, pattern) for number in numbers)
        if sum(date is None or not -170 < date / YEAR < 230 for date in dates) <= 0.05 * len(digits):
            return True
    return False


def _are_unix_times(digits: Sequence[str], repeats: Callable[[], bool]) -> bool:
    seconds = np.sort([int(match[1]) for match in map(_UNIX_TIME.fullmatch, digits) if match])
    if len(seconds) < 0.95 * len(digits):
        return False
    gaps = np.diff(seconds)
    if np.median(gaps) < gaps.mean() / 3 or (gaps % 10 == 0).all():  # in bursts, or by the clock
        return True
    # Evenly scattered times seldom repeat, so those that do must lie in two years since 2010.
    since, years = (40, 2) if repeats() else (32, 25)
    return bool(seconds[-1] > since * YEAR and np.ptp(seconds) < years * YEAR)


def _thins_out(numbers: np.ndarray) -> bool:
    """Whether the largest numbers lie much further apart than most, as in the tail of a measurement."""
    gaps = np.diff(np.sort(numbers))
    top = gaps[-max(len(gaps) // 20, 5) :]
    return len(gaps) >= 20 and bool(np.median(top) > _MAX_THINNING * np.median(gaps))


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(doubled) + sum(map(int, digits[::-2]))) % 10 == 0
