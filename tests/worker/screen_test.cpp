// Faults in single rows and tiles of a case that is too large for the reference's sample.
#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cstring>
#include <filesystem>

#include "backends/own_backends.hpp"
#include "core/dtype.hpp"
#include "device/cpu_device.hpp"
#include "support/files.hpp"
#include "support/random.hpp"
#include "support/scratch_folder.hpp"
#include "support/stopwatch.hpp"
#include "worker/trial.hpp"

using namespace sdpa;

namespace {

using Fault = std::function<void(const Tensors&)>;

/// One of our backends, computed once, with a fault planted in a copy of its results.
class Planted final : public Implementation {
 public:
  explicit Planted(Backend kernel) : kernel_(kernel) {}

  std::string name() const override { return std::string(name_of(kernel_)); }
  std::string description(const Device& /*device*/) const override { return ""; }
  std::vector<std::string> supports(const Problem& /*problem*/, const Device& /*device*/) const override {
    return {};
  }
  std::unique_ptr<Plan> prepare(const Problem& problem, Device& device) const override {
    return std::make_unique<PlantedPlan>(*this, problem, implementation_of(kernel_).prepare(problem, device));
  }

  Fault fault = [](const Tensors& /*tensors*/) {};

 private:
  struct PlantedPlan final : Plan {
    PlantedPlan(const Planted& planted, const Problem& problem, std::unique_ptr<Plan> plan)
        : owner(planted), specs(tensor_specs(problem)), inner(std::move(plan)) {}

    void run(const Tensors& tensors) override {
      if (owner.results_.empty()) inner->run(tensors);
      for (const TensorSpec& spec : specs) {
        if (!spec.is_output) continue;
        char* const data = static_cast<char*>((tensors.*spec.member).data);
        const std::string& kept =
            owner.results_.try_emplace(spec.name, data, byte_size(spec.view)).first->second;
        std::ranges::copy(kept, data);
      }
      owner.fault(tensors);
    }

    const Planted& owner;
    std::vector<TensorSpec> specs;
    std::unique_ptr<Plan> inner;
  };

  Backend kernel_;
  mutable std::map<std::string_view, std::string> results_;
};

void scale_elements(const TensorView& view, std::int64_t offset, std::int64_t count, double factor) {
  std::vector<double> values(static_cast<std::size_t>(count));
  load_elements(view.data, view.dtype, offset, values);
  for (double& value : values) value *= factor;
  store_elements(view.data, view.dtype, offset, values);
}

struct LargeCase {
  Row judged(const Implementation& backend) { return Trial(backend, *device, watch, item, settings).row(); }
  std::size_t shared_files(std::string_view extension) const {
    return static_cast<std::size_t>(
        std::ranges::count_if(std::filesystem::directory_iterator(folder.path()),
                              [&](const auto& file) { return file.path().extension() == extension; }));
  }

  /// SDPA_TEST_PLACES=100 takes the size of the manual's figure.
  const char* places = std::getenv("SDPA_TEST_PLACES");
  std::int64_t length = places != nullptr ? 4096 : 640;
  std::int64_t heads = places != nullptr ? 8 : 16;
  Case item{.problem = {.heads = heads,
                        .kv_heads = heads,
                        .seq_len = length,
                        .kv_len = length,
                        .head_dim = 64,
                        .value_dim = 64,
                        .causal = Causal::top_left}};
  ThreadPool threads{2};
  std::unique_ptr<Device> device = open_cpu_device(threads);
  CallWatch watch;
  ScratchFolder folder;
  TrialSettings settings{.reference_folder = folder.path()};
};

}  // namespace

