// What the search moves in: an axis for each case field and for each family of value patterns.
#pragma once

#include "core/case_fields.hpp"
#include "sweep/probes/probes.hpp"

namespace sdpa {

struct AxisValue {
  std::string text;
  FieldValue value;
  /// If it is not null, the value is factor * that field's + offset.
  const CaseField* relative_to = nullptr;
  std::int64_t factor = 1;
  std::int64_t offset = 0;
  const ValuePattern* pattern = nullptr;
  bool is_usual = false;
  /// Both are numbered through the whole space. An option that is off has no band.
  int class_id = 0;
  int band_id = -1;
};

enum class AxisKind : std::uint8_t {
  choice,  ///< No value is more special than another, as with the dtype.
  size,
  option,            ///< Off at its first value, as most are in most cases.
  dependent_option,  ///< The same, but it can only be on where another is.
};

struct SearchAxis {
  std::string name;
  const CaseField* field;  ///< Null for a family of patterns.
  AxisKind kind;
  std::vector<AxisValue> values;
  std::vector<std::vector<int>> classes;  ///< Indices of values.

  bool can_be_off() const { return kind >= AxisKind::option; }
};

/// One value of one axis.
struct Coordinate {
  int axis = 0;
  int value = 0;
};

struct SearchPoint {
  std::vector<int> values;     ///< One for each axis.
  std::uint64_t lengths_seed;  ///< Seeds that differ only in their last bit give lengths in opposite orders.
};

class Space {
 public:
  Space(const std::vector<DType>& dtypes, const std::vector<Pass>& passes,
        const std::vector<std::string>& options_left_off = {});

  const std::vector<SearchAxis>& axes() const { return axes_; }
  int axis_count() const { return static_cast<int>(axes_.size()); }
  const AxisValue& at(Coordinate place) const { return axes_[place.axis].values[place.value]; }
  /// The values of each class, and of each band.
  const std::vector<std::vector<Coordinate>>& classes() const { return classes_; }
  const std::vector<std::vector<Coordinate>>& bands() const { return bands_; }
  int axis_named(std::string_view name) const;
  /// Throws if there is none.
  Coordinate find(std::string_view axis, std::string_view value) const;

  /// The first value of each axis.
  SearchPoint origin() const { return {std::vector<int>(axes_.size()), 0}; }
  /// Nothing if the values contradict each other, one has no effect, or the case is too large.
  std::optional<Probe> probe_at(const SearchPoint& point) const;

 private:
  void add(SearchAxis axis);
  bool set_field(const SearchAxis& axis, const SearchPoint& point, int index, Case& item) const;

  std::vector<SearchAxis> axes_;
  std::vector<std::vector<Coordinate>> classes_, bands_;
};

/// Whether a window, a page or the like takes in all the keys, and so cuts nothing.
bool has_idle_option(const Problem& problem);

}  // namespace sdpa
