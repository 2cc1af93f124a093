#include "reference/exact_rows.hpp"

#include <algorithm>

#include "reference/key_rows.hpp"
#include "reference/query_rows.hpp"

namespace sdpa::reference {
namespace {

/// 256 MiB.
constexpr std::size_t most_kept = std::size_t{1} << 25;

/// A record has these figures and then the values, for the output, dq and the LSE, or for dv and dk.
enum Figure : std::uint8_t { variance_at, several_at, ill_conditioned_at, figure_count };

void write_record(std::span<double>& records, const ExactRow& row, bool several,
                  bool ill_conditioned = false) {
  records[variance_at] = row.variance;
  records[several_at] = several ? 1 : 0;
  records[ill_conditioned_at] = ill_conditioned ? 1 : 0;
  std::ranges::copy(row.values, records.begin() + figure_count);
  records = records.subspan(figure_count + row.values.size());
}

Answer read_record(std::span<double>& records, TensorMember member, const RowPosition& position,
                   std::int64_t length) {
  const std::span<double> record = records.first(figure_count + static_cast<std::size_t>(length));
  records = records.subspan(record.size());
  return {member,
          position,
          record.subspan(figure_count),
          record[variance_at],
          record[several_at] != 0,
          record[ill_conditioned_at] != 0};
}

/// Runs of rows that share a batch entry and `group` heads.
std::vector<std::span<const RowPosition>> blocks_of(std::span<const RowPosition> rows, std::int64_t group,
                                                    std::size_t longest) {
  std::vector<std::span<const RowPosition>> blocks;
  while (!rows.empty()) {
    std::size_t size = 1;
    while (size < std::min(longest, rows.size()) && rows[size].entry == rows[0].entry &&
           rows[size].head / group == rows[0].head / group) {
      ++size;
    }
    blocks.push_back(rows.first(size));
    rows = rows.subspan(size);
  }
  return blocks;
}

}  // namespace

ExactRows::ExactRows(const Definition& definition, RowSample sample, ThreadPool& pool)
    : definition_(definition), sample_(std::move(sample)), pool_(pool) {}

std::size_t ExactRows::record_size(bool of_keys) const {
  const Problem& problem = definition_.problem();
  const std::int64_t second = of_keys || problem.has_backward() ? figure_count + problem.head_dim : 0;
  const std::int64_t third = !of_keys && problem.return_lse ? figure_count + 1 : 0;
  return static_cast<std::size_t>(figure_count + problem.value_dim + second + third);
}

std::size_t ExactRows::total_size() const {
  return sample_.queries.size() * record_size(false) + sample_.keys.size() * record_size(true);
}

void ExactRows::adopt(std::vector<double> kept) {
  if (definition_.reads_mask() || kept.size() != total_size()) return;
  kept_ = std::move(kept);
  is_filled_ = true;
}

void ExactRows::visit(const Visitor& visitor) {
  if (!is_filled_) {
    if (definition_.reads_mask()) draws_.resize(sample_.queries.size());
    if (!definition_.reads_mask() && total_size() <= most_kept) kept_.resize(total_size());
    if (!sample_.keys.empty()) softmaxes_.resize(sample_.queries.size());
  }
  // Fewer rows at a time where they are long, which bounds the memory for their scores.
  std::int64_t longest = 1;
  for (const RowPosition& query : sample_.queries)
    longest = std::max(longest, definition_.keys_of(query).size());
  longest = std::min(longest, definition_.problem().most_selected());
  const auto rows = std::clamp<std::int64_t>((1 << 19) / longest, 1, 16);
  visit_blocks(blocks_of(sample_.queries, definition_.group(), static_cast<std::size_t>(rows)), false,
               visitor);
  for (std::size_t i = 0; i < softmaxes_.size(); ++i) {
    if (!std::isfinite(softmaxes_[i].delta))
      heads_with_nan_.push_back({sample_.queries[i].entry, sample_.queries[i].head, 0});
  }
  sort_distinct(heads_with_nan_);
  visit_blocks(blocks_of(sample_.keys, 1, 16), true, visitor);
  softmaxes_ = {};
  is_filled_ = !kept_.empty();
}

void ExactRows::visit_blocks(const std::vector<Block>& blocks, bool of_keys, const Visitor& visitor) {
  const Problem& problem = definition_.problem();
  const RowPosition* const first = (of_keys ? sample_.keys : sample_.queries).data();
  const std::size_t start = of_keys ? sample_.queries.size() * record_size(false) : 0;
  pool_.run(static_cast<std::int64_t>(std::min(blocks.size(), parts)), [&](std::int64_t task,
                                                                           int /*thread*/) {
    const auto part = static_cast<std::size_t>(task);
    std::vector<double> passing;
    for (std::size_t i = part; i < blocks.size(); i += parts) {
      const Block rows = blocks[i];
      const std::size_t size = rows.size() * record_size(of_keys);
      if (kept_.empty()) passing.resize(size);
      std::span<double> records =
          kept_.empty()
              ? passing
              : std::span(kept_).subspan(start + (rows.data() - first) * record_size(of_keys), size);
      if (!is_filled_) of_keys ? compute_key_block(rows, records) : compute_query_block(rows, records);
      for (const RowPosition& row : rows) {
        visitor(part, read_record(records, of_keys ? &Tensors::dv : &Tensors::out, row, problem.value_dim));
        if (problem.has_backward())
          visitor(part, read_record(records, of_keys ? &Tensors::dk : &Tensors::dq, row, problem.head_dim));
        if (problem.return_lse && !of_keys) visitor(part, read_record(records, &Tensors::lse, row, 1));
      }
    }
  });
}

void ExactRows::compute_query_block(Block rows, std::span<double> records) {
  std::vector<QueryResult> results = compute_queries(definition_, rows);
  std::vector<double> q;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    QueryResult& result = results[i];
    // A NaN query that sees no key has two rules for it: zeros and NaN.
    const bool sees_nothing = result.softmax.sum == 0;
    if (sees_nothing) definition_.load(&Tensors::q, rows[i], q);
    const bool several = sees_nothing && !std::isfinite(squared_norm(q));
    write_record(records, result.out, several, result.ill_conditioned);
    if (!result.dq.values.empty()) write_record(records, result.dq, several);
    if (!result.lse.values.empty()) write_record(records, result.lse, several);

    const auto index = static_cast<std::size_t>(&rows[i] - sample_.queries.data());
    if (!draws_.empty()) draws_[index] = std::move(result.draws);
    if (several) result.softmax.delta = NAN;
    if (!softmaxes_.empty()) softmaxes_[index] = result.softmax;
  }
}

