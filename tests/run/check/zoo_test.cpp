// The default plan finds each fault of the zoo, and passes the zoo without one.
#include <dlfcn.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <regex>
#include <set>

#include "backends/plugins/plugin_backend.hpp"
#include "run/check/plan.hpp"
#include "run/check/prober.hpp"
#include "sweep/probes/value_patterns.hpp"

using namespace sdpa;

namespace {

std::set<std::string> faults_of_the_zoo() {
  const std::string folder = SDPA_SOURCE_DIR "/tests/run/check/zoo/";
  const std::string source = read_text_file(folder + "zoo.cpp") + read_text_file(folder + "zoo_tensors.hpp");
  const std::regex call(R"re(planted\("([^"]*)"\))re");
  return {std::sregex_token_iterator(source.begin(), source.end(), call, 1), std::sregex_token_iterator()};
}

Contender start_the_zoo() {
  return {{.factory = [](Device& device) { return load_plugin(SDPA_ZOO, device); }}, {.in_process = true}};
}

/// One walk serves all the faults: each case is run again with each that it reaches. Returns those not found.
std::set<std::string> faults_missed(const SearchPlan& search, std::set<std::string> faults) {
  void* const library = dlopen(SDPA_ZOO, RTLD_NOW);
  REQUIRE(library != nullptr);
  const auto plant = reinterpret_cast<void (*)(const char*)>(dlsym(library, "zoo_plant"));
  const auto reached = reinterpret_cast<bool (*)(const char*)>(dlsym(library, "zoo_reached"));
  Contender zoo = start_the_zoo();
  Prober prober(zoo, {.repeat_ms = 2});
  int taken = 0;
  const auto try_probe = [&](const Probe& probe) {
    if (faults.empty()) return ProbeOutcome::stop;
    // This saves time: what is left by then needs a large case, or a large page.
    if (const Problem& problem = probe.item.problem;
        taken > 600 && std::max(problem.batch, problem.kv_len) < 2048 && problem.page_size.value_or(0) <= 128)
      return zoo.assess(probe.item).row.status == Status::ok ? ProbeOutcome::taken : ProbeOutcome::refused;
    plant("");
    const Row row = prober.run(probe);
    if (row.status == Status::unsupported) return ProbeOutcome::refused;
    ++taken;
    INFO(probe.key());
    CAPTURE(row.reasons);
    CHECK(row.reasons.empty());
    std::vector<std::string> candidates;
    std::ranges::copy_if(faults, std::back_inserter(candidates),
                         [&](const std::string& fault) { return reached(fault.c_str()); });
    for (const std::string& fault : candidates) {
      plant(fault.c_str());
      if (prober.run(probe).status != Status::wrong) continue;
      faults.erase(fault);
      if (std::getenv("SDPA_TEST_VERBOSE") != nullptr)
        std::printf("case %d finds: %s\n", taken, fault.c_str());
    }
    return ProbeOutcome::taken;
  };
  follow_plan(make_plan(search, {}, {}), try_probe, [](const Probe&) {});
  plant("");
  return faults;
}

}  // namespace

#ifndef SDPA_SANITIZED  // It would take minutes.
TEST_CASE("the default plan finds every fault") {
  const std::set<std::string> faults = faults_of_the_zoo();
  REQUIRE(faults.size() > 90);
  const std::set<std::string> missed = faults_missed({}, faults);
  CAPTURE(missed);
  CHECK(missed.empty());
}
#endif

TEST_CASE("sums that cancel, and a dropout mask under a tiny scale, are no faults") {
  Contender zoo = start_the_zoo();
  Prober prober(zoo, {});
  const auto status_of = [&](const Problem& problem, std::string_view name) {
    const auto& patterns = std::ranges::find(pattern_families(), "V", &PatternFamily::name)->patterns;
    return prober
        .run({.item = {.problem = problem},
              .patterns = {&*std::ranges::find(patterns, name, &ValuePattern::name)}})
        .status;
  };
  CHECK(status_of({.heads = 4, .kv_len = 20000, .head_dim = 8, .value_dim = 8, .scale = 0.01},
                  "V that rises") == Status::ok);
  Problem scaled{.seq_len = 64,
                 .kv_len = 64,
                 .head_dim = 64,
                 .value_dim = 64,
                 .dtype = DType::float16,
                 .scale = 0.5,
                 .kv_dtype = DType::float8_e4m3};
  scaled.dropout = 0.1;
  CHECK(status_of(scaled, "small V") == Status::ok);
}

TEST_CASE("quantised caches are searched under one dtype too") {
  CHECK(faults_missed({.dtypes = {DType::float16}}, {"sink is merged without K's scale"}).empty());
}
