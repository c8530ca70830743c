"""Loads and runs a speaker model: the baseline, an ONNX file or a Python function."""

import importlib.util
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from corpus.audio.decode import Samples
from corpus.audio.edit import resample
from corpus.disk import file_sha256
from corpus.errors import BadInput, CorpusError
from corpus.models import baseline

_ONNX_RATE = 16_000
_ONNX_BANDS = 80
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Model:
    """Call it on speech. It is small and picklable, and loads its weights in the worker that first calls it.

    `fingerprint` is the SHA-256 of the file at `path`: the weights, or the function's module.
    """

    kind: Literal["baseline", "onnx", "python"]
    name: str
    fingerprint: str
    path: Path | None = None

    def __call__(self, speech: Samples, rate: int) -> NDArray[np.float32]:
        if self.kind == "baseline":
            return baseline.measure_statistics(speech, rate)
        try:
            with _LOADING:  # a cluster's worker has several threads
                function = _load_function(self)
            result = function(speech, rate)
            if hasattr(result, "tolist"):  # a tensor with gradients, or on a GPU, does not convert by itself
                result = result.tolist()
            vector = np.asarray(result, np.float32).squeeze()
        except CorpusError:
            raise
        except (Exception, SystemExit) as error:
            raise BadInput(f"The model {self.name} failed. {type(error).__name__}: {error}") from None
        if vector.ndim != 1 or not np.isfinite(vector).all() or not vector.any():
            raise BadInput(
                f"The model {self.name} must give one vector of finite numbers, not all 0. "
                f"It gave the shape {vector.shape}, starting with {vector.ravel()[:3].tolist()}."
            )
        return vector


BASELINE = Model("baseline", "baseline", f"version {baseline.VERSION}")


def load_model(name: str | Path) -> Model:
    """Finds a model by `baseline`, the path of an ONNX file, `module:function` or `path/to/file.py:function`."""
    text = str(name)
    if text.casefold() == "baseline":
        return BASELINE
    module, _, function = text.rpartition(":")
    if module and function.isidentifier():
        if module.endswith(".py"):
            path = Path(module).absolute()
            module = path.stem
        else:
            path = _find_module(module)
        return Model("python", f"{module}:{function}", file_sha256(path), path)
    path = Path(text).absolute()
    if path.suffix.casefold() == ".onnx":
        return Model("onnx", path.name, file_sha256(path), path)
    remedy = "Give baseline, an .onnx file or module:function."
    if path.suffix in (".npz", ".parquet"):
        remedy += " For a file of embeddings, use `corpus score --embeddings`."
    raise BadInput(f'"{text}" is not a model.', remedy)


def _find_module(module: str) -> Path:
    """Finds a module's file without importing it: libraries such as PyTorch do not survive the fork to the workers."""
    package, *within = module.split(".")
    spec = None
    if all(name.isidentifier() for name in (package, *within)):
        places = [str(Path.cwd()), *sys.path]
        spec = PathFinder.find_spec(package, places) or importlib.util.find_spec(package)
    for name in within:
        if spec:
            spec = PathFinder.find_spec(name, list(spec.submodule_search_locations or ()))
    if not (spec and spec.has_location and spec.origin):
        raise BadInput(f'There is no module "{module}" in the working folder, or installed.')
    return Path(spec.origin)


@lru_cache(maxsize=1)
def _load_function(model: Model) -> Callable[[Samples, int], Any]:
    assert model.path is not None
    if file_sha256(model.path) != model.fingerprint:
        raise BadInput(f"{model.path} is not the same file on every worker, or has just changed.")
    return _load_onnx(model.path) if model.kind == "onnx" else _load_python(model.name, model.path)


def _load_python(name: str, path: Path) -> Callable[[Samples, int], Any]:
    module, function = name.split(":")
    package_or_file = path.parent if path.name == "__init__.py" else path
    root = package_or_file.parents[module.count(".")]
    if str(root) not in sys.path:
        sys.path.append(str(root))
    # Run afresh, and not taken from `sys.modules`: a cluster's worker may hold an earlier version.
    spec = importlib.util.spec_from_file_location(module, path)
    assert spec and spec.loader
    loaded = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(module, loaded)
    spec.loader.exec_module(loaded)
    call = getattr(loaded, function, None)
    if not callable(call):
        raise BadInput(f'{path} has no function "{function}".')
    return lambda speech, rate: call(speech.astype(np.float32) / 32768, rate)


def _load_onnx(path: Path) -> Callable[[Samples, int], Any]:
    """Feeds the model as WeSpeaker does: Kaldi's filter bank of samples on the 16-bit scale, less its mean."""
    try:
        import kaldi_native_fbank as kaldi
        import onnxruntime
    except ImportError:
        raise CorpusError('An ONNX model needs forensic-corpus installed with its "onnx" extra.') from None
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1  # there is a worker on every core
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(str(path), settings, providers=["CPUExecutionProvider"])
    inputs = session.get_inputs()
    if len(inputs) != 1 or len(inputs[0].shape) != 3 or inputs[0].shape[2] != _ONNX_BANDS:
        raise BadInput(
            f"{path.name} takes {[entry.shape for entry in inputs]}, where a WeSpeaker model takes one input "
            f"of (batch, frames, {_ONNX_BANDS}). Wrap other models in a Python function."
        )
    options = kaldi.FbankOptions()
    options.frame_opts.samp_freq = _ONNX_RATE
    options.frame_opts.dither = 0
    options.frame_opts.window_type = "hamming"
    options.mel_opts.num_bins = _ONNX_BANDS

    def run(speech: Samples, rate: int) -> Any:
        bank = kaldi.OnlineFbank(options)
        for block in resample([speech], rate, _ONNX_RATE):
            bank.accept_waveform(_ONNX_RATE, block.tolist())
        bank.input_finished()
        features = np.array([bank.get_frame(index) for index in range(bank.num_frames_ready)], np.float32)
        # Where there are two outputs, the first is a hidden layer's.
        return session.run(None, {inputs[0].name: (features - features.mean(axis=0))[None]})[-1]

    return run
