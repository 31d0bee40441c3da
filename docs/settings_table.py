"""Write the table of settings.md from `Settings`: python docs/settings_table.py"""

import re
from pathlib import Path

from gasvm_gpu.core.settings import DECLARED

PAGE = Path(__file__).with_name("settings.md")


def with_table(page: str) -> str:
    rows = ["| Keyword and flag | Default | Meaning |", "|---|---|---|"]
    for name, each in DECLARED.items():
        names = f"`{name}`, `{each.flag}`" if each.usage else f"`{name}`"
        cells = names, f"`{each.default!r}`", f"{each.help} {each.python}"
        rows.append("| " + " | ".join(cell.strip().replace("|", r"\|") for cell in cells) + " |")
    return re.sub(r"(?s)(?<=<!-- settings -->\n).*(?=<!-- end)", lambda _: "\n".join(rows) + "\n", page)


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text("utf-8")), "utf-8")
