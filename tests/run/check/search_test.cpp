#include "sweep/probes/search.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "core/case_fields.hpp"
#include "run/check/reproducer.hpp"
#include "support/files.hpp"
#include "support/scratch_folder.hpp"
#include "sweep/read_sweep.hpp"

using namespace sdpa;

namespace {

struct Searched {
  std::vector<Probe> taken;

  std::int64_t refused = 0;
  Coverage coverage;

  std::int64_t count(const std::function<bool(const Problem&)>& holds) const {
    return std::ranges::count_if(taken, [&](const Probe& probe) { return holds(probe.item.problem); });
  }
};

Searched search_with(const SearchPlan& plan, const std::function<bool(const Problem&)>& takes) {
  Searched searched;
  searched.coverage = search_by_coverage(plan, [&](const Probe& probe) {
    if (!takes(probe.item.problem)) {
      ++searched.refused;
      return ProbeOutcome::refused;
    }
    searched.taken.push_back(probe);
    return ProbeOutcome::taken;
  });
  return searched;
}

bool takes_all(const Problem& /*problem*/) { return true; }

}  // namespace

TEST_CASE("every field that changes a call has classes") {
  for (const CaseField& field : case_fields()) {
    INFO(field.name);
    // A layer calls the same kernel.
    CHECK(field.classes.empty() == (field.name == "name" || field.name == "embed_dim" ||
                                    field.name == "calls" || field.name.starts_with("tensors")));
  }
}

TEST_CASE("the default search covers its space, in cases that a naive kernel can take") {
  const Searched searched = search_with({}, takes_all);
  const Coverage& coverage = searched.coverage;
  CHECK(std::ssize(searched.taken) == SearchPlan().cases);
  CHECK(coverage.refused.empty());
  CHECK(coverage.values.covered > 0.98 * coverage.values.total);
  CHECK(coverage.pairs.covered > 0.9 * coverage.pairs.total);
  CHECK(coverage.triples.covered > 0.9 * coverage.triples.total);
  CHECK(searched.count([](const Problem& one) {
    return one.batch * one.heads * one.seq_len * one.kv_len > 17'000'000;
  }) == 0);
  for (const auto size : {&Problem::batch, &Problem::seq_len, &Problem::kv_len})
    CHECK(searched.count([=](const Problem& one) { return one.*size >= 1 << 16; }) > 1);
  CHECK(searched.count([](const Problem& one) { return std::min(one.seq_len, one.kv_len) > 128; }) > 100);
  CHECK(searched.count([](const Problem& one) { return std::min(one.seq_len, one.kv_len) > 2048; }) > 0);
}

TEST_CASE("a search is its seed's") {
  const auto keys = [](std::uint64_t seed) {
    std::string text;
    for (const Probe& probe : search_with({.cases = 40, .seed = seed}, takes_all).taken) text += probe.key();
    return text;
  };
  CHECK(keys(1) == keys(1));
  CHECK(keys(1) != keys(2));
}

TEST_CASE("a narrow kernel gets the whole plan, on all that it takes") {
  const Searched searched = search_with({.cases = 600}, [](const Problem& one) {
    return one.dtype == DType::float16 && (one.head_dim == 64 || one.head_dim == 128) &&
           one.value_dim == one.head_dim && one.layout == Layout::bshd && one.seq_len % 128 == 0 &&
           one.kv_len == one.seq_len && !one.mask && !one.ragged && !one.page_size && !one.is_quantised() &&
           !one.alibi && !one.has_structured_mask();
  });
  CHECK(searched.taken.size() == 600);
  CHECK(searched.refused < 6000);
  CHECK(searched.count([](const Problem& one) { return one.seq_len > 128; }) > 15);
  CHECK(searched.count([](const Problem& one) { return one.head_dim == 128 && one.has_backward(); }) > 10);
  CHECK(searched.count([](const Problem& one) { return one.batch > 1 && one.heads > one.kv_heads; }) > 5);
  const auto alibi = std::ranges::find(searched.coverage.refused, "alibi", &RefusedValues::axis);
  CHECK((alibi != searched.coverage.refused.end() && alibi->is_whole));
}

TEST_CASE("a kernel that only decodes from a paged latent cache is found") {
  const Searched searched = search_with({.cases = 50}, [](const Problem& one) {
    return one.seq_len == 1 && one.head_dim == 576 && one.value_dim == 512 && one.shared_kv &&
           one.page_size == 64 && one.dtype == DType::bfloat16 && !one.has_backward();
  });
  CHECK(searched.taken.size() == 50);
}

TEST_CASE("a search ends where nothing is taken") {
  CHECK(search_with({}, [](const Problem&) { return false; }).coverage.pairs.covered == 0);
}

TEST_CASE("any probe's reproducer is read back as the case that ran") {
  const ScratchFolder folder;
  for (const Probe& probe : search_with({.cases = 80}, takes_all).taken) {
    INFO(probe.key());
    const Case ran = materialize(probe, 0, folder.path() / "ran.safetensors");
    const auto file =
        write_reproducer({.calls = {probe}, .row = {.backend = "math"}}, {}, 0, folder.path() / "found");
    const Case read = read_sweep(file).cases.at(0);
    REQUIRE(case_id(read) == case_id(ran));
    REQUIRE(read.problem == ran.problem);
    std::filesystem::remove_all(folder.path() / "found");
  }
}
