#include "inputs/mask_bits.hpp"

#include <bit>
#include <fstream>

#include "core/visibility.hpp"
#include "support/files.hpp"

namespace sdpa {

MaskBits::MaskBits(const Extents& shape)
    : shape_(shape),
      words_per_row_((shape[3] + 63) / 64),
      words_(static_cast<std::size_t>(rows() * words_per_row_)) {}

void MaskBits::set_row(std::int64_t row, std::span<const std::uint8_t> entries) {
  for (std::size_t first = 0; first < entries.size(); first += 64) {
    std::uint64_t word = 0;
    for (std::size_t key = std::min(entries.size(), first + 64); key-- > first;)
      word = 2 * word + (entries[key] != 0 ? 1 : 0);
    words_[row * words_per_row_ + first / 64] = word;
  }
}

std::string_view MaskBits::bytes() const {
  return {reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(std::uint64_t)};
}

VisibleWork MaskBits::work_in(const Problem& problem) const {
  const Visibility visibility(problem);
  // Entries and heads that are alike are counted once.
  const std::int64_t entries = problem.ragged ? problem.batch : shape_[0];
  const std::int64_t kv_heads = shape_[1] == 1 ? 1 : problem.kv_heads;
  const std::int64_t group = shape_[1] / kv_heads;
  std::int64_t pairs = 0, keys = 0;
  for (std::int64_t index = 0; index < entries * kv_heads; ++index) {
    const std::int64_t entry = index / kv_heads;
    std::vector<std::uint64_t> seen(static_cast<std::size_t>(problem.kv_len / 64 + 1));
    for (std::int64_t at = 0; at < group * problem.seq_len_of(entry); ++at) {
      const std::int64_t query = at / group;
      const std::int64_t head = index % kv_heads * group + at % group;
      const std::uint64_t* const row =
          &words_[((entry % shape_[0] * shape_[1] + head) * shape_[2] + query % shape_[2]) * words_per_row_];
      const KeyRange range = visibility.keys_of(entry, query);
      for (std::int64_t word = range.first / 64; !range.is_empty() && word <= range.last / 64; ++word) {
        std::uint64_t bits = shape_[3] == 1 ? row[0] * UINT64_MAX : row[word];
        if (word == range.first / 64) bits &= UINT64_MAX << range.first % 64;
        if (word == range.last / 64) bits &= UINT64_MAX >> (63 - range.last % 64);
        pairs += std::popcount(bits);
        seen[word] |= bits;
      }
    }
    for (const std::uint64_t bits : seen) keys += std::popcount(bits);
  }
  const auto times = [&](std::int64_t count, std::int64_t copies) {
    const std::int64_t alike = problem.batch / entries * copies;
    return static_cast<double>(count) * static_cast<double>(alike);
  };
  return {times(pairs, problem.heads / shape_[1]), times(keys, problem.kv_heads / kv_heads)};
}

void MaskBits::unpack(const std::filesystem::path& file, const TensorView& mask) {
  MaskBits bits(mask.shape);
  if (!std::ifstream(file, std::ios::binary)
           .read(reinterpret_cast<char*>(bits.words_.data()), std::ssize(bits.bytes())))
    throw_file_error("read the mask of --mask-mod from", file);
  auto* entry = static_cast<std::uint8_t*>(mask.data);
  for (std::int64_t row = 0; row < bits.rows(); ++row) {
    const std::uint64_t* const words = &bits.words_[row * bits.words_per_row_];
    for (std::int64_t key = 0; key < mask.shape[3]; ++key) *entry++ = (words[key / 64] >> key % 64) & 1;
  }
}

}  // namespace sdpa
