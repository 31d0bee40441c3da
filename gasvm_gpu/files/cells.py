"""What a cell means: a gap, a truth value, a date, a word, or a number as people write it: 1.234,50, $12, 12%."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum
from string import ascii_letters
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# "None" and "-" are left out: they are ordinary categories and labels.
USUAL_GAPS = ("", "?", "NA", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "#NA", "<NA>")
# Those of databases, SPSS, SAS and Stata. A stored model may hold one as a category or a class.
GAPS = (
    *USUAL_GAPS,
    *("\\N", "Null", "(null)", "<null>", "[NULL]", "na", "n.a.", "N.A.", "-nan", "NaT", "._", "#NULL!"),
    *(f".{letter}" for letter in ("", *ascii_letters)),
)
TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_WRAPPED = re.compile(r"""b?'([^']*)'|"([^"]*)"|[\u2018\u201c](.*)[\u2019\u201d]|([^|]*)\. ?\|.*|(.*)\[\d{6,}\]""")
_INVISIBLE = {0xA0: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None}

NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
ZERO_PADDED = r"^0\d+$"
# pandas would take the codes T1, 1st and 10-12 for dates, and miss a month that is not named in English.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(\pL{2,}\.?,|(mon|tue|wed|thu|fri|sat|sun)[a-z]*) "
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|[+-]\d\d(:?\d\d)?))?"
_DAY = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)|\d{4}-(0[1-9]|1[0-2])"
    rf"|(\d\d?(st|nd|rd|th|\.)?[- /])?{_MONTH}[- /,]+(\d{{4}}|\d\d)|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}"
    rf"|\d\d?{_MONTH}\d\d(\d\d)?|{_MONTH}(19|20)\d\d|\d{{4}}[- /]?{_MONTH}[- /]?\d\d?"
    r"|\d\d?\.?[- ](de )?\pL{3,}\.?[- ](de )?(19|20)\d\d|\d{4}[年년] ?\d\d?[月월] ?\d\d?[日일])"
)
DATE = rf"(?i)^(({_WEEKDAY})?{_DAY}([t ,:]+{_TIME})?|{_TIME}|\d{{8}}t\d{{6}}z?)$"
_THREE_DECIMALS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_DECIMAL_COMMA = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|SGD|TWD|KRW|INR|PKR|BDT|IDR|MYR|THB|VND|PHP|SEK|NOK|DKK|ISK|PLN|CZK"
    "|HUF|RON|BGN|RUB|UAH|TRY|ILS|AED|SAR|QAR|EGP|ZAR|NGN|KES|BRL|MXN|ARS|CLP|COP|Rs|Rp|kr|zł|Kč"
)
CURRENCY = rf"(?:US|AU|CA|NZ|HK|[ACRS])?\$|[£¥₠-₿]|(?:{_CODES})\.?"
_AMOUNT = r"[\p{Nd}\p{Sc}\p{Zs}.,'()%+\-\x{2019}\x{2212}\x{2013}\x{ff0b}-\x{ff0e}]+"
_FORMATTED = rf"^([(+-]?({CURRENCY}))?{_AMOUNT}([eE][+-]?\d+|({CURRENCY})\)?)?$"
_CURRENCY = re.compile(rf"(?!(?:{_CODES})-?\d+$)(?:{CURRENCY})")  # CAD12 and COP-3 are ids
_GROUPED = re.compile(r"[1-9]\d{0,2}([ '.,])(?:\d{2,3}\1)*\d{3}(?:(?!\1)([.,])\d+)?")
_UNGROUPED = re.compile(r"(\d+|\d*[.,]\d+)([eE][+-]?\d+)?")


class Form(IntEnum):
    GAP = 0
    WORD = 1
    PADDED = 2  # 007
    WHOLE = 3
    POINT = 4  # can only be read with a decimal point
    COMMA = 5
    POINT_OR_THOUSANDS = 6  # 1.234, whose value is given as 1.234
    COMMA_OR_THOUSANDS = 7  # 1,234, whose value is given as 1.234


@dataclass(frozen=True)
class Words:
    """A column as text. Each distinct value is looked at once, however many rows hold it."""

    distinct: list[str]
    codes: NDArray[np.intp]  # (rows,): a position in `distinct`, or -1 for a gap

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.distinct))

    def matching(self, pattern: str) -> NDArray[np.bool_]:
        return matches(pa.array(self.distinct, pa.large_string()), pattern)

    def numbers(self) -> NDArray[np.float64]:
        """(distinct,): NaN where the value is not a number."""
        return parse_numbers(pa.array(self.distinct, pa.large_string()))

    def per_row(self, per_distinct: NDArray[Any], gap: object) -> NDArray[Any]:
        return np.append(per_distinct, np.array([gap], dtype=per_distinct.dtype))[self.codes]


def words_of(column: pd.Series, known: Collection[str] = ()) -> Words:
    """Its distinct values as text. `known` words are a model's categories or classes, and are never gaps."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # lists and dicts cannot be hashed
        codes, values = pd.factorize(column.map(text_of, na_action="ignore"))
    texts = np.array([text_of(value) for value in np.asarray(values)], dtype=object)
    texts[pd.Index(texts, dtype=object).isin(set(GAPS).difference(known))] = None
    merged, distinct = pd.factorize(texts)
    return Words(list(distinct), np.append(merged, -1)[codes])


def text_of(value: object) -> str:
    """One spelling for a value, whichever type a library gave it: 1 and 1.0 are both "1"."""
    if isinstance(value, str):
        return value.strip() if value.isascii() else unicodedata.normalize("NFC", value).translate(_INVISIBLE).strip()
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    return str(value)


def bare(word: str) -> str:
    """Without quotes round it, or the record's number that C4.5 writes after it: sick.|123."""
    found = _WRAPPED.fullmatch(word)
    return found[found.lastindex or 0].strip() if found else word


