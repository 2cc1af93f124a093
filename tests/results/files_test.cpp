#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <fstream>
#include <random>

#include "core/case_fields.hpp"
#include "results/made_up.hpp"
#include "results/read_results.hpp"
#include "results/results_csv.hpp"
#include "results/results_folder.hpp"
#include "results/results_json.hpp"
#include "support/scratch_folder.hpp"

using namespace sdpa;
using namespace sdpa::testing;
using Existing = ResultsFolder::Existing;

namespace {

class RandomRows {
 public:
  explicit RandomRows(unsigned seed) : random_(seed) {}

  Row next() {
    Row row = timed_row(text(), {{number(), number()}, {number(), number(), number()}}, 1 + below(5000));
    const auto set = [&](const char* field, const FieldValue& value) {
      if (below(2) == 0) find_case_field(field)->set(row.item, value);
    };
    set("name", text());
    set("dtype", "bfloat16");
    set("ragged", "q3:kv9+q1:kv70");
    set("causal", "bottom_right");
    set("scale", -number());
    set("mask", "padding");
    set("window_left", below(3));
    set("softcap", number());
    set("alibi", true);
    row.item.problem.mask = generated_mask_shape(row.item.mask, row.item.problem);
    row.id = case_id(row.item);
    row.status = static_cast<Status>(below(7));
    for (auto count = below(3); count > 0; --count) row.reasons.push_back(text());
    row.timing->control_ms = {number(), number()};
    if (below(2) == 0) row.timing->figures["launch_overhead_ms"] = number();
    if (below(2) == 0) row.selected = text();
    if (below(4) == 0) row.deviation->error_ratio = INFINITY;
    if (below(4) == 0) row.gradient_deviation = {row.deviation, Deviation{}, row.deviation};
    if (below(4) == 0) row.timing.reset();
    if (below(4) == 0) row.deviation.reset();
    if (below(4) == 0) row.shard = below(9);
    return row;
  }

 private:
  std::int64_t below(unsigned limit) { return static_cast<std::int64_t>(random_() % limit); }
  double number() { return std::ldexp(1 + static_cast<double>(random_()), static_cast<int>(below(40)) - 55); }
  std::string text() {
    const std::vector<std::string> pieces{"a", "=",  "+",  "-",  "@", "'", "\"",  ",",
                                          ";", "\t", "\n", "\r", " ", "é", "1,5", "\\"};
    std::string joined;
    for (auto count = 1 + below(5); count > 0; --count) joined += pieces[below(16)];
    return joined;
  }

  std::mt19937 random_;
};

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  REQUIRE(has(text, from));
  return text.replace(text.find(from), from.size(), to);
}

Results three_rows() {
  return results_of({timed_row("a", {{1, 2}, {3, 4}}), timed_row("b", {{5}}), timed_row("c", {{6}})});
}

Results header_of(Results results) {
  results.rows.clear();
  return results;
}

}  // namespace

TEST_CASE("any rows come back from JSON, and without their samples from CSV") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    RandomRows random(seed);
    std::vector<Row> rows(seed % 20);
    for (Row& row : rows) row = random.next();
    Results results = results_of(rows);
    results.shards.assign(seed % 3, results.environment);
    CHECK((results_from_json(results_to_json(results), "x") == results));

    const std::string csv = results_to_csv(results);
    for (Row& row : results.rows) {
      if (!row.timing) continue;
      row.timing->samples_ms.clear();
      row.timing->control_ms.clear();
    }
    CHECK((results_from_csv(csv, "x").rows == results.rows));
  }
}

TEST_CASE("a repetition's samples take one line, and what was not measured is null") {
  const std::string json = results_to_json(three_rows());
  CHECK(has(json, " [1.0,2.0],\n"));
  CHECK(has(json, R"("fraction_of_roofline": null)"));
}

TEST_CASE("a broken results file is refused with the place of the fault") {
  const std::string json = results_to_json(three_rows());
  const auto refusal = [&](std::string_view from, std::string_view to) {
    return refusal_of([&] { results_from_json(replaced(json, from, to), "r.json"); });
  };
  CHECK(has(refusal(R"("version": 1)", R"("version": 2)"), "format version 2 by a newer sdpa-bench"));
  CHECK(has(refusal("sdpa-bench/results", "other"), "r.json: not a results file"));
  CHECK(has(refusal("[3.0,4.0]", "[3.0,{}]"), "results[0].timing.samples_ms[1][1]: got an object"));
  CHECK(has(refusal("[3.0,4.0]", "[3.0,-4]"), "results[0].timing.samples_ms: got -4"));
  CHECK(has(refusal("[3.0,4.0]", "[]"), "a repetition has no samples"));
  CHECK(has(refusal(R"("ok")", R"("okk")"), R"(results[0].status: got "okk")"));
  CHECK(has(refusal(R"("backend": "b",)", ""), "results[1].backend: missing"));
  CHECK(has(refusal(R"("seq_len": 128)", R"("seq_len": 0)"), "results[0].case.seq_len: got 0"));
  for (std::size_t length = 0; length + 1 < json.size(); length += 37) {
    CHECK(has(refusal_of([&] { results_from_json(json.substr(0, length), "r.json"); }), "r.json"));
  }
}

