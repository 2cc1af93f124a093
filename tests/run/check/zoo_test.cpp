// The default plan finds each fault of the zoo, and passes the zoo without one.
#include <dlfcn.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <regex>
#include <set>

#include "backends/plugins/plugin_backend.hpp"
#include "run/check/plan.hpp"
#include "run/check/prober.hpp"

using namespace sdpa;

namespace {

std::set<std::string> faults_of_the_zoo() {
  const std::string folder = SDPA_SOURCE_DIR "/tests/run/check/zoo/";
  const std::string source = read_text_file(folder + "zoo.cpp") + read_text_file(folder + "zoo_tensors.hpp");
  const std::regex call(R"re(planted\("([^"]*)"\))re");
  return {std::sregex_token_iterator(source.begin(), source.end(), call, 1), std::sregex_token_iterator()};
}

/// One walk serves all the faults: each case is run again with each that it reaches. Returns those not found.
std::set<std::string> faults_missed(const SearchPlan& search, std::set<std::string> faults) {
  void* const library = dlopen(SDPA_ZOO, RTLD_NOW);
  REQUIRE(library != nullptr);
  const auto plant = reinterpret_cast<void (*)(const char*)>(dlsym(library, "zoo_plant"));
  const auto reached = reinterpret_cast<bool (*)(const char*)>(dlsym(library, "zoo_reached"));
  Contender zoo({.factory = [](Device& device) { return load_plugin(SDPA_ZOO, device); }},
                {.in_process = true});
  Prober prober(zoo, {.repeat_ms = 2});
  int taken = 0;
  const auto try_probe = [&](const Probe& probe) {
    if (faults.empty()) return ProbeOutcome::stop;
    plant("");
    const Row row = prober.run(probe);
    if (row.status == Status::unsupported) return ProbeOutcome::refused;
    ++taken;
    INFO(probe.key());
    CHECK(row.reasons == std::vector<std::string>());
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
  return faults;
}

}  // namespace

#ifndef SDPA_SANITIZED  // It would take minutes.
TEST_CASE("the default plan finds every fault") {
  const std::set<std::string> faults = faults_of_the_zoo();
  REQUIRE(faults.size() > 90);
  CHECK(faults_missed({}, faults) == std::set<std::string>());
}
#endif

TEST_CASE("quantised caches are searched under one dtype too") {
  CHECK(faults_missed({.dtypes = {DType::float16}}, {"sink is merged without K's scale"}).empty());
}
