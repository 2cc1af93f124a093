#include "sweep/probes/space.hpp"

#include <algorithm>
#include <regex>

#include "support/errors.hpp"
#include "sweep/probes/cost.hpp"
#include "sweep/probes/lengths.hpp"
#include "sweep/probes/value_patterns.hpp"

namespace sdpa {
namespace {

AxisKind kind_of_field(const CaseField& field) {
  const std::string_view name = field.name;
  if (name == "dtype" || name == "pass" || name == "causal" || name == "layout") return AxisKind::choice;
  if (name == "unused_slots" || name.starts_with("top_k_")) return AxisKind::dependent_option;
  return field.is_option || name == "value_dim" ? AxisKind::option : AxisKind::size;
}

AxisValue read_value(std::string word) {
  static const std::regex relative(R"((?:(\d+)\*)?([a-z_]+)([+-]\d+)?)");
  AxisValue value{.is_usual = word.ends_with('!')};
  if (value.is_usual) word.pop_back();
  value.value = value.text = word;
  std::smatch parts;
  if (const auto number = parse_integer(word)) {
    value.value = *number;
  } else if (std::regex_match(word, parts, relative) && !word.ends_with("dtype")) {
    value.relative_to = find_case_field(parts.str(2));
    if (parts[1].matched) value.factor = std::stoll(parts[1]);
    if (parts[3].matched) value.offset = std::stoll(parts[3]);
  }
  return value;
}

/// Classes and bands are numbered from 0 here. If `allowed` is not empty, other values are left out.
SearchAxis axis_of_field(const CaseField& field, const std::vector<std::string>& allowed) {
  SearchAxis axis{std::string(field.name), &field, kind_of_field(field)};
  int class_id = 0;
  int band_id = 0;
  for (const std::string& word : split(field.classes, ' ')) {
    if (word.starts_with('|')) {
      ++class_id;
      band_id += word == "||" ? 1 : 0;
    } else if (AxisValue value = read_value(word);
               allowed.empty() || std::ranges::count(allowed, value.text) > 0) {
      value.class_id = class_id;
      value.band_id = axis.can_be_off() && band_id == 0 ? -1 : band_id;
      axis.values.push_back(std::move(value));
    }
  }
  return axis;
}

SearchAxis axis_of_family(const PatternFamily& family) {
  SearchAxis axis{
      family.name, nullptr, family.needs_an_option ? AxisKind::dependent_option : AxisKind::option, {{}}};
  for (const ValuePattern& pattern : family.patterns)
    axis.values.push_back(
        {.text = pattern.name, .pattern = &pattern, .class_id = static_cast<int>(axis.values.size())});
  return axis;
}

/// Such as a kv_len of 128 beside a seq_len of 128. A kernel that takes only equal lengths would seem to take
/// 128.
bool is_relative_by_chance(const SearchAxis& axis, int chosen, const Case& item) {
  const AxisValue& value = axis.values[chosen];
  if (axis.field == nullptr || axis.field->is_option || value.relative_to != nullptr) return false;
  const auto same = std::ranges::find_if(axis.values, &AxisValue::relative_to);
  return same != axis.values.end() && same->relative_to->get(item) == value.value;
}

/// The lengths by which options cut the keys up.
std::array<std::int64_t, 8> option_lengths(const Problem& problem) {
  return {problem.window_left.value_or(0),
          problem.window_right.value_or(0),
          problem.page_size.value_or(0),
          problem.prefix_len,
          problem.chunk_size,
          problem.top_k,
          problem.top_k > 0 ? problem.top_k_block : 0,
          problem.block_sparsity ? problem.block_sparsity->block : 0};
}

/// A length that is long for its own sake must have keys to cut. One near 2^31 is there to overflow.
bool wastes_a_long_option(const Problem& problem) {
  return std::ranges::any_of(option_lengths(problem), [&](std::int64_t length) {
    return length > std::max<std::int64_t>(problem.kv_len + 1, 512) && length < 1 << 30;
  });
}

}  // namespace

bool has_idle_option(const Problem& problem) {
  return std::ranges::max(option_lengths(problem)) >= problem.kv_len;
}

Space::Space(const std::vector<DType>& dtypes, const std::vector<Pass>& passes,
             const std::vector<std::string>& options_left_off) {
  for (const CaseField& field : case_fields()) {
    std::vector<std::string> allowed;
    if (field.name == "dtype")
      for (const DType dtype : dtypes) allowed.push_back(to_text(field.get({.problem = {.dtype = dtype}})));
    if (field.name == "pass")
      for (const Pass pass : passes) allowed.push_back(to_text(field.get({.problem = {.pass = pass}})));
    if (std::ranges::count(options_left_off, field.name) > 0) allowed = {split(field.classes, ' ').front()};
    if (!field.classes.empty()) add(axis_of_field(field, allowed));
  }
  for (const PatternFamily& family : pattern_families()) add(axis_of_family(family));
}

void Space::add(SearchAxis axis) {
  int last_class = -1;
  int last_band = -1;
  for (int index = 0; index < std::ssize(axis.values); ++index) {
    AxisValue& value = axis.values[index];
    if (std::exchange(last_class, value.class_id) != value.class_id) {
      classes_.emplace_back();
      axis.classes.emplace_back();
    }
    value.class_id = static_cast<int>(classes_.size()) - 1;
    classes_.back().push_back({axis_count(), index});
    axis.classes.back().push_back(index);
    if (value.band_id < 0) continue;
    if (std::exchange(last_band, value.band_id) != value.band_id) bands_.emplace_back();
    value.band_id = static_cast<int>(bands_.size()) - 1;
    bands_.back().push_back({axis_count(), index});
  }
  axes_.push_back(std::move(axis));
}

int Space::axis_named(std::string_view name) const {
  return static_cast<int>(std::ranges::find(axes_, name, &SearchAxis::name) - axes_.begin());
}

Coordinate Space::find(std::string_view axis, std::string_view value) const {
  const int index = axis_named(axis);
  const std::vector<AxisValue>& values = axes_.at(index).values;
  const auto found = std::ranges::find(values, value, &AxisValue::text);
  if (found == values.end()) throw std::out_of_range("the axis has no value " + std::string(value));
  return {index, static_cast<int>(found - values.begin())};
}

bool Space::set_field(const SearchAxis& axis, const SearchPoint& point, int index, Case& item) const {
  const AxisValue& value = axis.values[index];
  Problem& problem = item.problem;
  const Random random(point.lengths_seed / 2);
  const auto in_seeded_order = [&](std::vector<std::int64_t>& lengths) {
    if (point.lengths_seed % 2 == 1) std::ranges::reverse(lengths);
  };
  if (value.relative_to != nullptr) {
    const std::int64_t size =
        value.factor * std::get<std::int64_t>(value.relative_to->get(item)) + value.offset;
    if (size < 1) return false;
    axis.field->set(item, size);
  } else if (axis.name == "ragged") {
    problem.ragged = arrange_ragged(value.text, problem, random);
    in_seeded_order(problem.ragged->seq_lens);
    in_seeded_order(problem.ragged->kv_lens);
  } else if (axis.name == "documents") {
    problem.documents = arrange_documents(value.text, problem.seq_len, random);
    in_seeded_order(problem.documents->lengths);
  } else {
    axis.field->set(item, value.value);
  }
  return !axis.can_be_off() || !axis.field->is_option || is_set(*axis.field, item);
}

std::optional<Probe> Space::probe_at(const SearchPoint& point) const {
  Probe probe;
  // The sizes come first, and of those the ones that others are relative to.
  for (const int round : {0, 1, 2}) {
    for (int index = 0; index < axis_count(); ++index) {
      const SearchAxis& axis = axes_[index];
      const int chosen = point.values[index];
      const AxisValue& value = axis.values[chosen];
      const bool is_option = axis.field == nullptr || axis.field->is_option;
      if (round != (is_option ? 2 : (value.relative_to != nullptr ? 1 : 0))) continue;
      if (is_option && axis.can_be_off() && chosen == 0) continue;
      if (value.pattern != nullptr) {
        probe.patterns.push_back(value.pattern);
      } else if (!set_field(axis, point, chosen, probe.item)) {
        return std::nullopt;
      }
    }
    if (round > 0 && !fits_a_naive_kernel(probe.item.problem)) return std::nullopt;
  }
  for (int index = 0; index < axis_count(); ++index) {
    if (is_relative_by_chance(axes_[index], point.values[index], probe.item)) return std::nullopt;
  }
  probe.fit_mask();
  if (wastes_a_long_option(probe.item.problem) || !probe.is_valid()) return std::nullopt;
  return probe;
}

}  // namespace sdpa
