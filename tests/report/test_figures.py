import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from made_up import HOSTILE, row, save, sweep

KINDS = ["auto", "bars", "lines", "accuracy", "roofline", "samples"]


@pytest.fixture
def plot(bench):
    def run(rows, *arguments):
        bench("plot", save(bench.folder / "a", rows), "--out", "figure.svg", *arguments)
        return ElementTree.parse(bench.folder / "figure.svg").getroot()

    return run


def texts(svg):
    return [element.text or "" for element in svg.iterfind(".//{*}text")]


def shapes_by_tip(svg):
    return {group[0].text: list(group)[1:] for group in svg.iterfind(".//{*}g")}


def find(svg, start):
    return next(shapes for tip, shapes in shapes_by_tip(svg).items() if tip and tip.startswith(start))


@pytest.mark.parametrize("kind", KINDS)
def test_every_chart_stays_on_its_page(plot, kind):
    awkward = [row(HOSTILE, 1e-4, name=HOSTILE), row("b", 1e6, noise=2, name="W" * 300, seq_len=1)]
    awkward[0] |= {"workspace_bytes": 0, "deviation": {"rmse": 0, "max_abs": "inf"}}
    for rows in (sweep(1), sweep(12), sweep(200), awkward):
        svg = plot(rows, "--kind", kind)
        for element in svg.iter():
            spots = [pair.split(",") for pair in element.get("points", "").split()]
            spots += [
                (element.get(x), element.get(y)) for x, y in (("x", "y"), ("cx", "cy")) if element.get(x)
            ]
            for x, y in spots:
                assert 0 <= float(x) <= float(svg.get("width")) and 0 <= float(y) <= float(svg.get("height"))
        assert not svg.findall(".//{*}script")


def test_bars_are_as_long_as_their_values(plot):
    svg = plot([row("a", 1, noise=0), row("b", 3, noise=0)])
    short, long = (float(find(svg, name)[0].get("width")) for name in ("a on", "b on"))
    assert long / short == pytest.approx(3, rel=0.01)


