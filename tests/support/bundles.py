"""Tiny valid bundles, for tests that do not care what one computes, and ways to alter a bundle."""

import hashlib
import io
import json
import warnings
import zipfile

import msgspec
import numpy as np

from station_agent.grading.soft_sensor import SoftSensor
from station_agent.models.bundle import Bundle
from station_agent.models.manifest import Input, Manifest
from station_training.export import write_bundle
from station_training.tracing import trace


def make_bundle(path, *, kind="forecaster", name=None, inputs=("level",), seed=0, **fields):
    """Write a bundle with one program, "main". Each seed gives another version; `fields` go into the manifest."""
    inputs = tuple(Input(name=each) if isinstance(each, str) else each for each in inputs)
    fields = {"method": "test", "period": "day" if kind == "forecaster" else None, **fields}
    if kind == "soft_sensor":
        fields["details"] = _sum_of([each.name for each in inputs]) | fields.get("details", {})
    manifest = Manifest(kind=kind, name=name or path.stem, inputs=inputs, **fields)
    weights = np.random.default_rng(seed).normal(size=len(inputs))
    write_bundle(path, Bundle(manifest, {"main": trace(len(inputs), lambda x: (x @ weights).tanh())}))
    return path


def install(registry, path):
    """Make a bundle the active one, without the station's checks."""
    manifest = registry.add(path)
    return registry.activate(manifest.name, manifest.version)


def _sum_of(names):
    count = len(names)
    terms = {"intercept": 0, "slopes": [1] * count, "ranges": [(0, 1)] * count, "leverage": np.eye(count + 1).tolist()}
    return msgspec.to_builtins(SoftSensor(target="sum", unit=None, inputs=names, margin=0, **terms))


def members_of(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def sealed(path, body):
    path = path.with_name("changed.bundle")
    path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())
    return path


def rebuilt(path, changes, extra=(), compression=zipfile.ZIP_DEFLATED):
    """A copy with other members and a correct checksum, so that the checks behind the checksum are reached."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as file, warnings.catch_warnings(action="ignore"):
        for name, content in [*(members_of(path) | changes).items(), *extra]:
            if content is not None:
                file.writestr(name, content)
        file.comment = bytes(64)
    return sealed(path, buffer.getvalue()[:-64])


def edited(path, member, **fields):
    return rebuilt(path, {member: json.dumps(json.loads(members_of(path)[member]) | fields)})


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