TEST_CASE_METHOD(LargeCase, "a fault in any one row or tile is wrong") {
  Problem& problem = item.problem;
  problem.dtype = GENERATE(DType::float32, DType::bfloat16);
  problem.pass = GENERATE(Pass::forward, Pass::forward_backward);
  Planted kernel(Backend::flash);
  const Row sound = judged(kernel);
  REQUIRE(sound.status == Status::ok);
  REQUIRE(sound.deviation->rows_checked < sound.deviation->rows_total);
  CHECK(sound.deviation->rows_screened == sound.deviation->rows_total);

  Random random(static_cast<std::uint64_t>(problem.dtype) * 4 + static_cast<std::uint64_t>(problem.pass));
  for (int place = 0; place < (places != nullptr ? std::stoi(places) : 3); ++place) {
    const TensorMember member = problem.has_backward()
                                    ? std::array{&Tensors::dk, &Tensors::dv, &Tensors::dq}[place % 3]
                                    : &Tensors::out;
    // The first query has one key, and so no gradient.
    const RowPosition first{0, random.between(0, heads - 1), random.between(1, length - 1)};
    const bool in_a_tile = random.chance(0.5);
    const std::int64_t column = 16 * random.between(0, 3);
    kernel.fault = [&](const Tensors& tensors) {
      if (!in_a_tile) return scale_elements(tensors.*member, offset_of(tensors, member, first), 64, 0);
      for (RowPosition row = first; row.row < std::min(first.row + 16, length); ++row.row)
        scale_elements(tensors.*member, offset_of(tensors, member, row) + column, 4, 1.25);
    };
    CAPTURE(name_of(problem.dtype), problem.has_backward(), place, first.head, first.row, in_a_tile);
    CHECK(judged(kernel).status == Status::wrong);
  }
}

TEST_CASE_METHOD(LargeCase, "a fault in one row of the LSE is wrong") {
  item.problem.return_lse = true;
  Planted kernel(Backend::math);
  const float factor = GENERATE(1.001F, -INFINITY);
  for (const std::int64_t row : {301, 302, 303}) {
    kernel.fault = [&](const Tensors& tensors) {
      static_cast<float*>(tensors.lse.data)[lse_offset_of(tensors, {0, 5, row})] *= factor;
    };
    CHECK(judged(kernel).status == Status::wrong);
  }
}

TEST_CASE_METHOD(LargeCase, "one screen serves all of a case's backends, and none screens itself") {
  Planted efficient(Backend::efficient);
  CHECK(judged(implementation_of(Backend::flash)).status == Status::ok);
  CHECK(judged(implementation_of(Backend::math)).status == Status::ok);
  efficient.fault = [](const Tensors& tensors) {
    for (const std::int64_t head : {3, 7, 11})
      scale_elements(tensors.out, offset_of(tensors, &Tensors::out, {0, head, 333}), 64, 0);
  };
  settings.memory_limit = 0;  // So it cannot compute another screen.
  const Row row = judged(efficient);
  CHECK(row.status == Status::wrong);
  CHECK(shared_files(".screen") == 1);
}

TEST_CASE_METHOD(LargeCase, "a row says when no screen could run") {
  settings.memory_limit = 0;
  const Row row = judged(implementation_of(Backend::flash));
  CHECK(row.status == Status::ok);
  CHECK(row.deviation->rows_screened == 0);
}

// A benchmark, which runs only when it is named: test_worker "[screen_cost]"
TEST_CASE_METHOD(LargeCase, "what the screen adds to a case", "[.screen_cost]") {
  Problem& problem = item.problem;
  problem.heads = problem.kv_heads = 8;
  problem.seq_len = problem.kv_len = 4096;
  problem.pass = GENERATE(Pass::forward, Pass::forward_backward);
  const double call_ms = *judged(implementation_of(Backend::flash)).timing->first_call_ms;
  problem.dtype = GENERATE(DType::float32, DType::bfloat16);
  const std::array backends{Planted(Backend::flash), Planted(Backend::efficient), Planted(Backend::math)};
  const auto least_ms = [&](std::int64_t memory_limit) {
    settings.memory_limit = memory_limit;
    double least = INFINITY;
    for (int turn = 0; turn < 3; ++turn) {
      for (const auto& file : std::filesystem::directory_iterator(folder.path()))
        if (file.path().has_extension()) std::filesystem::remove(file);
      const Stopwatch watch_all;
      for (const Planted& backend : backends) REQUIRE(judged(backend).status == Status::ok);
      least = std::min(least, watch_all.milliseconds());
    }
    return least;
  };
  const double without_ms = least_ms(0);
  fmt::print("{}: {:.2f} float32 calls of flash\n", case_id(item),
             (least_ms(INT64_MAX) - without_ms) / call_ms);
}
