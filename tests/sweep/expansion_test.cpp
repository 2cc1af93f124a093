#include <fmt/format.h>
#include <fmt/ranges.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <set>

#include "core/case_fields.hpp"
#include "run/roofline.hpp"
#include "run/shards.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"
#include "sweep/probes/search.hpp"
#include "sweep/read_sweep.hpp"
#include "worker/protocol.hpp"

using namespace sdpa;
using Catch::Matchers::ContainsSubstring;

namespace {

Sweep parse(const std::string& text) { return parse_sweep(text, "s.json", "."); }

std::string as_json(const FieldValue& value) {
  if (const auto* ragged = std::get_if<Ragged>(&value)) {
    return fmt::format(R"({{"seq_lens": {}, "kv_lens": {}}})", ragged->seq_lens, ragged->kv_lens);
  }
  if (const auto* documents = std::get_if<Documents>(&value)) return fmt::format("{}", documents->lengths);
  if (const auto* sparsity = std::get_if<BlockSparsity>(&value))
    return fmt::format(R"({{"block": {}, "keep": {}}})", sparsity->block, sparsity->keep);
  if (value == FieldValue()) return "null";
  return std::holds_alternative<std::string>(value) ? '"' + to_text(value) + '"' : to_text(value);
}

}  // namespace

TEST_CASE("lists multiply into every combination once, wherever they stand") {
  const std::vector<std::string> names{"batch", "heads", "seq_len", "head_dim", "window_left", "page_size"};
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    Random random(seed);
    std::array<std::vector<std::string>, 2> levels;
    std::map<std::string, std::set<std::int64_t>> lists;
    std::size_t product = 1;
    for (const std::string& name : names) {
      for (auto count = random.between(1, 3); count > 0; --count) lists[name].insert(random.between(1, 99));
      product *= lists[name].size();
      const bool in_case = random.chance(0.5);
      levels[in_case ? 1 : 0].push_back(fmt::format(R"("{}": [{}],)", name, fmt::join(lists[name], ",")));
      if (in_case && random.chance(0.5)) levels[0].push_back(fmt::format(R"("{}": [100, 200],)", name));
    }
    const Sweep sweep =
        parse(fmt::format(R"({{{} "cases": [{{{}}}]}})", fmt::join(levels[0], ""), fmt::join(levels[1], "")));
    std::set<std::string> ids;
    int strays = 0;
    for (const Case& item : sweep.cases) {
      ids.insert(case_id(item));
      for (const auto& [name, list] : lists)
        strays += !list.contains(std::get<std::int64_t>(find_case_field(name)->get(item)));
    }
    REQUIRE(sweep.cases.size() == product);
    REQUIRE(ids.size() == product);
    REQUIRE(strays == 0);
  }
}

TEST_CASE("any case survives a sweep file, and the trip to a worker") {
  search_by_coverage({.cases = 300}, [](const Probe& probe) {
    Probe plain{probe.item};
    plain.fit_mask();
    const Case& item = plain.item;
    std::string text;
    for (const CaseField& field : case_fields())
      text += fmt::format("\"{}\": {},", field.name, as_json(field.get(item)));
    INFO(text);
    REQUIRE(parse("{" + text + "}").cases == std::vector{item});
    REQUIRE(decode_request(encode(Request{.step = Step::load, .item = item})).item == item);
    return ProbeOutcome::taken;
  });
}

TEST_CASE("a sweep as people write it reads as the clean one") {
  const Sweep clean = parse(
      R"({"backends": ["flash", "math"], "seq_len": 1024, "head_dim": 64, "dtype": "bfloat16", "causal": "top_left"})");
  const Sweep untidy = parse(
      "// A comment\r\n{\"Backends\": \"flash, math\", \"SEQ_LEN\": [1024.0, \"1024\",], /* , */ "
      "\"head_dim\": 6.4e1,\r\n"
      "\"dtype\": \"torch.BFloat16\", \"causal\": \"TRUE\", \"mask\": null, // ]\r\n}");
  CHECK(untidy.cases == clean.cases);
  CHECK(untidy.backends == clean.backends);
  CHECK(untidy.warnings.size() == 1);
}

