import json
import zipfile
from pathlib import Path


def states_in(path):
    if not Path(path).exists():
        return {}
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("header.json"))["states"]


def generations_in(path):
    return len(states_in(path).get("/search", {"history": []})["history"])
