#include "inputs/tensor_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <tuple>

#include "core/addressing.hpp"
#include "core/dtype.hpp"
#include "core/key_indices.hpp"
#include "support/errors.hpp"
#include "support/hash.hpp"

namespace sdpa {
namespace {

const std::map<std::string_view, std::string_view> pytorch_names{
    {"q", "query"}, {"k", "key"}, {"v", "value"}, {"mask", "attn_mask"}, {"grad_out", "grad_output"}};

/// With leading ones, as in broadcasting. All zeros if there are more than four dimensions.
Extents extents_of(const StoredTensor& tensor) {
  if (tensor.shape.size() > 4) return {};
  Extents shape{1, 1, 1, 1};
  std::ranges::copy(tensor.shape, shape.end() - std::ssize(tensor.shape));
  return shape;
}

std::vector<std::int64_t> stored_shape(const Problem& problem, const TensorSpec& spec) {
  const Extents shape = unpaged_shape(problem, spec.member);
  return {shape.end() - spec.rank, shape.end()};
}

void refuse_unknown(const std::string& path, const std::vector<std::string>& names) {
  const std::vector<std::string> inputs{
      "q",     "k",          "v",           "mask",    "grad_out", "alibi_slopes",
      "sinks", "block_mask", "key_indices", "q_scale", "k_scale",  "v_scale"};
  const std::vector<std::string> also_saved{"out",
                                            "dq",
                                            "dk",
                                            "dv",
                                            "dmask",
                                            "dsinks",
                                            "q_offsets",
                                            "kv_offsets",
                                            "block_table",
                                            "document_offsets",
                                            "lse",
                                            "q_dequantized",
                                            "k_dequantized",
                                            "v_dequantized",
                                            "q_scale_used",
                                            "k_scale_used",
                                            "v_scale_used"};
  for (const std::string& name : names) {
    if (const auto ours =
            std::ranges::find(pytorch_names, name, [](const auto& pair) { return pair.second; });
        ours != pytorch_names.end()) {
      if (std::ranges::count(names, ours->first) == 0) continue;
      throw InputError(fmt::format(R"({}: it has both "{}" and "{}"; keep one)", path, ours->first, name));
    }
    if (std::ranges::count(inputs, name) + std::ranges::count(also_saved, name) > 0) continue;
    throw InputError(fmt::format("{}: unknown tensor {}. {}", path, in_quotes(name), suggest(name, inputs)));
  }
}

std::vector<std::int64_t> lengths_from(const StoredTensor& offsets) {
  std::vector<std::int64_t> lengths;
  std::array<std::int32_t, 2> ends{};
  for (std::size_t at = 0; at + sizeof ends <= offsets.bytes.size(); at += sizeof ends[0]) {
    std::memcpy(ends.data(), offsets.bytes.data() + at, sizeof ends);
    lengths.push_back(std::int64_t{ends[1]} - ends[0]);
  }
  return lengths;
}

}  // namespace

TensorFile::TensorFile(const std::string& path, Layout layout)
    : path_(printable(path)), layout_(layout), file_(path), index_(file_.bytes(), path) {
  for (const char* name : {"q", "k", "v"}) {
    const StoredTensor* const tensor = find(name);
    if (tensor == nullptr) {
      throw InputError(fmt::format(
          "{}: there is no tensor \"{}\"; it needs q, k and v, or query, key and value, and has {}", path_,
          name, in_quotes(join(index_.names(), ", "))));
    }
    if (tensor->shape.size() != 4) {
      throw InputError(fmt::format("{}: {} has shape {}; expected (batch, heads, length, dim)", path_, name,
                                   tensor->shape));
    }
  }
  refuse_unknown(path_, index_.names());
  if (const StoredTensor* mask = find("mask"); mask != nullptr && mask->shape.size() > 4) {
    throw InputError(
        fmt::format("{}: mask has shape {}; expected at most four dimensions", path_, mask->shape));
  }
  if (const StoredTensor* indices = find("key_indices");
      indices != nullptr && (indices->shape.size() != 4 || indices->shape[3] == 0)) {
    throw InputError(
        fmt::format("{}: key_indices has shape {}; expected (batch, 1 or kv_heads, seq_len, top_k)", path_,
                    indices->shape));
  }
}

const StoredTensor* TensorFile::find(std::string_view name) const {
  const StoredTensor* const tensor = index_.find(name);
  return tensor == nullptr && pytorch_names.contains(name) ? index_.find(pytorch_names.at(name)) : tensor;
}

bool TensorFile::is_swapped(std::string_view name) const {
  return layout_ == Layout::bshd && (name.size() == 1 || name == "grad_out");
}

Extents TensorFile::shape_of(std::string_view name) const {
  Extents shape = extents_of(*find(name));
  if (is_swapped(name)) std::swap(shape[1], shape[2]);
  return shape;
}

void TensorFile::check_layout_is_clear() const {
  // We store q before k, and always as (batch, heads, length, dim). The safetensors library goes by the
  // names.
  if (index_.find("q") != nullptr && find("q")->bytes.data() < find("k")->bytes.data()) return;
  const Extents q = shape_of("q");
  const Extents k = shape_of("k");
  if (k[1] == 0 || k[2] == 0 || q[2] % k[2] != 0) return;
  // Few models have more than 16 KV heads, and hardly any call has more of them than keys.
  if (q[1] % k[1] == 0 && (k[1] <= k[2] || k[1] <= 16)) return;
  throw InputError(fmt::format(
      R"({0}: k has shape {1}. For {2} heads of length {3}, set "tensors_layout": "bhsd"; for {3} heads of length {2}, set )"
      R"("tensors_layout": "bshd")",
      path_, k, k[1], k[2]));
}

std::string TensorFile::content_hash() const {
  Hash hash;
  hash.add(file_.bytes());
  return hash.hex();
}

void TensorFile::check_unchanged(const std::string& hash) const {
  if (hash.empty() || content_hash() == hash) return;
  throw InputError(fmt::format("{} changed during the run, so its rows would not share their inputs", path_));
}

Problem TensorFile::problem() const {
  const Extents q = shape_of("q");
  const Extents k = shape_of("k");
  Problem problem{.batch = q[0],
                  .heads = q[1],
                  .kv_heads = k[1],
                  .seq_len = q[2],
                  .kv_len = k[2],
                  .head_dim = q[3],
                  .value_dim = shape_of("v")[3],
                  .dtype = find("q")->dtype};
  problem.alibi = find("alibi_slopes") != nullptr;
  problem.sinks = find("sinks") != nullptr;
  if (const StoredTensor* mask = find("mask")) problem.mask = MaskShape{mask->dtype, extents_of(*mask)};
  if (const StoredTensor* indices = find("key_indices")) {
    problem.top_k = indices->shape[3];
    problem.top_k_per_head = indices->shape[1] > 1;
  }
  return problem;
}

const StoredTensor* TensorFile::find_fitting(const Problem& problem, const TensorSpec& spec) const {
  const StoredTensor* const tensor = find(spec.name);
  if (tensor == nullptr) return nullptr;
  if (shape_of(spec.name) != unpaged_shape(problem, spec.member)) {
    std::vector<std::int64_t> needed = stored_shape(problem, spec);
    if (is_swapped(spec.name)) std::swap(needed[1], needed[2]);
    throw InputError(
        fmt::format("{}: {} has shape {}; this case needs {}", path_, spec.name, tensor->shape, needed));
  }
  // Models keep their slopes and sinks in any floating type.
  if (tensor->dtype != spec.view.dtype && !(spec.rank == 1 && is_floating(tensor->dtype))) {
    throw InputError(fmt::format("{}: {} is {}; this case needs {}", path_, spec.name, name_of(tensor->dtype),
                                 name_of(spec.view.dtype)));
  }
  return tensor;
}

const StoredTensor* TensorFile::find_fitting(const Problem& problem, TensorMember member) const {
  const std::vector<TensorSpec> specs = tensor_specs(problem);
  return find_fitting(problem, *std::ranges::find(specs, member, &TensorSpec::member));
}

// Packed sequences have the shape of one long one, so only the offsets show that a case takes them wrongly.
void TensorFile::check_lengths(const Problem& problem) const {
  for (const auto& [name, field, member] : {std::tuple{"q_offsets", "seq_lens", &Ragged::seq_lens},
                                            std::tuple{"kv_offsets", "kv_lens", &Ragged::kv_lens}}) {
    const StoredTensor* const offsets = find(name);
    if (offsets == nullptr) continue;
    if (offsets->dtype != DType::int32)
      throw InputError(fmt::format("{}: {} is {}; expected int32", path_, name, name_of(offsets->dtype)));
    const std::vector<std::int64_t> lengths = lengths_from(*offsets);
    if (problem.ragged && (*problem.ragged).*member == lengths) continue;
    throw InputError(
        fmt::format(R"({}: its {} make it a ragged batch; the case needs "ragged" with "{}": {})", path_,
                    name, field, lengths));
  }
}

void TensorFile::check_fits(const Problem& problem) const {
  for (const TensorSpec& spec : tensor_specs(problem.unquantised())) {
    if (!spec.is_output && spec.view.dtype != DType::int32) find_fitting(problem, spec);
  }
  if (problem.shared_kv) check_v_lies_in_k();
  check_scales(problem);
  if (find("key_indices") != nullptr) {
    if (problem.top_k == 0)
      throw InputError(fmt::format("{}: it has key_indices, so top_k cannot be off", path_));
    const StoredTensor& indices = *find_fitting(problem, &Tensors::key_indices);
    if (const auto fault =
            find_index_fault(problem, TensorView::contiguous(const_cast<char*>(indices.bytes.data()),
                                                             DType::int32, extents_of(indices))))
      throw InputError(fmt::format("{}: {}", path_, *fault));
  }
  if (!problem.block_sparsity && find("block_mask") != nullptr)
    throw InputError(fmt::format(
        R"({}: it has a block_mask; the case needs "block_sparsity" with the block's size)", path_));
  if (const StoredTensor* const offsets = find("document_offsets")) {
    const std::vector<std::int64_t> lengths = lengths_from(*offsets);
    if (!problem.documents || problem.documents->lengths != lengths)
      throw InputError(
          fmt::format(R"({}: it has document_offsets; the case needs "documents": {})", path_, lengths));
  }
}

GivenScales TensorFile::scales() const {
  GivenScales scales;
  for (const std::string_view name : {"q", "k", "v"}) {
    const StoredTensor* const tensor = find(fmt::format("{}_scale", name));
    if (tensor == nullptr) continue;
    float& scale = scales[name];
    if (tensor->dtype == DType::float32 && tensor->bytes.size() == sizeof scale)
      std::memcpy(&scale, tensor->bytes.data(), sizeof scale);
    if (!std::isnormal(scale) || scale < 0)
      throw InputError(fmt::format("{}: {}_scale must be one positive float32", path_, name));
  }
  return scales;
}

void TensorFile::check_scales(const Problem& problem) const {
  const GivenScales given = scales();
  for (const TensorSpec& spec : tensor_specs(problem)) {
    if (!given.contains(spec.name) || (has_scale(spec.view.dtype) && !spec.lies_in_k)) continue;
    throw InputError(
        fmt::format("{0}: it has {1}_scale, and in this case {1} has no scale of its own", path_, spec.name));
  }
}

void TensorFile::check_v_lies_in_k() const {
  const auto bytes = static_cast<std::size_t>(bytes_of(find("v")->dtype, shape_of("v")[3]));
  const std::size_t key_bytes = bytes / shape_of("v")[3] * shape_of("k")[3];
  for (std::size_t row = 0; row < find("v")->bytes.size() / bytes; ++row) {
    if (find("v")->bytes.substr(row * bytes, bytes) != find("k")->bytes.substr(row * key_bytes, bytes))
      throw InputError(fmt::format("{}: v is not the first columns of k, as shared_kv needs", path_));
  }
}

std::vector<std::uint8_t> TensorFile::block_mask(const Problem& problem) const {
  const StoredTensor* const tensor = find_fitting(problem, &Tensors::block_mask);
  if (tensor == nullptr) return {};
  return {tensor->bytes.begin(), tensor->bytes.end()};
}

bool TensorFile::load_key_indices(const Problem& problem, std::span<std::int32_t> indices) const {
  const StoredTensor* const tensor = find_fitting(problem, &Tensors::key_indices);
  if (tensor != nullptr) std::memcpy(indices.data(), tensor->bytes.data(), indices.size_bytes());
  return tensor != nullptr;
}

bool TensorFile::load(const Problem& problem, const TensorSpec& spec, const Tensors& host,
                      ThreadPool& pool) const {
  const StoredTensor* const tensor = find_fitting(problem, spec);
  if (tensor == nullptr) return false;
  const TensorView& view = host.*spec.member;
  const std::int64_t size = size_of(tensor->dtype);
  const Extents shape = shape_of(spec.name);
  const bool swapped = is_swapped(spec.name);
  for_each_row(problem, host, spec.member, pool, [&](std::int64_t index, std::int64_t offset) {
    if (swapped)
      index = (index / shape[2] / shape[1] * shape[2] + index % shape[2]) * shape[1] +
              index / shape[2] % shape[1];
    const char* const source = tensor->bytes.data() + index * view.shape[3] * size;
    if (tensor->dtype == view.dtype) {
      std::memcpy(static_cast<char*>(view.data) + offset * size, source,
                  static_cast<std::size_t>(view.shape[3] * size));
      return;
    }
    for (std::int64_t i = 0; i < view.shape[3]; ++i) {
      alignas(double) std::array<char, sizeof(double)> element{};
      std::memcpy(element.data(), source + i * size, static_cast<std::size_t>(size));
      store_element(view.data, view.dtype, offset + i, load_element(element.data(), tensor->dtype, 0));
    }
  });
  return true;
}

void save_tensors(const std::string& path, const Problem& problem, const Tensors& host, const Tensors& source,
                  ThreadPool& pool, bool with_outputs) {
  std::vector<TensorToStore> stored;
  for (const TensorSpec& spec : tensor_specs(problem.unquantised())) {
    if (spec.is_output && !with_outputs) continue;
    const auto copy = [&, member = spec.member](char* bytes) {
      const TensorView& view = source.*member;
      const std::int64_t size = bytes_of(view.dtype, view.shape[3]);
      for_each_row(problem, source, member, pool, [&](std::int64_t index, std::int64_t offset) {
        std::memcpy(bytes + index * size, address_in(view, offset), static_cast<std::size_t>(size));
      });
    };
    stored.push_back({std::string(spec.name), spec.view.dtype, stored_shape(problem, spec), copy});
    // Not as k_scale, which would be read back, and suits no other type.
    if (with_outputs && has_scale((host.*spec.member).dtype) && !spec.lies_in_k) {
      const auto copy_scale = [&, member = spec.member](char* bytes) {
        std::memcpy(bytes, (host.*scale_member(member)).data, sizeof(float));
      };
      stored.push_back({fmt::format("{}_scale_used", spec.name), DType::float32, {}, copy_scale});
    }
    const bool is_cache = spec.member == &Tensors::k || spec.member == &Tensors::v;
    if (!with_outputs || !(is_cache ? problem.is_quantised() : (host.*spec.member).dtype != spec.view.dtype))
      continue;
    const auto dequantise = [&, member = spec.member](char* bytes) {
      const TensorView& view = host.*member;
      for_each_row(problem, host, member, pool, [&](std::int64_t index, std::int64_t offset) {
        std::vector<double> values(static_cast<std::size_t>(view.shape[3]));
        load_elements(view.data, view.dtype, offset, values);
        for (double& value : values) value *= scale_of(host, member);
        store_elements(bytes, DType::float32, index * view.shape[3], values);
      });
    };
    stored.push_back(
        {fmt::format("{}_dequantized", spec.name), DType::float32, stored_shape(problem, spec), dequantise});
  }
  write_safetensors(path, std::move(stored));
}

}  // namespace sdpa
