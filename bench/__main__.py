"""Runs one benchmark. NAME --help lists its flags, and GASVM_DATA_DIR names the folder of public tables."""

import argparse
import ast
import sys
from importlib import import_module
from pathlib import Path


def benchmarks() -> dict[str, tuple[str, str]]:
    """The module and the summary of each that has a `main`. None is imported, since they load much."""
    folder, found = Path(__file__).parent, {}
    for path in sorted(folder.rglob("[!_]*.py")):
        tree, parts = ast.parse(path.read_bytes()), path.relative_to(folder).with_suffix("").parts
        if any(isinstance(node, ast.FunctionDef) and node.name == "main" for node in tree.body):
            found[parts[0]] = ".".join(("bench", *parts)), str(ast.get_docstring(tree)).splitlines()[0]
    return found


def main() -> None:
    known = benchmarks()
    listing = "\n".join(f"  {name:<11} {summary}" for name, (_, summary) in known.items())
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", choices=known, metavar="NAME")
    name = parser.parse_args(sys.argv[1:2]).name
    del sys.argv[1]
    import_module(known[name][0]).main()


if __name__ == "__main__":
    main()