def folded(word: str) -> str:
    """What is left of a bare word when case, spacing, the width of letters and a final period do not count."""
    return " ".join(unicodedata.normalize("NFKC", bare(word)).casefold().split()).removesuffix(".")


def loose(word: str) -> str | float:
    """As `folded`, and the spelling of a number or a truth value does not count either."""
    word = folded(word)
    try:
        number = float(word.replace("_", " "))  # Python would read 1_0 as 10
    except ValueError:
        return TRUTH.get(word, word)
    return number if abs(number) < 2**53 else word


def are_gaps(cells: pa.Array, gaps: tuple[str, ...] = GAPS) -> pa.Array:
    return pc.is_in(cells, pa.array(gaps, cells.type))


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def parse_numbers(texts: pa.Array) -> NDArray[np.float64]:
    """Correctly rounded values of plain numbers, and NaN for everything else."""
    numbers = pc.cast(pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, None), pa.float64())
    return numbers.to_numpy(zero_copy_only=False, writable=True)


def read_numerals(cells: pa.Array | list[str]) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
    """Each trimmed cell's value, NaN if it has none, and its Form."""
    cells = pa.array(cells, pa.large_string())
    gaps = are_gaps(cells)
    try:  # much quicker, where there is no word
        values = pc.cast(pc.if_else(gaps, None, cells), pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    except pa.ArrowInvalid:
        values = parse_numbers(cells)
    points, lengths = pc.find_substring(cells, ".").to_numpy(), pc.binary_length(cells).to_numpy()
    forms = np.where(points < 0, np.int8(Form.WHOLE), np.int8(Form.POINT))
    forms[np.isnan(values)] = Form.WORD
    forms[gaps.to_numpy(zero_copy_only=False)] = Form.GAP

    def where(form: Form, pattern: str, among: NDArray[np.bool_] | bool = True) -> NDArray[np.intp]:
        places = np.flatnonzero((forms == form) & among)
        return places[matches(cells.take(places), pattern)]

    leading_zero = pc.starts_with(cells, "0").to_numpy(zero_copy_only=False)
    forms[where(Form.WHOLE, ZERO_PADDED, leading_zero & (lengths > 1))] = Form.PADDED
    commas = where(Form.WORD, _DECIMAL_COMMA)
    values[commas] = parse_numbers(pc.replace_substring(cells.take(commas), ",", "."))
    forms[commas] = Form.COMMA
    three_decimals = (forms == Form.POINT) & ~leading_zero & (points == lengths - 4)
    if three_decimals.any() and b"e" not in cells.buffers()[2].to_pybytes().lower():  # spares most the pattern
        sizes = np.abs(values)
        is_unpadded = points - (values < 0) == 1 + (sizes >= 10) + (sizes >= 100)
        forms[three_decimals & is_unpadded & (sizes >= 1) & (sizes < 1000)] = Form.POINT_OR_THOUSANDS
    forms[where(Form.POINT, _THREE_DECIMALS, three_decimals)] = Form.POINT_OR_THOUSANDS
    forms[where(Form.COMMA, _THREE_DECIMALS)] = Form.COMMA_OR_THOUSANDS
    if len(formatted := where(Form.WORD, _FORMATTED)):
        encoded = cells.take(formatted).dictionary_encode()
        read = np.array([_read_formatted(text) for text in encoded.dictionary.to_pylist()])
        values[formatted], forms[formatted] = read[encoded.indices.to_numpy()].T
    return values, forms


def are_in_order(values: NDArray[np.float64]) -> bool:
    """Strictly rising or falling, but for gaps."""
    steps = np.diff(values[np.isfinite(values)])
    return bool((steps > 0).all() or (steps < 0).all())


def _read_formatted(text: str) -> tuple[float, Form]:
    """A number with a currency, thousands marks, a percent sign, or brackets for a minus."""
    text = unicodedata.normalize("NFKC", text).translate({0x2212: "-", 0x2013: "-", 0x2019: "'"})
    text = _CURRENCY.sub("", text, count=1).strip()
    sign = ""
    if text.startswith("(") and text.endswith(")"):
        sign, text = "-", text[1:-1]
    elif text.startswith(("-", "+")):
        sign, text = text[0], text[1:]
    elif re.search(r"[.,]\d+-$", text):  # a bare "3-" is more often a grade or a range
        sign, text = "-", text[:-1]
    percent = text.endswith("%")
    text = text.removesuffix("%").strip()
    if not percent and text[:1].isdigit() and re.match(_THREE_DECIMALS, text):
        form = Form.POINT_OR_THOUSANDS if "." in text else Form.COMMA_OR_THOUSANDS
    elif _UNGROUPED.fullmatch(text):
        form = Form.POINT if "." in text else Form.COMMA if "," in text else Form.WHOLE
    elif grouped := _GROUPED.fullmatch(text):
        thousands, decimal = grouped.groups()
        if thousands == "." and re.search(r"\.\d\d\.", text):  # two-digit groups come only with commas
            return np.nan, Form.WORD
        form = Form.POINT if decimal == "." or thousands == "," else Form.COMMA
        form = Form.WHOLE if decimal is None and thousands in " '" else form
        text = text.replace(thousands, "")
    else:
        return np.nan, Form.WORD
    scale = "e-2" if percent and "e" not in text.lower() else ""
    return float(sign + text.replace(",", ".") + scale), form
