#include <catch2/catch_test_macros.hpp>

#include <unistd.h>
#include "backends/plugins/features.hpp"
#include "run/contenders/contender.hpp"
#include "run/contenders/memory_guard.hpp"

namespace sdpa {
namespace {

using Reasons = std::vector<std::string>;
constexpr std::uint64_t every_feature = ~std::uint64_t{0};

TEST_CASE("a dtype that has no feature is refused by name") {
  CHECK(missing_features({.dtype = DType::int32}, {}, every_feature) ==
        Reasons{"dtype is int32; accepted: float32, float16, bfloat16, float64"});
}

TEST_CASE("a library that hangs as it loads is unsupported") {
  Contender library({.name = "stuck", .command = {"sleep", "600"}, .load_seconds = 0.05},
                    {.timeout_seconds = 0.1});
  const Row row = library.assess({}).row;
  CHECK(row.status == Status::unsupported);
  CHECK(row.reasons == Reasons{"the library could not be loaded: it took longer than 0.1 s; a longer "
                               "--timeout gives it more"});
}

TEST_CASE("the memory guard ends a worker that is past its ceiling") {
  CallWatch watch;
  MemoryGuard guard(getpid(), watch, true);
  const auto look = [&] {
    while (guard.patience_ms() > 0) usleep(1000);
    return guard.look();
  };
  CHECK(look() == std::nullopt);
  watch.set_memory_ceiling(1);
  CHECK(look() == "it passed the memory limit, and was stopped");
}

}  // namespace
}  // namespace sdpa
