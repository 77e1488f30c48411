"""The only module that imports onnxruntime. Importing it raises ImportError where that is not installed."""

import os
import threading

# onnxruntime reports usage to Microsoft, on Linux too, unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

from station_agent.models.program import Floats

_FATAL_ONLY = 4


class Session:
    """One ONNX model, as a function from rows to rows. Every failure is a ValueError."""

    def __init__(self, model: bytes, limit_s: float | None = None) -> None:
        """`limit_s` is for each run, since a graph can loop for ever."""
        self._limit_s = limit_s
        # A tensor kept in another file must name it under this key, and the exporter never writes the word.
        if b"location" in model:
            raise ValueError("its ONNX model refers to data outside the bundle")
        options = onnxruntime.SessionOptions()
        # Extra threads spin between runs, which costs a solar station far more than they save.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Fused operators often exist only for float32.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _FATAL_ONLY
        options.add_session_config_entry("session.load_model_format", "ONNX")
        try:
            self._session = onnxruntime.InferenceSession(
                model, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # its errors share no narrower base
            raise ValueError(f"onnxruntime cannot load it ({error})") from error

    def __call__(self, rows: Floats) -> Floats:
        options = onnxruntime.RunOptions()
        timer = threading.Timer(self._limit_s or 0, setattr, (options, "terminate", True))
        if self._limit_s:
            timer.start()
        try:
            return np.asarray(self._session.run(["outputs"], {"inputs": rows}, options)[0], dtype=np.float64)
        except Exception as error:
            cause = f"it did not finish in {self._limit_s:g} s" if options.terminate else error
            raise ValueError(f"onnxruntime cannot run it ({cause})") from error
        finally:
            timer.cancel()