void ExactRows::compute_key_block(Block rows, std::span<double> records) const {
  const auto [entry, kv_head, first_key] = rows.front();
  std::vector<RowPosition> queries;
  std::vector<Softmax> softmaxes;
  // Zero times NaN is NaN, so how far a NaN row spreads among the keys depends on a kernel's tiles.
  bool several = false;
  for (std::int64_t head = kv_head * definition_.group(); head < (kv_head + 1) * definition_.group();
       ++head) {
    several |= std::ranges::binary_search(heads_with_nan_, RowPosition{entry, head, 0});
    // Neither end of a query's keys lies before that of an earlier query.
    const auto own =
        std::ranges::equal_range(sample_.queries, std::pair{entry, head}, {},
                                 [](const RowPosition& row) { return std::pair{row.entry, row.head}; });
    auto query = std::ranges::partition_point(
        own, [&](const RowPosition& row) { return definition_.keys_of(row).last < rows.front().row; });
    for (; query != own.end() && definition_.keys_of(*query).first <= rows.back().row; ++query) {
      queries.push_back(*query);
      softmaxes.push_back(softmaxes_[query - sample_.queries.begin()]);
    }
  }
  const std::vector<KeyResult> results = compute_keys(definition_, rows, queries, softmaxes);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const bool mask_is_unknown =
        definition_.reads_mask() && !definition_.revealed(rows[i].entry).column_of(rows[i].row);
    write_record(records, results[i].dv, several || mask_is_unknown);
    write_record(records, results[i].dk, several);
  }
}

}  // namespace sdpa::reference
