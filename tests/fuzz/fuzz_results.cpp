#include "fuzz/fuzzer.hpp"
#include "results/results_csv.hpp"
#include "results/results_json.hpp"
#include "support/files.hpp"

void read_input(const std::string& bytes) {
  const std::string text = sdpa::decode_text(bytes, "input");
  const sdpa::Results results =
      text.starts_with('{') ? sdpa::results_from_json(text, "input") : sdpa::results_from_csv(text, "input");
  // Whatever was read must be fit to write.
  sdpa::results_to_json(results);
  sdpa::results_to_csv(results);
}