TEST_CASE("a name is never a formula in the CSV") {
  Results results = three_rows();
  results.rows[0].item.name = "=1+1";
  results.rows[1].backend = "@x";
  results.rows[2].item.problem.scale = -0.5;
  const std::string csv = results_to_csv(results);
  CHECK(has(csv, ",'=1+1,"));
  CHECK(has(csv, ",'@x,"));
  CHECK(has(csv, ",-0.5,"));
}

TEST_CASE("a CSV is read after a spreadsheet has had it") {
  const std::string saved =
      "My \"run\";;;\r\n;;;\r\n"
      "Mean_ms;Backend;notes;status;id;seq_len;causal;name;std_ms;index;median_ms;min_ms;p95_ms;flops;"
      "bytes\r\n"
      "12,5;math;slow, but;ok;b1 h1 q1024 kv1024 d64 float32;1024,0;FALSE;1,5;2,5E-07;1;1;1;1;1;1\r\n"
      ";;;;;;;;;\r\n\r\n"
      "1,250;flash;;ok;b1 h1 q1024 kv1024 d64 float32;1024;FALSE;1,5;;0;1;1;1;1;1\r\n";
  const auto rows = results_from_csv(saved, "x").rows;
  REQUIRE(rows.size() == 2);
  CHECK(rows[0].timing->mean_ms == 1.25);
  CHECK(rows[1].timing->mean_ms == 12.5);
  CHECK(rows[1].timing->std_ms == 2.5e-7);
  CHECK(rows[1].item.name == "1,5");
  CHECK(rows[1].item.problem.seq_len == 1024);

  const auto refusal = [](const std::string& text) {
    return refusal_of([&] { results_from_csv(text, "r.csv"); });
  };
  const std::string header = "id,median_ms,min_ms,p95_ms,flops,bytes,backend,status,seq_len,mean_ms\n";
  const std::string start = header + "b1 h1 q8 kv8 d64 float32,1,1,1,1,1,";
  CHECK(has(refusal(start + "a,ok,\"1,024\",1\n"), "line 2: seq_len: \"1,024\" could have a decimal comma"));
  CHECK(has(refusal(start + "a,ok,8,1\nb,ok,8"), "line 3: 3 cells where the header has 10"));
  CHECK(has(refusal(header + "\"a,ok"), "never closed"));
  CHECK(has(refusal(start + "a,ok,8,fast\n"), "mean_ms: got \"fast\""));
  CHECK(has(refusal("id;backend;status;seq_len;mean_ms\nx;a;ok;2.000;1,5\n"), "thousands separator"));
  CHECK(has(refusal("Status," + header), "two columns are named \"status\""));
  CHECK(has(refusal("a,b\n1,2\n"), "not a results file"));
}

TEST_CASE("a folder is written by one run, and not overwritten by the next") {
  const ScratchFolder scratch;
  const Results results = three_rows();
  const auto open = [&](Existing existing) {
    return refusal_of([&] { ResultsFolder(scratch.path(), existing, header_of(results)); });
  };
  {
    ResultsFolder folder(scratch.path(), Existing::refuse, header_of(results));
    CHECK(has(open(Existing::replace), "another run is writing"));
    for (const int index : {2, 0, 1}) folder.add(results.rows[index]);
    folder.finish(true);
  }
  CHECK(has(open(Existing::refuse), "--force"));
  CHECK((read_results(scratch.path()) == results));
  CHECK(read_results(scratch.path() / "results.csv").rows.size() == 3);
  CHECK(std::distance(std::filesystem::directory_iterator(scratch.path()), {}) == 2);
  CHECK(has(refusal_of([&] { ResultsFolder(scratch.path() / "results.csv", Existing::refuse, {}); }),
            "cannot create"));
  CHECK(open(Existing::replace).empty());
  CHECK(read_results(scratch.path()).rows.empty());
}

TEST_CASE("a killed run keeps its finished rows, and resumes only as the same run") {
  const ScratchFolder scratch;
  const Results results = three_rows();
  {
    ResultsFolder folder(scratch.path(), Existing::resume, header_of(results));
    folder.add(results.rows[0]);
    folder.add(results.rows[1]);
  }
  std::ofstream(scratch.path() / journal_name, std::ios::app) << R"({"id": "torn)";
  CHECK(read_results(scratch.path()).rows.size() == 2);
  CHECK_FALSE(read_results(scratch.path()).complete);

  Results other = header_of(results);
  other.environment.threads = 4;
  other.environment.details["device_generation"] = "family 26 model 2";
  other.config = R"({"timing":{"cache":"cold"}})";
  const std::string refusal = refusal_of([&] { ResultsFolder(scratch.path(), Existing::resume, other); });
  CHECK(has(refusal, R"(threads: "2", then "4")"));
  CHECK(has(refusal, "family 26 model 2"));
  CHECK(has(refusal, R"(timing.cache: "warm", then "cold")"));

  ResultsFolder folder(scratch.path(), Existing::resume, header_of(results));
  CHECK(folder.results().rows.size() == 2);
  folder.add(results.rows[2]);
  CHECK((read_results(scratch.path()).rows == results.rows));
  folder.finish(true);
  CHECK((read_results(scratch.path()) == results));
}
