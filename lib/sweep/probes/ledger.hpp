// Which values, pairs of classes and triples of bands a search has met.
#pragma once

#include "sweep/probes/space.hpp"

namespace sdpa {

enum class Standing : std::uint8_t { open, covered, refused };

/// Two classes, or three bands, in the order of their axes.
struct Tuple {
  std::array<int, 3> ids{};
  int size = 0;
};

class Ledger {
 public:
  explicit Ledger(const Space& space);

  Standing& of(Coordinate place) { return values_[place.axis][place.value]; }
  Standing of(Coordinate place) const { return values_[place.axis][place.value]; }
  Standing& of(const Tuple& tuple) { return tuples_[index_of(tuple)]; }
  Standing of(const Tuple& tuple) const { return tuples_[index_of(tuple)]; }
  /// Every pair, or every triple, on different axes.
  std::vector<Tuple> all_tuples(int size) const;
  /// The values of a tuple's class or band.
  const std::vector<Coordinate>& members(const Tuple& tuple, int position) const;

  void cover(const SearchPoint& point);
  /// What the point's value on one axis would newly cover with its values on `others`. Negative if it makes a
  /// pair that was refused.
  double gain(const SearchPoint& point, int axis, const std::vector<int>& others) const;

 private:
  std::size_t index_of(Tuple tuple) const;

  const Space& space_;
  std::vector<std::vector<Standing>> values_;
  std::vector<Standing> tuples_;
};

}  // namespace sdpa
