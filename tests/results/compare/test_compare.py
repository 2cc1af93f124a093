import json
from xml.etree import ElementTree

import pytest
from made_up import HOSTILE, row, save


@pytest.fixture
def compare(bench):
    def run(base, new, *arguments, code=0, **environment):
        folders = save(bench.folder / "base", base), save(bench.folder / "new", new, **environment)
        return bench("compare", *folders, *arguments, code=code)

    return run


def verdicts(done):
    return [one["verdict"] for one in json.loads(done.stdout)["rows"]]


def with_error(one, factor):
    return one | {"deviation": one["deviation"] | {"rmse": one["deviation"]["rmse"] * factor}}


@pytest.mark.parametrize(
    ("new", "verdict", "code"),
    [
        (row("a", 10, seed=1), "same", 0),
        (row("a", 10.1, seed=1), "same", 0),
        (row("a", 7, seed=1), "faster", 0),
        (row("a", 11, seed=1), "slower", 1),
        (row("a", 10.5, seed=1), "inconclusive", 0),
        (row("a", 10, repetitions=3), "inconclusive", 0),
        (with_error(row("a", 10), 1.5), "same", 0),
        (with_error(row("a", 5), 10), "less_accurate", 1),
        (row("a", 1, status="wrong"), "broken", 1),
        (row("a", 1, status="unsupported"), "broken", 1),
        (row("a", 10, name="renamed"), "same", 0),
    ],
)
def test_each_verdict_and_its_exit_code(compare, new, verdict, code):
    done = compare([row("a", 10), row("b", 1)], [row("b", 1), new], "--format", "json", code=code)
    assert verdicts(done) == [verdict, "same"]
    assert json.loads(done.stdout)["verdict"] == ["pass", "fail"][code]
    assert ("inconclusive" in done.stderr) == (verdict == "inconclusive")


def test_ratio_is_new_over_base_and_the_threshold_is_obeyed(compare):
    done = compare([row("a", 10)], [row("a", 12, seed=1)], "--format", "json", "--threshold", "30%")
    (one,) = json.loads(done.stdout)["rows"]
    assert one["ci95"][0] < 1.2 < one["ci95"][1]
    assert one["ratio"] == pytest.approx(1.2, rel=0.01)
    assert "write 5% or 500%" in compare([], [], "--threshold", "5", code=2).stderr
    assert "write 0.5% or 50%" in compare([], [], "--threshold", "0.5", code=2).stderr
    compare([row("a", 10, repetitions=1)], [row("a", 10)], "--strict", code=1)


def test_missing_and_new_rows_and_nothing_to_compare(compare):
    a, b, refused = row("a", 1), row("b", 1), row("c", 1, status="unsupported")
    assert verdicts(compare([a, b], [a], "--format", "json", code=1)) == ["same", "missing"]
    assert verdicts(compare([a, refused], [a, refused, b], "--format", "json")) == ["same", "same", "new"]
    for base, new in (([], []), ([], [a]), ([a], [b]), ([refused], [refused])):
        assert "no row ran on both sides" in compare(base, new, code=1).stdout
        assert ElementTree.fromstring(compare(base, new, "--format", "junit", code=1).stdout).findall(
            ".//failure"
        )


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (None, "crashed", "broken"),
        ("wrong", "crashed", "broken"),
        ("unsupported", "wrong", "broken"),
        ("wrong", "wrong", "broken"),
        ("unsupported", "unsupported", "same"),
        (None, "unsupported", "new"),
    ],
)
def test_a_row_that_is_not_ok_on_the_new_side(compare, before, after, verdict):
    base, new = (
        [row("a", 1), *([row("b", 1, status=status)] if status else [])] for status in (before, after)
    )
    done = compare(base, new, "--format", "json", code=int(verdict == "broken"))
    assert verdicts(done) == ["same", verdict]
    assert verdicts(compare(base, new, "--format", "json", "--strict", code=1)) == ["same", "broken"]


def test_names_tell_equal_cases_apart(compare):
    rows = [row("a", 1, name="x"), row("a", 2, name="y")]
    assert verdicts(compare(rows, rows[::-1], "--format", "json")) == ["same", "same"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"device": "Other CPU"}, "Other CPU"),
        ({"device_generation": "family 26 model 2"}, "family 26 model 2"),
        ({"threads": 8}, "threads"),
        ({"config": {"timing": {"cache": "cold"}}}, "timing.cache"),
        ({"config": {"timing": {"cache": "warm", "cuda_graph": True}}}, "timing.cuda_graph"),
        ({"config": {"timing": {"cache": "warm", "timer": "cupti"}}}, 'timing.timer: "events", then "cupti"'),
    ],
)
def test_other_conditions_are_not_comparable(compare, change, named):
    rows = [row("a", 1)]
    assert named in compare(rows, rows, code=2, **change).stderr
    assert named in compare(rows, rows, "--ignore-environment", **change).stderr