TEST_CASE("a fault is reported with the file, the place, the value and what is accepted") {
  const std::vector<std::pair<std::string, std::string>> faults{
      {R"("cases": [{}, {"dtype": ["half", "flaot16"]}])",
       R"(cases[1].dtype[1]: got "flaot16". Did you mean "float16"?)"},
      {R"("cases": [{"seqlen": 4}])", R"(cases[0].seqlen: unknown key. Did you mean "seq_len"?)"},
      {R"("is_causal": true)", R"(Did you mean "causal"?)"},
      {R"("iterations": 5)", R"(iterations: unknown key. It belongs in the top level's "timing")"},
      {R"("plugins": ["a.so"])", "never names code"},
      {R"("timing": {"iterations": 0})", "timing.iterations: got 0, expected a whole number, 1 or more"},
      {R"("timing": {"iterations": 10000001})", "limit of 10000000 samples"},
      {R"("batch": 1.5)", "batch: got 1.5, expected a whole number"},
      {R"("batch": true)", "batch: got true"},
      {R"("batch": [])", "batch: the list is empty"},
      {R"("batch": [[1]])", "batch[0]: got a list"},
      {R"("batch": 1e30)", "64 bits"},
      {R"("batch": 4294967296, "heads": 4294967296)", "overflow the limit of 64 bits"},
      {R"("heads": 4, "kv_heads": 3)", "heads (4) must be a multiple of kv_heads (3)"},
      {R"("kv_len": 9, "causal": true)",
       "causal: true is ambiguous when the lengths differ (seq_len 8, kv_len 9)"},
      {R"("scale": "nan")", "expected a finite number"},
      {R"("dropout": 1)", "not including, 1"},
      {R"("window_left": -1)", "window_left: got -1"},
      {R"("ragged": {"seq_lens": [1, 2]})", "seq_len: got 8, expected 2, which ragged sets"},
      {R"("ragged": {"seq_lens": [8], "kv_lens": [1, 2]})", "they must have as many"},
      {R"("cases": [{"batch": 1, "batch": 2}])", R"(cases[0].batch: duplicate key "batch")"},
      {R"("Seq_Len": 9)", "duplicate key"},
      {R"("cases": [])", "at least one"},
      {R"("cases": [3])", "cases[0]: got a number, expected an object"},
      {R"("tensors": "nowhere.safetensors")", "nowhere.safetensors: No such file"},
      {"\n\n\"batch\" 2", "line 3"},
      {R"("name": )" + std::string(65, '[') + std::string(65, ']'), "limit of 64"},
  };
  for (const auto& [text, message] : faults) {
    CHECK_THROWS_WITH(parse(R"({"seq_len": 8, "head_dim": 8, )" + text + "}"),
                      Catch::Matchers::StartsWith("s.json: ") && ContainsSubstring(message));
  }
  CHECK_THROWS_WITH(parse(R"({"seq_len": 8})"), "s.json: head_dim is required");
}

TEST_CASE("shards divide the cases among them, evenly by cost") {
  Sweep sweep = parse(
      R"({"seq_len": [256, 512, 1024, 2048, 4096], "batch": [1, 2, 3, 4], "heads": 8, "head_dim": 64})");
  sweep.timing.iterations = 100;
  std::multiset<std::size_t> seen;
  std::set<double> costs;
  for (std::int64_t index = 0; index < 3; ++index) {
    double cost = 0;
    for (const std::size_t position : cases_of_shard(sweep, DeviceKind::cpu, {index, 3})) {
      seen.insert(position);
      cost += estimate_seconds(sweep.cases[position].problem, sweep.timing, {5e11, 5e10});
    }
    costs.insert(cost);
  }
  CHECK(seen.size() == 20);
  CHECK(std::set(seen.begin(), seen.end()).size() == 20);
  CHECK(*costs.rbegin() < 1.1 * *costs.begin());
  CHECK_THROWS_AS(parse_shard("3/3"), InputError);
}

TEST_CASE("a budget that is given is not cut short") {
  const auto iterations = [](const std::string& timing) {
    return parse_sweep(R"({"seq_len": 8, "head_dim": 8, "timing": {)" + timing + "}}", "f", ".")
        .timing.iterations_for(0.03);
  };
  CHECK(iterations(R"("budget_ms": 3000)") == 20000);
  CHECK(iterations("") == 2000);
}
