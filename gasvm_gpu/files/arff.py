"""Weka's ARFF files and KEEL's, which declare their columns in lines that start with @."""

import re
from collections.abc import Iterator

from gasvm_gpu.errors import counted, quoted
from gasvm_gpu.files.blocks import Contents, Record, row_of, text_blocks
from gasvm_gpu.files.cells import text_of
from gasvm_gpu.files.source import FORMAT, Source

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_COMMENT = re.compile(rf"({_QUOTED})|(?<!\d)%.*")  # not the sign of 50%
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]++)\s*+(?!relational)(?:\{{(.*)\}})?.*")
_WEIGHT = re.compile(r"(?<=\S)[,\s]+\{\s*([\d.eE+-]+)\s*\}$")
# Weka parts values at blanks as well as commas, but other programs leave a value with a space unquoted.
_BY_COMMAS = re.compile(rf"""(?:^|,)((?:(?<![^\s,])(?:{_QUOTED})|[^,'"]+|['"])*)""")
_BY_BLANKS = re.compile(rf"{_QUOTED}|[^,\s]+")
_SPARSE = re.compile(rf"(\d+)\s+({_QUOTED}|[^,]*[^,\s])")
_NOT_PLAIN = re.compile(r"""['"{%<]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def read(source: Source) -> Contents:
    lines, names, declared, output = enumerate(source.lines(), 1), list[str](), dict[int, list[str]](), None
    for number, line in lines:
        line = _COMMENT.sub(r"\1", line).strip()
        if line.lower().startswith("@output"):
            output = line.split(maxsplit=1)[-1]
        elif line.lower().startswith("@attribute"):
            if not (found := _ATTRIBUTE.fullmatch(line)):
                raise source.error(f"cannot read {quoted(line)}; give a name and a plain type", line=number)
            if found[2] is not None:
                declared[len(names)] = _values(found[2], found[2].count(",") + 1 if "," in found[2] else 0)
            names.append(text_of(_unquoted(found[1])))
        elif line.lower().startswith("@data") and names:
            source.decimal.given, weights = source.options.decimal or ".", dict[int, str]()
            # KEEL does not hold a column to its declared values.
            checked = {} if output or source.format == "keel" else declared
            blocks = text_blocks(_records(lines, names, checked, weights, source), len(names), "line")
            target = names.index(output) if output in names else None
            return Contents(tuple(names), blocks, frozenset(declared), target, weights=weights)
    raise source.error("has no @attribute lines followed by @data; if it is not ARFF or KEEL, set ", FORMAT)


def _records(
    lines: Iterator[Record], names: list[str], declared: dict[int, list[str]], weights: dict[int, str], source: Source
) -> Iterator[Record]:
    """The weights that rows declare go to `weights`, by line."""
    zeros = [declared.get(place, ["0"])[0] for place in range(len(names))]  # what a sparse row leaves out
    allowed = {place: {*values, "", "?"} for place, values in declared.items()}
    for number, line in lines:
        if _NOT_PLAIN.search(line) or len(cells := line.split(",")) != len(names) or line.isspace():
            if not (line := (_COMMENT.sub(r"\1", line) if "%" in line else line).strip()):
                continue
            if line.endswith("}") and (weight := _WEIGHT.search(line)):
                line, weights[number] = line[: weight.start()], weight[1]
            cells = _sparse_values(line, zeros) if line.startswith("{") else _values(line, len(names))
        if len(cells) != len(names):
            cause = f"{counted(len(cells), 'value')} for {len(names)} @attribute lines"
            raise source.error(f"{cause}; give one for each, in quotes if it holds a comma", line=number)
        for place, values in allowed.items():
            if cells[place].strip() not in values:
                cause = f"{quoted(cells[place].strip())} is not among the values declared for {quoted(names[place])}"
                raise source.error(f"{cause}; mend the line or the @attribute", line=number)
        yield number, row_of(cells)


def _values(text: str, expected: int) -> list[str]:
    values = _BY_COMMAS.findall(text)
    while len(values) > expected and not values[-1].strip():
        values.pop()
    if len(values) != expected and len(parted := _BY_BLANKS.findall(text)) == (expected or len(parted)):
        values = parted
    return [_unquoted(value.strip()) for value in values] or [""]


def _sparse_values(line: str, zeros: list[str]) -> list[str]:
    """No values if the row is not a list of places, each with its value."""
    inside = line[1:].rstrip(", ")
    given = {int(place): _unquoted(value) for place, value in _SPARSE.findall(inside[:-1])}
    if _SPARSE.sub("", inside).strip(", \t") not in ("", "}") or inside[-1:] != "}":
        return []
    return [given.pop(place, zero) for place, zero in enumerate(zeros)] + list(given.values())


def _unquoted(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] in "'\"":
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1]).strip()
    return "" if value == "<null>" else value
