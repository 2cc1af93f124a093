#include "sweep/roofline.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace sdpa;

TEST_CASE("one sample above the limits casts doubt on them, although slow ones keep the mean below") {
  Row row{.timing = Timing{.mean_ms = 4, .min_ms = 1}, .flops = 2e6, .bytes = 1};
  place_on_roofline(row, {1e9, 1e9});
  CHECK(row.fraction_of_roofline == 0.5);
  CHECK(!is_above_roofline(row));
  CHECK(casts_doubt_on_limits(row));
  place_on_roofline(row, {4e9, 1e9});
  CHECK(!casts_doubt_on_limits(row));
}