def test_a_csv_is_refused_for_want_of_samples(bench):
    folder = save(bench.folder / "a", [row("a", 1)])
    (bench.folder / "a.csv").write_text(bench("export", folder, "--format", "csv").stdout)
    assert "no samples" in bench("compare", folder, "a.csv", code=2).stderr


def test_names_stay_text_in_every_format(compare):
    sides = [[row(HOSTILE, time, name=HOSTILE), row("b", 1, repetitions=1)] for time in (1, 2)]
    table = compare(*sides, code=1).stdout
    assert "\x1b" not in table and "+100.0%" in table

    suite = ElementTree.fromstring(compare(*sides, "--format", "junit", code=1).stdout).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["2", "1", "1"]
    assert "<script>alert(1)</script> & ]]>" in suite.find("testcase").get("name")

    markdown = compare(*sides, "--format", "markdown", code=1).stdout
    assert not any(active in markdown for active in ("<script", "@all", "[z]", "`x`", "http://"))
    assert len({line.replace("\\|", "").count("|") for line in markdown.splitlines() if line[:1] == "|"}) == 1


def test_a_gate_that_decided_nothing_does_not_say_passed(compare):
    undecided, same = row("a", 2, repetitions=1), row("b", 1)
    for form in ("table", "markdown"):
        text = compare([undecided], [undecided], "--format", form, code=3).stdout
        assert "Nothing was decided: 1 inconclusive" in text and "Passed" not in text and "✅" not in text
    assert "Passed: 1 inconclusive, 1 same" in compare([undecided, same], [undecided, same]).stdout
    assert "<failure" in compare([undecided], [undecided], "--format", "junit", code=3).stdout


@pytest.mark.parametrize(
    ("time", "flags", "code"), [(10, [], 3), (1.6, [], 3), (1.4, [], 0), (1.6, ["--threshold=100%"], 0)]
)
def test_an_undecided_row_that_looks_far_slower_does_not_pass(compare, time, flags, code):
    base, new = ([row("a", one, repetitions=1), row("b", 1)] for one in (1, time))
    outcome = json.loads(compare(base, new, "--format", "json", *flags, code=code).stdout)
    assert (outcome["verdict"], outcome["decided"]) == (("undecided", False) if code else ("pass", True))
    assert ("1 row may be 1.5 times slower" in compare(base, new, *flags, code=code).stdout) == (code == 3)


@pytest.mark.parametrize(("repetitions", "verdict", "code"), [(5, "slower", 1), (1, "inconclusive", 3)])
def test_two_calls_in_five_become_ten_times_slower(compare, repetitions, verdict, code):
    base = [row("a", 1, repetitions=repetitions), row("b", 1)]
    new = [row("a", 1, repetitions=repetitions, factors=(10, 1, 10, 1, 1)), row("b", 1)]
    one, _ = json.loads(compare(base, new, "--format", "json", code=code).stdout)["rows"]
    assert (one["verdict"], one["ratio"]) == (verdict, pytest.approx(4.6, rel=0.02))
    assert "these times are means" in one["note"]


def test_same_lies_within_the_threshold_though_the_control_is_wild(compare):
    base, new = row("a", 1), row("a", 1, seed=1)
    new["timing"]["control_ms"] = [0.01, 0.04, 0.1, 0.25, 1]
    (one,) = json.loads(compare([base], [new], "--format", "json").stdout)["rows"]
    assert one["verdict"] == "same" and one["ci95"][1] <= 1.05
    for form in ("table", "markdown"):
        assert "Times are medians" in compare([base], [new], "--format", form).stdout


@pytest.mark.parametrize(
    "base", [row("a", 1), row("a", 1) | {"approximate": True, "tolerance": 0.5}, row("a", 1, status="wrong")]
)
def test_only_the_users_tolerance_excuses_a_loss(compare, base):
    new = with_error(row("a", 1), 10_000) | {"approximate": True, "tolerance": 0.5}
    sides = [base, row("b", 1)], [new, row("b", 1)]
    assert verdicts(compare(*sides, "--format", "json", code=1))[0] == "less_accurate"
    compare(*sides, config={"tolerance": {"b": 0.5}}, code=1)
    assert "within its tolerance" in compare(*sides, config={"tolerance": {"a": 0.5}}).stdout


def test_work_that_moves_into_prepare_is_no_gain(compare):
    moved = row("a", 0.1) | {"prepare_ms": 2}
    assert verdicts(compare([row("a", 1)], [moved], "--format", "json", code=3)) == ["inconclusive"]
    assert verdicts(compare([row("a", 3)], [moved], "--format", "json")) == ["faster"]
    assert verdicts(compare([moved], [moved | {"prepare_ms": 3}], "--format", "json")) == ["same"]


def test_junit_has_the_new_sides_time_in_seconds(compare):
    suites = ElementTree.fromstring(compare([row("a", 1)], [row("a", 2)], "--format", "junit", code=1).stdout)
    assert float(suites.find(".//testcase").get("time")) == pytest.approx(0.002, rel=0.02)
