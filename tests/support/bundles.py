"""Tiny valid bundles, for tests that need one but do not care what it computes."""

import numpy as np

from station_agent.models.bundle import Bundle
from station_agent.models.manifest import Input, Manifest
from station_training.export import write_bundle
from station_training.tracing import trace


def make_bundle(path, *, kind="forecaster", name=None, inputs=("level",), seed=0, **fields):
    """Write a bundle with one program, "main". Each seed gives another version; `fields` go into the manifest."""
    inputs = tuple(Input(name=each) if isinstance(each, str) else each for each in inputs)
    fields = {"method": "test", "period": "day" if kind == "forecaster" else None, **fields}
    manifest = Manifest(kind=kind, name=name or path.stem, inputs=inputs, **fields)
    weights = np.random.default_rng(seed).normal(size=len(inputs))
    write_bundle(path, Bundle(manifest, {"main": trace(len(inputs), lambda x: (x @ weights).tanh())}))
    return path
