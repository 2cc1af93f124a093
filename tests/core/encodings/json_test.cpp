#include "core/encodings/json.hpp"

#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "support/files.hpp"

namespace sdpa {

TEST_CASE("every double is read back as it was written") {
  std::mt19937_64 bits(1);
  Json numbers = Json::array({0.0, 5e-324, 2.2250738585072014e-308, 1.7976931348623157e308, 0.1, 1e23});
  while (numbers.size() < 40000) {
    if (const auto any = std::bit_cast<double>(bits()); std::isfinite(any)) numbers.push_back(any);
    numbers.push_back(std::ldexp(static_cast<double>(bits() >> 11U), -50));  // Such as times are.
  }
  const Json read = parse_json(dump_json(numbers), "the test");
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (read[i] != numbers[i]) FAIL(dump_json(numbers[i]) << " became " << dump_json(read[i]));
  }
  CHECK(read.size() == numbers.size());
}

TEST_CASE("comments, trailing commas and bare NaN are read, and left alone inside text") {
  const Json read = parse_json(R"({"a": [1, NaN, -Infinity, /* , */ ], // ]
                                   "b": "NaN, ] // /*",})",
                               "the test");
  CHECK(dump_json(read) == R"({"a":[1,"nan","-inf"],"b":"NaN, ] // /*"})");
}

TEST_CASE("a slip of the hand is named") {
  using Catch::Matchers::ContainsSubstring;
  CHECK_THROWS_WITH(parse_json("{\"name\": \"abc,\n\"seq_len\": 8}", "f"),
                    ContainsSubstring("line 1, column 15, where the line ends: text holds a line break"));
  CHECK_THROWS_WITH(parse_json("{\"a\": 1 /* b }", "f"), ContainsSubstring("never closed"));
}

TEST_CASE("a byte-order mark decides the encoding, and nothing is guessed") {
  using Catch::Matchers::ContainsSubstring;
  for (const std::string& bytes : {std::string("\xff\xfe"
                                               "A\0\x2d\x4e",
                                               6),
                                   std::string("\xfe\xff\0A\x4e\x2d", 6),
                                   std::string("\xef\xbb\xbf"
                                               "A\xe4\xb8\xad")})
    CHECK(decode_text(bytes, "f") == "A\xe4\xb8\xad");
  CHECK_THROWS_WITH(decode_text("a\ncaf\xe9 au lait", "f"), ContainsSubstring("line 2 is not UTF-8"));
  CHECK_THROWS_WITH(decode_text(std::string(8, '\0'), "f"), ContainsSubstring("zero byte"));
}

}  // namespace sdpa
