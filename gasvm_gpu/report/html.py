"""A result as one self-contained page or a notebook's output, with its plots, no script and no request to anywhere."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gasvm_gpu.files.atomic import PathLike, replacing
from gasvm_gpu.report.content import Block, Plot
from gasvm_gpu.report.figures import PALETTE, bare_svg
from gasvm_gpu.report.formats import printable
from gasvm_gpu.report.reports import report_of


def write_report(result: Any, path: PathLike) -> None:
    page = _environment().get_template("report.html").render(report=report_of(result))
    with replacing(path) as stream:
        stream.write(page.encode())


def notebook_html(result: Any) -> str:
    return _environment().get_template("notebook.html").render(report=report_of(result))


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shown=_shown, image=_image)
    environment.globals.update(colours=PALETTE)
    return environment


def _shown(blocks: Sequence[Block]) -> list[tuple[str, Block]]:
    """Each with the name of the macro that draws it."""
    return [(type(block).__name__.lower(), block) for block in blocks if block.page and getattr(block, "records", True)]


def _image(plot: Plot, narrow: bool = False) -> str:
    """A wide plot is drawn again for a narrow screen, where its text would shrink past reading."""
    plot = replace(plot, half=True) if narrow else plot
    return "data:image/svg+xml;base64," + b64encode(bare_svg(plot)).decode()
