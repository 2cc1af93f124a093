#include "inputs/generate.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "core/addressing.hpp"
#include "core/dtype.hpp"
#include "core/layer.hpp"
#include "core/placement.hpp"
#include "inputs/kept_blocks.hpp"
#include "inputs/mask_bits.hpp"
#include "inputs/selected_keys.hpp"
#include "inputs/tensor_file.hpp"
#include "support/hash.hpp"
#include "support/random.hpp"

namespace sdpa {
namespace {

constexpr double outlier_share = 0.001;
constexpr double outlier_deviation = 10;
constexpr double share_attended = 0.75;
/// In a page's unused slots. A key of zeros scores 0 with every query, so a kernel that reads it gives it
/// weight. The value is finite, as a kernel may weigh it by zero, and large enough to show any other weight.
constexpr double unused_key = 0;
constexpr double unused_value = 64;

void draw(Distribution distribution, Random& random, std::span<double> values) {
  if (distribution == Distribution::uniform) {
    for (double& value : values) value = random.uniform();
    return;
  }
  random.fill_with_normals(values);
  if (distribution != Distribution::outliers) return;
  for (double& value : values) {
    if (random.chance(outlier_share)) value += outlier_deviation * random.normals().first;
  }
}

void draw_mask_row(const Case& item, std::int64_t index, Random& random, std::span<double> values) {
  const Problem& problem = item.problem;
  if (item.mask == MaskKind::padding) {
    const std::int64_t keys = problem.kv_len_of(index);
    const std::int64_t kept = random.between((keys + 1) / 2, keys);
    std::ranges::fill(values, 0);
    std::ranges::fill(values.first(static_cast<std::size_t>(kept)), 1);
  } else if (problem.mask->dtype == DType::boolean) {
    for (double& value : values) value = random.chance(share_attended) ? 1 : 0;
  } else {
    draw(Distribution::normal, random, values);
  }
}

/// The ALiBi paper's geometric slopes; heads past a power of two take every other slope of the next one.
void write_alibi_slopes(std::span<double> slopes) {
  const std::size_t power = std::bit_floor(slopes.size());
  for (std::size_t head = 0; head < slopes.size(); ++head) {
    const double step =
        head < power ? static_cast<double>(head) + 1 : static_cast<double>(head - power) + 0.5;
    slopes[head] = std::exp2(-8 * step / static_cast<double>(power));
  }
}

void write_offsets(const std::vector<std::int64_t>& lengths, const TensorView& view) {
  auto* const offsets = static_cast<std::int32_t*>(view.data);
  offsets[0] = 0;
  std::inclusive_scan(lengths.begin(), lengths.end(), offsets + 1);
}

void write_block_table(const Problem& problem, Random random, const Tensors& host) {
  // A spare page comes first, so that it is the one that the table's unused entries name.
  std::vector<std::int32_t> pages(static_cast<std::size_t>(problem.page_count() - problem.spare_pages));
  std::iota(pages.begin(), pages.end(), problem.spare_pages);
  for (std::int64_t i = std::ssize(pages) - 1; i > 0; --i) std::swap(pages[i], pages[random.between(0, i)]);

  auto* slot = static_cast<std::int32_t*>(host.block_table.data);
  auto next = pages.begin();
  for (std::int64_t entry = 0; entry < problem.batch; ++entry) {
    for (std::int64_t page = 0; page < host.block_table.shape[3]; ++page)
      *slot++ = page * *problem.page_size < problem.kv_len_of(entry) ? *next++ : 0;
  }
}

std::vector<double> filler_row(const TensorView& view, double value) {
  const double full_scale = traits_of(view.dtype).full_scale;
  // An integer cannot be NaN, and a scale may make 64 small.
  if (full_scale > 0 && (value > 0 || (std::isnan(value) && view.dtype == DType::int8))) value = full_scale;
  return std::vector(static_cast<std::size_t>(view.shape[3]), value);
}

void fill_unused_slots(const Problem& problem, const Tensors& host, TensorMember member, double value) {
  const TensorView& view = host.*member;
  const std::vector<double> filler = filler_row(view, value);
  for (std::int64_t head = 0; head < problem.kv_heads; ++head) {
    for (std::int64_t entry = 0; entry < problem.batch; ++entry) {
      for (std::int64_t key = problem.kv_len_of(entry); key % *problem.page_size != 0; ++key)
        store_elements(view.data, view.dtype, offset_of(host, member, {entry, head, key}), filler);
    }
    for (std::int64_t slot = 0; slot < problem.spare_pages * *problem.page_size; ++slot) {
      store_elements(view.data, view.dtype,
                     row_offset(view, slot / *problem.page_size, head, slot % *problem.page_size), filler);
    }
  }
}

void spoil_freed_pages(const Problem& problem, const Tensors& host, TensorMember member) {
  const TensorView& view = host.*member;
  const std::vector<double> filler = filler_row(view, NAN);
  for (std::int64_t entry = 0; entry < problem.batch; ++entry) {
    const std::int64_t freed = keys_in_freed_pages(problem, entry);
    for (std::int64_t head = 0; head < problem.kv_heads; ++head) {
      for (std::int64_t key = 0; key < freed; ++key)
        store_elements(view.data, view.dtype, offset_of(host, member, {entry, head, key}), filler);
    }
  }
}

void generate(const Case& item, const TensorSpec& spec, const Random& random, const Tensors& host,
              ThreadPool& pool) {
  const TensorView& view = host.*spec.member;
  for_each_row(item.problem, host, spec.member, pool, [&](std::int64_t index, std::int64_t offset) {
    thread_local std::vector<double> values;
    values.resize(static_cast<std::size_t>(view.shape[3]));
    Random row = random.stream(static_cast<std::uint64_t>(index));
    if (spec.member == &Tensors::mask) {
      draw_mask_row(item, index, row, values);
    } else if (spec.member == &Tensors::alibi_slopes) {
      write_alibi_slopes(values);
    } else if (is_weight(spec.member)) {
      // So that a projection keeps the size of its input.
      draw(Distribution::normal, row, values);
      for (double& value : values) value /= std::sqrt(static_cast<double>(values.size()));
    } else {
      const bool follows_case = spec.member != &Tensors::sinks && spec.member != &Tensors::grad_out;
      draw(follows_case ? item.distribution : Distribution::normal, row, values);
    }
    store_elements(view.data, view.dtype, offset, values);
  });
}

}  // namespace

SourceValues fill_inputs(const Case& item, std::uint64_t seed, const Tensors& host, ThreadPool& pool,
                         const std::function<void(const Tensors&)>& edit) {
  const Problem& problem = item.problem;
  const auto random_for = [&](std::string_view name) {
    Hash hash;
    hash.add(name);
    return Random(seed).stream(hash.value());
  };
  if (problem.ragged) {
    write_offsets(problem.ragged->seq_lens, host.q_offsets);
    write_offsets(problem.ragged->kv_lens, host.kv_offsets);
  }
  if (problem.page_size) {
    write_block_table(problem, random_for("block_table"), host);
    const bool finite = item.unused_slots == UnusedSlots::finite;
    fill_unused_slots(problem, host, &Tensors::k, finite ? unused_key : NAN);
    fill_unused_slots(problem, host, &Tensors::v, finite ? unused_value : NAN);
  }

  if (problem.documents) write_offsets(problem.documents->lengths, host.document_offsets);
  std::ranges::copy(kept_blocks(item, seed), static_cast<std::uint8_t*>(host.block_mask.data));
  if (const TensorView& indices = host.key_indices) {
    write_key_indices(
        item, seed,
        {static_cast<std::int32_t*>(indices.data), static_cast<std::size_t>(element_count(indices.shape))});
  }

  SourceValues source(problem, host);
  const Problem unquantised = problem.unquantised();
  std::optional<TensorFile> file;
  if (!item.tensors.empty())
    file.emplace(item.tensors, item.tensors_layout).check_unchanged(item.tensors_hash);
  for (const TensorSpec& spec : tensor_specs(unquantised)) {
    if (spec.is_output || spec.lies_in_k || spec.view.dtype == DType::int32 ||
        spec.member == &Tensors::block_mask)
      continue;
    if (file && file->load(unquantised, spec, source.tensors(), pool)) continue;
    if (spec.member == &Tensors::mask && !item.mask_file.empty()) {
      MaskBits::unpack(item.mask_file, host.mask);
    } else {
      generate(item, spec, random_for(spec.name), source.tensors(), pool);
    }
  }
  if (file) file->check_unchanged(item.tensors_hash);
  if (edit) edit(source.tensors());
  source.quantise(problem, host, pool, file ? file->scales() : GivenScales());
  if (item.unused_slots == UnusedSlots::nan) {
    for (const TensorMember member : {&Tensors::k, &Tensors::v}) spoil_freed_pages(problem, host, member);
  }
  return source;
}

void rearrange_inputs(const Problem& problem, const Tensors& host, ThreadPool& pool) {
  const auto rotate = [&](TensorMember member, std::int64_t elements) {
    const TensorView& view = host.*member;
    const std::int64_t bytes = bytes_of(view.dtype, view.shape[3]);
    for_each_row(problem, host, member, pool, [&](std::int64_t /*index*/, std::int64_t offset) {
      char* const row = address_in(view, offset);
      // std::rotate would move a byte at a time.
      std::array<char, 2 * sizeof(double)> front;
      const auto shift = static_cast<std::size_t>(bytes_of(view.dtype, elements) % bytes);
      std::memcpy(front.data(), row, shift);
      std::memmove(row, row + shift, bytes - shift);
      std::memcpy(row + bytes - shift, front.data(), shift);
    });
  };
  if (host.grad_out) rotate(&Tensors::grad_out, 1);
  // A layer's weights stay, since it may have copied them as it was built.
  if (host.x) return rotate(&Tensors::x, 1);
  rotate(&Tensors::q, 1);
  const bool in_blocks = has_blocks(host.k.dtype);
  in_blocks ? negate_input(problem, host, &Tensors::k, pool) : rotate(&Tensors::k, 2);
  if (!in_blocks || !problem.shared_kv) negate_input(problem, host, &Tensors::v, pool);
}

void negate_input(const Problem& problem, const Tensors& host, TensorMember member, ThreadPool& pool) {
  const TensorView& view = host.*member;
  for_each_row(problem, host, member, pool, [&](std::int64_t /*index*/, std::int64_t offset) {
    negate_elements(view.data, view.dtype, offset, view.shape[3]);
  });
}

}  // namespace sdpa
