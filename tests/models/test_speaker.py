import numpy as np
import onnx
import pytest
import soxr
from onnx import TensorProto, helper, numpy_helper

from corpus.errors import BadInput
from corpus.models.speaker import load_model
from corpus.validation.embeddings import embed
from tests.validation.exports import make_export


@pytest.fixture
def spoken(tmp_path):
    return make_export(tmp_path / "out", {"calibration": 4, "test": 4}, audio=True)


def speech_of(export, clip):
    return export.samples(clip)[0][2000:22000]


def test_a_python_function_gets_only_the_speech_as_floats(spoken, tmp_path, monkeypatch):
    (tmp_path / "own_model.py").write_text(
        "def embed(x, rate):\n    return [[len(x), rate, x[0] * 32768, x[-1] * 32768]]\n"
    )
    monkeypatch.chdir(tmp_path)
    speech = speech_of(spoken, "s0x0")
    expected = np.array([len(speech), 8000, speech[0], speech[-1]])
    for name in ("own_model:embed", f"{tmp_path}/own_model.py:embed"):
        assert embed(spoken, load_model(name)).of(["s0x0"])[0] == pytest.approx(
            expected / np.linalg.norm(expected)
        )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def embed(x, rate): return 1 / 0", r"While embedding s\w+: .* ZeroDivisionError"),
        ("import absent_library", "No module named 'absent_library'"),
        ("def embed(x, rate): return [0, 0]", "not all 0"),
        ("def embed(x, rate): return [1, float('nan')]", "finite"),
        ("def embed(x, rate): return x[: 2 + int(x[0] > 0)] + 1", "vectors of 2 to 3"),
        ("def other(): pass", 'no function "embed"'),
        ("raise SystemExit(3)", "SystemExit"),
    ],
)
def test_a_faulty_model_gets_a_message(spoken, tmp_path, source, message):
    (tmp_path / "faulty.py").write_text(source)
    with pytest.raises(BadInput, match=message):
        embed(spoken, load_model(f"{tmp_path}/faulty.py:embed"))


def write_onnx(path, weights):
    """Like a WeSpeaker model: filter banks (batch, frames, bands) in, pooled over time, an embedding out."""
    graph = helper.make_graph(
        [
            helper.make_node("Abs", ["feats"], ["size"]),
            helper.make_node("ReduceMean", ["size"], ["pooled"], axes=[1], keepdims=0),
            helper.make_node("MatMul", ["pooled", "weights"], ["embs"]),
        ],
        "small",
        [helper.make_tensor_value_info("feats", TensorProto.FLOAT, ["B", "T", len(weights)])],
        [helper.make_tensor_value_info("embs", TensorProto.FLOAT, ["B", weights.shape[1]])],
        [numpy_helper.from_array(weights.astype(np.float32), "weights")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def kaldi_filter_bank(samples):
    """From Kaldi's description of compute-fbank-feats: 80 bands at 16 kHz, with a Hamming window."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, 400)[::160]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - 0.97 * np.column_stack([frames[:, 0], frames[:, :-1]])
    power = np.abs(np.fft.rfft(frames * np.hamming(400), 512)) ** 2
    edges, step = np.linspace(np.log1p(20 / 700), np.log1p(8000 / 700), 82, retstep=True)
    triangles = (1 - np.abs(np.log1p(np.fft.rfftfreq(512, 1 / 16000) / 700) - edges[1:-1, None]) / step).clip(
        0
    )
    return np.log(power @ triangles.T)


def test_an_onnx_model_gets_kaldis_filter_bank_at_16_khz(spoken, tmp_path):
    weights = np.random.default_rng(0).normal(size=(80, 6))
    found = embed(spoken, load_model(write_onnx(tmp_path / "small.onnx", weights)))
    features = kaldi_filter_bank(soxr.resample(speech_of(spoken, "s1x1").astype(float), 8000, 16000).round())
    expected = np.abs(features - features.mean(axis=0)).mean(axis=0) @ weights
    assert found.of(["s1x1"])[0] == pytest.approx(expected / np.linalg.norm(expected), abs=2e-3)


def test_what_is_no_usable_model_is_refused(cli, spoken, tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    for model, message in [
        (write_onnx(tmp_path / "narrow.onnx", np.ones((40, 2))), "(batch, frames, 80)"),
        (tmp_path / "text.onnx", "text.onnx failed"),
        (tmp_path / "absent.onnx", "No such file"),
        ("absent.module:embed", "no module"),
        ("ecapa", "is not a model"),
    ]:
        assert message in cli("embed", spoken.folder, "--model", model, status=1).stderr
