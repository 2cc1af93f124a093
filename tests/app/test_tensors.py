import numpy as np
import pytest
from safetensors.numpy import load_file, save_file


def attention(q, k, v, mask=None):
    group = q.shape[1] // k.shape[1]
    q, k, v = q.astype(float), k.astype(float).repeat(group, 1), v.astype(float).repeat(group, 1)
    weights = np.exp(q @ k.swapaxes(2, 3) / q.shape[3] ** 0.5) * (1 if mask is None else mask)
    return weights / weights.sum(3, keepdims=True) @ v


def inputs():
    random = np.random.default_rng(0)
    shapes = {"q": (2, 4, 5, 8), "k": (2, 2, 9, 8), "v": (2, 2, 9, 6)}
    return {name: random.normal(size=shape).astype(np.float16) for name, shape in shapes.items()}


def test_the_users_tensors_go_in_and_the_reported_deviation_is_true(bench):
    given = {**inputs(), "mask": np.arange(9) % 3 > 0}
    save_file(given, bench.folder / "in.safetensors")
    sweep = {"dtype": ["float32", "bfloat16"], "cases": [{"tensors": "in.safetensors", "layout": "bshd"}]}
    (row,) = bench.run(sweep, "--backends", "efficient", "--save-tensors")["results"]
    assert (row["case"]["dtype"], row["case"]["mask"], row["case"]["value_dim"]) == ("float16", "bool", 6)
    saved = load_file(bench.out / row["saved_tensors"])
    assert all((saved[name] == given[name]).all() for name in given)
    error = saved["out"] - attention(**given)
    assert row["deviation"]["max_abs"] == pytest.approx(np.abs(error).max(), rel=1e-9)
    assert row["deviation"]["mean_abs"] == pytest.approx(np.abs(error).mean(), rel=1e-9)
    assert row["deviation"]["rmse"] == pytest.approx(np.sqrt((error**2).mean()), rel=1e-9)
    assert row["deviation"]["relative_l2"] == pytest.approx(
        np.linalg.norm(error) / np.linalg.norm(attention(**given))
    )

    given["q"][0, 0, 0, 0] += 1
    save_file(given, bench.folder / "in.safetensors")
    assert bench.run(sweep, "--backends", "efficient")["results"][0]["id"] != row["id"]


def test_saved_tensors_reproduce_their_row(bench):
    options = {"pass": "forward_backward", "page_size": 4, "ragged": {"seq_lens": [3, 6], "kv_lens": [7, 2]}}
    sweep = {"heads": 2, "head_dim": 8, "alibi": True, "sinks": True, "mask": "additive", **options}
    (first,) = bench.run(sweep, "--backends", "efficient", "--save-tensors")["results"]
    path = bench.out / first["saved_tensors"]
    assert load_file(path)["dk"].shape == (1, 2, 9, 8)
    assert load_file(path)["alibi_slopes"].tolist() == [2**-4, 2**-8]
    (again,) = bench.run({"tensors": str(path), **options}, "--backends", "efficient", "--seed", 5)["results"]
    assert (again["deviation"], again["gradient_deviation"]) == (
        first["deviation"],
        first["gradient_deviation"],
    )
    other_split = {"seq_lens": [6, 3], "kv_lens": [7, 2]}
    for fields in ({}, {"ragged": other_split}):
        message = bench("run", "--config", bench.sweep({"tensors": str(path), **fields}), code=2).stderr
        assert "ragged" in message and '"seq_lens": [3, 6]' in message


def test_force_removes_the_earlier_tensors_and_never_an_input(bench):
    bench.run({"seq_len": [4, 5, 6], "head_dim": 8, "backends": ["math"]}, "--save-tensors")
    tensors = bench.out / "tensors"
    (tensors / "0001-mine.safetensors").write_text("the user's own")
    (bench.folder / "link").symlink_to(tensors)
    cases = [{"name": f"case{n}", "tensors": f"link/000{n}-math.safetensors"} for n in (1, 2)]
    sweep = bench.sweep({"cases": cases, "backends": ["math"]})
    again = ("run", "--config", sweep, "--out", bench.out, "--force", "--filter", "case1")

    def contents():
        return {path: path.read_bytes() for path in bench.out.rglob("*.*")}

    before = contents()
    assert "--save-tensors writes to that folder" in bench(*again, "--save-tensors", code=2).stderr
    assert contents() == before
    bench(*again)
    assert sorted(path.stem for path in tensors.iterdir()) == ["0001-math", "0001-mine", "0002-math"]


def test_distributions_are_what_they_say(bench):
    sweep = {
        "heads": 8,
        "seq_len": 1024,
        "kv_len": 8,
        "head_dim": 64,
        "distribution": ["normal", "uniform", "outliers"],
    }
    rows = bench.run(sweep, "--backends", "flash", "--save-tensors")["results"]
    normal, uniform, outliers = (load_file(bench.out / row["saved_tensors"])["q"] for row in rows)
    assert abs(normal.mean()) < 0.01 and abs(normal.std() - 1) < 0.01 and abs(normal).max() < 6
    assert uniform.min() >= 0 and uniform.max() <= 1 and abs(uniform.var() - 1 / 12) < 0.001
    assert (abs(outliers) > 6).mean() == pytest.approx(0.001 * 0.55, rel=0.25)


def test_a_faulty_file_is_an_error_that_names_the_cause(bench):
    path = bench.folder / "in.safetensors"

    def message(**fields):
        return bench("run", "--config", bench.sweep({"tensors": path.name, **fields}), code=2).stderr

    for change, expected in [
        ({"v": inputs()["v"][:, :, :8].copy()}, "v has shape [2, 2, 8, 6]; this case needs [2, 2, 9, 6]"),
        ({"k": inputs()["k"].astype(np.float32)}, "k is float32"),
        ({"q": inputs()["q"][0]}, "expected (batch, heads, length, dim)"),
        ({"mask": np.ones((5, 8), bool)}, "does not broadcast"),
        ({"mask": np.ones((5, 9), np.int64)}, '"I64"'),
        ({"masks": np.ones((5, 9), bool)}, 'unknown tensor "masks". Did you mean "mask"?'),
        ({"positions": np.ones(5, np.int64)}, 'unknown tensor "positions"'),
    ]:
        save_file({**inputs(), **change}, path)
        assert expected in message()
    save_file(inputs(), path)
    assert "got 3, expected 2, which the tensors file sets" in message(batch=3)
    whole = path.read_bytes()
    for length in [0, 7, 40, len(whole) - 1]:
        path.write_bytes(whole[:length])
        assert "truncated" in message()


def test_a_dry_run_also_refuses_to_save_over_its_inputs(bench):
    saved = bench.run({"seq_len": 2, "head_dim": 4}, "--backends", "math", "--save-tensors")["results"][0]
    sweep = bench.sweep({"tensors": str(bench.out / saved["saved_tensors"])})
    done = bench("run", "--config", sweep, "--out", bench.out, "--save-tensors", "--dry-run", code=2)
    assert "--save-tensors writes to that folder" in done.stderr
