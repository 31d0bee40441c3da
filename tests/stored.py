"""Compare a stored model with what it showed when it was written."""

import json
import pickle

import numpy as np
import pytest

from gasvm_gpu import load

_METHODS = {"predict": (), "predict_proba": (), "predict_interval": (), "predict_survival": (1.0,)}


def facts(model, rows):
    """All that a model shows, as JSON holds it."""
    names = [name for name in vars(model) if name.endswith("_") and name not in ("history_", "front_")]
    shown = {name: np.asarray(getattr(model, name)).tolist() for name in names}
    tables = {name: getattr(model, name).to_dict("list") for name in ("history_", "front_")}
    methods = {name: more for name, more in _METHODS.items() if hasattr(model, name)}
    answers = {name: getattr(model, name)(rows[:12], *more).tolist() for name, more in methods.items()}
    text = json.dumps({"exact": shown | tables | {"parameters": model.get_params()}, "answers": answers})
    return json.loads(text, parse_constant=str)  # NaN does not equal itself


def check_stored(path, rows, stored):
    found = facts(load(path) if path.suffix == ".gasvm" else pickle.loads(path.read_bytes()), rows)
    for key, expected in stored["exact"].items():
        own = found["exact"][key]
        assert ({each: own[each] for each in expected} if isinstance(expected, dict) else own) == expected, key
    for method, expected in stored["answers"].items():
        assert np.ravel(found["answers"][method]).tolist() == pytest.approx(np.ravel(expected).tolist(), abs=1e-9)
