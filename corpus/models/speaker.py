"""The three kinds of speaker model. Each is small and picklable, and loads its weights in the worker."""

import importlib.machinery
import importlib.util
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from corpus.audio.edit import resampled
from corpus.audio.stream import Samples
from corpus.disk import file_sha256
from corpus.errors import BadInput, CorpusError
from corpus.models import baseline

ModelKind = Literal["baseline", "onnx", "python"]

_ONNX_RATE, _ONNX_BANDS = 16_000, 80
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Model:
    """`fingerprint` is the SHA-256 of the file at `path`: the weights, or the function's module."""

    kind: ModelKind
    name: str
    fingerprint: str
    path: Path | None = None

    def __call__(self, speech: Samples, rate: int) -> NDArray[np.float32]:
        if self.kind == "baseline":
            return baseline.statistics(speech, rate)
        try:
            result = self._function()(speech, rate)
            # A tensor that tracks gradients, or lies on a GPU, does not convert by itself.
            vector = np.asarray(
                result.tolist() if hasattr(result, "tolist") else result, np.float32
            ).squeeze()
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

    def _function(self) -> Callable[[Samples, int], Any]:
        with _LOADING:  # a cluster's worker has several threads
            return _loaded(self)


BASELINE = Model("baseline", "baseline", f"version {baseline.VERSION}")


def load_model(name: str | Path) -> Model:
    """From `baseline`, the path of an ONNX file, `module:function` or `path/to/file.py:function`."""
    text = str(name)
    if text.casefold() == "baseline":
        return BASELINE
    module, _, function = text.rpartition(":")
    if module and function.isidentifier():
        path = _source(module)
        module = Path(module).stem if module.endswith(".py") else module
        return Model("python", f"{module}:{function}", file_sha256(path), path)
    if (path := Path(text).absolute()).suffix.casefold() == ".onnx":
        return Model("onnx", path.name, file_sha256(path), path)
    hint = " For a file of embeddings, use `corpus score --embeddings`." * (
        path.suffix in (".npz", ".parquet")
    )
    raise BadInput(f'"{text}" is not a model. Give baseline, an .onnx file or module:function.{hint}')


def _source(module: str) -> Path:
    """Found without importing it: libraries such as PyTorch do not survive the fork to the workers."""
    if module.endswith(".py"):
        return Path(module).absolute()
    places: list[str] | None = [str(Path.cwd()), *sys.path]
    spec = None
    if all(map(str.isidentifier, parts := module.split("."))):
        spec = importlib.machinery.PathFinder.find_spec(parts[0], places) or importlib.util.find_spec(
            parts[0]
        )
        for part in parts[1:]:
            places = list(spec.submodule_search_locations or ()) if spec else []
            spec = importlib.machinery.PathFinder.find_spec(part, places)
    if not (spec and spec.has_location and spec.origin):
        raise BadInput(f'There is no module "{module}" in the working folder, or installed.')
    return Path(spec.origin)


@lru_cache(maxsize=1)
def _loaded(model: Model) -> Callable[[Samples, int], Any]:
    assert model.path is not None
    if file_sha256(model.path) != model.fingerprint:
        raise BadInput(f"{model.path} is not the same file on every worker, or has just changed.")
    return _onnx(model.path) if model.kind == "onnx" else _python(model.name, model.path)


def _python(name: str, path: Path) -> Callable[[Samples, int], Any]:
    module, function = name.split(":")
    root = path.parents[module.count(".") + (path.name == "__init__.py")]
    if str(root) not in sys.path:
        sys.path.append(str(root))
    # Run afresh, and not taken from `sys.modules`: a cluster's worker may hold an earlier version.
    spec = importlib.util.spec_from_file_location(module, path)
    assert spec and spec.loader
    loaded = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(module, loaded)
    spec.loader.exec_module(loaded)
    if not callable(call := getattr(loaded, function, None)):
        raise BadInput(f'{path} has no function "{function}".')
    return lambda speech, rate: call(speech.astype(np.float32) / 32768, rate)


def _onnx(path: Path) -> Callable[[Samples, int], Any]:
    """WeSpeaker's convention: Kaldi's filter bank of samples on the 16-bit scale, less its mean."""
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
    options.frame_opts.samp_freq, options.frame_opts.dither = _ONNX_RATE, 0
    options.frame_opts.window_type, options.mel_opts.num_bins = "hamming", _ONNX_BANDS

    def run(speech: Samples, rate: int) -> Any:
        bank = kaldi.OnlineFbank(options)
        for block in resampled([speech], rate, _ONNX_RATE):
            bank.accept_waveform(_ONNX_RATE, block.tolist())
        bank.input_finished()
        features = np.array([bank.get_frame(index) for index in range(bank.num_frames_ready)], np.float32)
        # Where there are two outputs, the first is a hidden layer's.
        return session.run(None, {inputs[0].name: (features - features.mean(axis=0))[None]})[-1]

    return run
