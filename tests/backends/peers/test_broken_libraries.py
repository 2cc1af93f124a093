"""No installed library ends a run, and its refusals are no failures. No test here imports PyTorch."""

import json
import subprocess
import sys

import pytest
from plugin_helpers import PYTHON, not_sanitized

pytestmark = not_sanitized
SMALL = {"seq_len": 8, "head_dim": 8, "threads": 1, "dtype": ["float32", "float16"]}


def install(bench, files):
    for name, source in files.items():
        path = bench.folder / "site" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    return {"PYTHONPATH": str(bench.folder / "site")}


def assert_only_it_is_refused(bench, backend, files, words):
    flags = "--backends", f"{backend},flash", *PYTHON
    rows = bench.run(SMALL, *flags, env=install(bench, files), code=1)["results"]
    assert [row["status"] for row in rows] == ["unsupported", "ok"] * 2
    assert all(words in "\n".join(row["reasons"]) for row in rows[::2])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("raise ImportError('undefined symbol: _ZN3c10')", "undefined symbol: _ZN3c10"),
        ("raise OSError('libcudart.so.12: cannot open')", "libcudart.so.12: cannot open"),
        ("raise RuntimeError('built for another PyTorch')", "RuntimeError: built for another PyTorch"),
        ("", "has no attribute"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("import os; os._exit(3)", "could not be loaded: the worker exited with code 3"),
        ("import ctypes; ctypes.string_at(0)", "could not be loaded: the worker died of signal 11"),
    ],
)
@pytest.mark.parametrize(("backend", "module"), [("torch:auto", "torch"), ("paddle:math", "paddle")])
def test_a_library_that_cannot_be_loaded_costs_only_its_own_rows(bench, backend, module, source, words):
    assert_only_it_is_refused(bench, backend, {f"{module}.py": source}, words)


def test_a_library_that_crashes_as_it_loads_is_tried_once(bench):
    source = "import os\nopen('tries', 'a').write('x')\nos.abort()"
    assert_only_it_is_refused(bench, "torch:flash", {"torch.py": source}, "signal 6")
    assert (bench.folder / "tries").read_text() == "x"


def test_flash_attention_4_is_not_taken_for_version_2(bench):
    files = {"flash_attn/cute/__init__.py": ""}
    assert_only_it_is_refused(bench, "flash-attn", files, "name the backend flash-attn:4")


def test_on_the_cpu_list_imports_no_library_that_needs_cuda(bench):
    modules = ["torch", "flash_attn", "flash_attn_interface", "flashinfer", "cudnn"]
    env = install(bench, {f"{module}.py": "raise RuntimeError('imported')" for module in modules})
    listed = json.loads(bench("list", "--json", "--device", "cpu", *PYTHON, env=env).stdout)["backends"]
    reasons = {one["name"]: one["reason"] for one in listed}
    assert "imported" in reasons["torch:auto"]
    for name in (
        "torch:efficient",
        "torch:cudnn",
        "flash-attn:3",
        "flash-attn:4",
        "flashinfer:auto",
        "cudnn:graph",
    ):
        assert reasons[name].startswith("the device is cpu; ")


def test_errors_that_are_refusals_and_errors_that_are_not(bench):
    """Through the harness's callback, with errors that only a GPU or an old PyTorch raises."""
    script = """
import json, sys
from sdpa_peers import adapter
from sdpa_worker import bridge
for name, error in json.loads(sys.argv[1]):
    backend = adapter(name)
    backend.description = "PyTorch 2.4.1"
    worker, reasons = bridge.Bridge(None, name), []
    worker.backend = backend
    worker.report = reasons.extend
    print(json.dumps([worker.guarded(lambda _: exec(f"raise {error}"))(0), *reasons]))
"""
    unsupported, out_of_memory, failed, device_fault = 1, 2, 3, 4
    from_cudnn = [
        "cuDNN Frontend error: [cudnn_frontend] Error: No valid execution plans built.",
        "cuDNN Frontend error: No valid engine configs for Matmul_MUL_ADD_",
        "cuDNN Frontend error: hidden_dim should be less than or equal to 128 and a multiple of 8",
    ]
    no_keyword = "nested_tensor_from_jagged() got an unexpected keyword argument 'min_seqlen'"
    expected = [
        *(
            (name, RuntimeError(words), unsupported, words)
            for name in ("torch:cudnn", "torch:auto", "cudnn:graph")
            for words in from_cudnn
        ),
        ("torch:flash", TypeError(no_keyword), unsupported, f"(PyTorch 2.4.1): {no_keyword}"),
        ("torch:flex", TypeError(no_keyword), unsupported, "PyTorch 2.4.1"),
        ("torch:efficient", RuntimeError("invalid dtype for bias"), unsupported, "invalid dtype for bias"),
        ("flashinfer:auto", FileNotFoundError("ninja"), unsupported, "not installed in full"),
        ("flash-attn:4", AssertionError("SM 12.0 has none"), unsupported, "SM 12.0 has none"),
        ("flash-attn:4", ValueError("CUDA out of memory"), out_of_memory, "out of memory"),
        ("flash-attn:4", ValueError("an illegal memory access"), device_fault, "illegal"),
        ("torch:cudnn", RuntimeError("CUDNN_STATUS_EXECUTION_FAILED"), failed, "EXECUTION_FAILED"),
        ("torch:auto", TypeError("unhashable type"), failed, "unhashable"),
    ]
    errors = json.dumps([(name, repr(error)) for name, error, _, _ in expected])
    folder = bench.build / "lib/sdpa-bench/python"
    lines = subprocess.check_output([sys.executable, "-c", script, errors], cwd=folder).splitlines()
    for (name, _, status, words), (got, reason) in zip(expected, map(json.loads, lines), strict=True):
        assert got == status and words in reason, (name, reason)