def test_a_sweep_becomes_lines_in_facets_with_failures_in_place(plot):
    svg = plot(sweep(12))
    assert {"Mean time by seq_len (lower is better)", "float16 causal=top_left", "wrong"} <= set(texts(svg))
    case = "b1 h8 q2048 kv2048 d64 float32:"
    assert find(svg, f"efficient on {case} unsupported")[0].get("cx") == find(svg, f"flash on {case}")[
        -1
    ].get("cx")

    constant_tokens = [row("a", 1, seq_len=length, batch=4096 // length) for length in (256, 512, 1024)]
    assert texts(plot(constant_tokens)).count("seq_len") == 1
    decode = [row("a", 1, seq_len=1, kv_len=length) for length in (256, 512, 1024)]
    assert "kv_len" in texts(plot(decode))


def cases(field, values, **fixed):
    return [row("a", 1, **{field: value}, **fixed) | {"id": f"{field}{value} {fixed}"} for value in values]


@pytest.mark.parametrize(
    ("field", "rows", "panels"),
    [
        ("seq_len", cases("seq_len", (2, 4, 8, 16), kv_len=16), 1),
        ("heads", cases("heads", (2, 4, 8), kv_heads=2), 1),
        ("head_dim", cases("head_dim", (16, 32, 64), value_dim=32), 1),
        ("head_dim", cases("head_dim", (16, 64, 256), scale=0.125), 1),
        ("seq_len", [one for keys in (2, 4, 8) for one in cases("seq_len", (2, 4, 8), kv_len=keys)], 3),
        ("seq_len", cases("seq_len", (2, 4, 8, 16)) + cases("seq_len", (1, 2, 4), kv_len=16), 2),
    ],
)
def test_a_line_stays_whole_where_a_fixed_field_meets_the_swept_one(plot, field, rows, panels):
    for arguments in (["--x", field], []):
        assert texts(plot(rows, *arguments)).count(field) == panels


def test_panels_name_the_field_that_divides_them(bench):
    bench.run({"heads": [2, 4, 8], "kv_heads": [1, 2], "seq_len": 4, "head_dim": 8}, "--backends", "math")
    bench("plot", bench.out, "--x", "heads", "--out", "figure.svg")
    assert {"kv_heads=1", "kv_heads=2"} <= set(texts(ElementTree.parse(bench.folder / "figure.svg")))


def test_gradient_errors_are_plotted_and_tabled(bench, plot):
    errors = {"dq": 1e-3, "dk": 7e-3, "dv": 2e-3}
    gradients = {name: {"max_abs": error, "rmse": error / 2} for name, error in errors.items()}
    rows = [row("a", 1) | {"gradient_deviation": gradients}]
    for metric, shown in (("dq_rmse", "5.0e-4"), ("dk_max_abs", "7.0e-3"), ("dv_rmse", "1.0e-3")):
        assert shown in texts(plot(rows, "--y", metric))
    assert "7.0e-3" in bench("export", "a", "--format", "markdown").stdout.replace("\\", "")
    # In the answer, the deviations and all rows.
    assert report(bench, "a").text.count("7.0e-3") == 3


def test_a_backend_keeps_its_colour(plot):
    def colours(*backends):
        svg = plot([row(backend, 1) for backend in backends])
        return {backend: find(svg, f"{backend} on")[0].get("fill") for backend in backends}

    together = colours("flash", "efficient", "math", "mine")
    assert len(set(together.values())) == 4
    assert colours("mine", "math").items() <= together.items()


def test_a_csv_plots_as_its_json_does(bench, plot):
    from_json = shapes_by_tip(plot(sweep(12), "--y", "tflops"))
    (bench.folder / "a.csv").write_text(bench("export", "a", "--format", "csv").stdout)
    bench("plot", "a.csv", "--y", "tflops", "--out", "csv.svg")
    assert shapes_by_tip(ElementTree.parse(bench.folder / "csv.svg").getroot()).keys() == from_json.keys()
    assert (
        "no row has samples" in bench("plot", "a.csv", "--kind", "samples", "--out", "x.svg", code=2).stderr
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--out FILE.svg is required"),
        (["--out", "a/results.json"], "ends in .svg"),
        (["--out", "x.svg", "--x", "seqlen"], '"seq_len"'),
        (["--out", "x.svg", "--y", "tflop"], '"tflops"'),
        (["--out", "x.svg", "--y", "first_call_ms"], "no row has first_call_ms"),
        (["--out", "x.svg", "--kind", "bars", "--x", "batch"], "no use for this --x"),
    ],
)
def test_bad_requests_name_the_cause(bench, arguments, message):
    assert message in bench("plot", save(bench.folder / "a", sweep(1)), *arguments, code=2).stderr


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def report(bench, *folders):
    bench("report", *folders, "--out", "deeper/report.html")
    return Page((bench.folder / "deeper/report.html").read_text())


def test_the_report_opens_with_the_answer_and_loads_nothing(bench):
    rows = [*sweep(12), row(HOSTILE, 1, name=HOSTILE)]
    page = report(bench, save(bench.folder / "a", rows, config={"title": HOSTILE}, device=HOSTILE))
    sections = [attributes["id"] for tag, attributes in page.tags if tag == "section"]
    assert sections == ["answer", "charts", "distributions", "accuracy", "rows", "environment"]
    assert re.search(r"flash\s+fastest in 12 of 13 cases", page.text)
    assert [tag for tag, _ in page.tags].count("script") == 1
    assert "<script>alert(1)</script>" in page.text
    assert all("src" not in found and found.get("href", "#")[0] == "#" for _, found in page.tags)


def test_the_report_compares_two_runs_if_it_may(bench):
    base = save(bench.folder / "a", [row("flash", 1)])
    assert "Failed: 1 slower" in report(bench, base, save(bench.folder / "b", [row("flash", 2)])).text
    elsewhere = report(bench, base, save(bench.folder / "c", [row("flash", 2)], device="Other CPU")).text
    assert "cannot be compared" in elsewhere and "Failed" not in elsewhere


def test_a_report_of_nothing_says_so(bench):
    for rows in ([], [row("a", 1, status="crashed")]):
        text = report(bench, save(bench.folder / "a", rows, complete=False)).text
        assert "No correct row has a time" in text and "did not finish" in text


def test_png_title_filter_and_baseline(bench):
    rows = [
        row(name, time * n, seq_len=n, noise=1e-4)
        for n in (1, 2)
        for name, time in [("flash", 1), ("math", 4)]
    ]
    folder = save(bench.folder / "run", rows)
    flags = "--title", "Ours <first>", "--filter", "q2 ", "--baseline", "math"
    bench("plot", folder, *flags, "--out", "gain.svg")
    chart = (bench.folder / "gain.svg").read_text()
    assert ">Ours &lt;first&gt;<" in chart and "Speed-up over math" in chart and ">4.00×<" in chart
    assert "q1 " not in chart
    bench("plot", folder, *flags, "--out", "gain.png")
    image = (bench.folder / "gain.png").read_bytes()
    assert (
        image.startswith(b"\x89PNG") and int.from_bytes(image[16:20], "big") == 1920 and len(image) > 15_000
    )
    assert 'mean "math"' in bench("plot", folder, "--baseline", "mth", "--out", "a.svg", code=2).stderr


def test_no_label_is_cut_no_title_is_a_placeholder_and_every_spread_shows(bench):
    long = "a_kernel_with_a_long_name[block_rows=128,block_columns=64,stages=3]"
    rows = [
        row(backend, time, seq_len=n, causal=causal, noise=0.02)
        for causal in (False, "top_left")
        for n in (128, 256, 512)
        for backend, time in [(long, 0.01), ("math", 100)]
    ]
    for kind in ("bars", "lines"):
        bench("plot", save(bench.folder / "run", rows), "--kind", kind, "--out", "chart.svg")
        chart = (bench.folder / "chart.svg").read_text()
        assert f">{long}<" in chart and "…" not in chart and "defaults" not in chart
        assert ">causal=false<" in chart if kind == "lines" else chart.count(" ± ") == len(rows)
