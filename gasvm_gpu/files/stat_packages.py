"""The files of SPSS, Stata and SAS."""

import codecs
import io
import re
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from gasvm_gpu.errors import listed, quoted
from gasvm_gpu.files.blocks import Block, Contents
from gasvm_gpu.files.cells import text_of
from gasvm_gpu.files.limits import check_bytes
from gasvm_gpu.files.source import ENCODING, Source

# Formats of dates that pyreadstat leaves as numbers, and the unit in which each counts from 1960
_DATE_UNITS = {r"%-?t?d": "D", r"%-?t[cC]": "ms", r"%-?tw": "606877s", r"%-?tm": "M", r"%-?tq": "3M", r"%-?th": "6M"}
_DATE_UNITS |= {r"DATEAMPM|DT[A-Z]|MDYAMPM|NLDATM|[BE]8601D[NXZ]": "s", r"YY[MQ]|M(M|ON)YY|W(EEK|ORD)DAT|NLDATE": "D"}
_NO_ANSWER = re.compile(
    r"(?i)(n.?t|not) know|no (answer|response)$|not (appl|asked|answered|ascertained|stated)"
    r"|^[\W\d]*(refus|unknown|missing|inapp|(declined( to.*)?|dk|na|n/a|iap)$)"
)


def read(source: Source) -> Contents:
    frame, about = _parsed(source)
    frame = frame.infer_objects()  # whole numbers with gaps come as objects
    for name, written in about.original_variable_types.items():
        unit = next((unit for pattern, unit in _DATE_UNITS.items() if re.match(pattern, written or "")), None)
        if unit and frame[name].dtype.kind in "if":
            frame[name] = (np.datetime64("1960-01") + frame[name].to_numpy().astype(f"m8[{unit}]")).astype("M8[ms]")
    names = dict(enumerate(frame.columns, 1))
    target = str(names.get(int(given)) if (given := str(source.target or len(names))).isdecimal() else given).lower()
    for name, labels in about.variable_value_labels.items():
        frame[name] = _labelled(frame[name], labels, source.measured and name.lower() == target, source)
    # Stata before 14, and SAS transport files, do not say which encoding they have.
    texts = frame.select_dtypes(exclude=["number", "datetime"])
    is_unstated = not (about.file_encoding or source.options.encoding or re.search(b"<release>(?!117)", source.start))
    if is_unstated and not all(text_of(value).isascii() for name in texts for value in [name, *texts[name].unique()]):
        source.notices.add("the file does not state its encoding; if letters look wrong, name it with ", ENCODING)
    return Contents(tuple(map(text_of, frame.columns)), iter([Block.of_frame(frame)]))


def _parsed(source: Source) -> tuple[pd.DataFrame, Any]:
    is_transport, given = source.start.startswith(b"HEADER"), source.options.encoding
    kinds = {"spss": "sav" if source.start.startswith(b"$FL") else "por", "stata": "dta", "sas": "sas7bdat"}
    kind, options = "xport" if is_transport else kinds[source.format], {}
    if given and kind != "por":  # which holds its own table of characters
        options["encoding"] = codecs.lookup(given).name.replace("mac-roman", "macintosh")  # as iconv calls it
    with source.parsing(f"a {kind} file", "; if its text is at fault, name its encoding with ", ENCODING) as stream:
        check_bytes(size := stream.seek(0, io.SEEK_END), source.name)
        if is_transport and size % 80:  # the reader would return the rows that are left
            raise source.error("is cut off; export it again")
        stream.seek(0)
        return getattr(pyreadstat, f"read_{kind}")(stream, dates_as_pandas_datetime=True, **options)


def _labelled(column: pd.Series, labels: dict[Any, str], measured: bool, source: Source) -> pd.Series:
    """Categories if the labels name its values. Otherwise numbers, of which a few have a label, as a scale's ends do.

    A later file may hold too few values to tell, and follows the model.
    """
    name, values = str(column.name), column.dropna()
    worded = {code: label for code, label in labels.items() if label.strip() not in ("", text_of(code))}
    named = values.isin(worded)
    is_nominal = named.mean() >= 0.95 and values[named].nunique() > values[~named].nunique()
    if source.features:
        is_nominal = name not in source.ranges if name in source.features else is_nominal and len(worded) > 1
    if column.dtype.kind in "iuf":
        answers = [code for code, label in worded.items() if not (isinstance(code, str) or _NO_ANSWER.search(label))]
        unlabelled = [*source.ranges.get(name, ()), *values[~named].unique()]
        scale = ([*answers, *unlabelled] if is_nominal else unlabelled or answers) or [0]
        low, high = min(scale) - is_nominal, max(scale) + is_nominal  # "unknown" may be the next category
        if codes := [code for code in values[named].unique() if _is_missing_code(code, worded, low, high)]:
            shown = listed([f"{text_of(code)} = {worded[code]}" for code in codes], 3)
            source.notices.add(f"in column {quoted(name)}, codes outside the scale are read as gaps: {shown}")
        column = column.mask(column.isin(codes))
        if measured or not is_nominal:
            return column
    return column.map(lambda code: worded.get(code, text_of(code)), na_action="ignore").astype("category")


def _is_missing_code(code: float, labels: dict[Any, str], low: float, high: float) -> bool:
    """For a labelled value, where the unlabelled ones run from `low` to `high`."""
    distance, width, digits = max(low - code, code - high), max(high - low, 2), text_of(abs(code))
    if distance <= 0 or _NO_ANSWER.search(labels[code]):
        return distance > 0
    # A cap such as "89 or older", a true zero, or the lower end of a scale from -3 to 3
    is_mirrored = code < 0 and -code >= high and -code in labels
    if digits in re.findall(r"[\d.]*\d", labels[code]) or (code == 0 and low <= 2 * width) or is_mirrored:
        return False
    if code < 0 <= low < high or (distance > 2 and re.fullmatch(r"9+[6-9]?", digits)):
        return True
    return distance > width * (1 if code <= 0 or digits[0] in "6789" else 5)  # 88 is a usual code, and 10 a usual end
