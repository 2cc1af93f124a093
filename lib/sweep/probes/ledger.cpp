#include "sweep/probes/ledger.hpp"

#include <algorithm>

namespace sdpa {

Ledger::Ledger(const Space& space) : space_(space) {
  for (const SearchAxis& axis : space.axes()) values_.emplace_back(axis.values.size());
  const std::size_t classes = space.classes().size();
  const std::size_t bands = space.bands().size();
  tuples_.resize(classes * classes + bands * bands * bands);
}

std::size_t Ledger::index_of(Tuple tuple) const {
  const std::size_t classes = space_.classes().size();
  const std::size_t bands = space_.bands().size();
  auto& [first, second, third] = tuple.ids;
  if (first > second) std::swap(first, second);
  if (tuple.size == 2) return first * classes + second;
  if (second > third) std::swap(second, third);
  if (first > second) std::swap(first, second);
  return classes * classes + (first * bands + second) * bands + third;
}

const std::vector<Coordinate>& Ledger::members(const Tuple& tuple, int position) const {
  return (tuple.size == 2 ? space_.classes() : space_.bands())[tuple.ids[position]];
}

std::vector<Tuple> Ledger::all_tuples(int size) const {
  const auto& groups = size == 2 ? space_.classes() : space_.bands();
  const auto count = static_cast<int>(groups.size());
  const auto are_apart = [&](int one, int other) { return groups[one][0].axis != groups[other][0].axis; };
  std::vector<Tuple> tuples;
  for (int first = 0; first < count; ++first) {
    for (int second = first + 1; second < count; ++second) {
      if (!are_apart(first, second)) continue;
      if (size == 2) tuples.push_back({{first, second}, 2});
      for (int third = second + 1; size == 3 && third < count; ++third) {
        if (are_apart(second, third)) tuples.push_back({{first, second, third}, 3});
      }
    }
  }
  return tuples;
}

void Ledger::cover(const SearchPoint& point) {
  std::vector<int> classes;
  std::vector<int> bands;
  for (int axis = 0; axis < space_.axis_count(); ++axis) {
    const Coordinate place{axis, point.values[axis]};
    const AxisValue& value = space_.at(place);
    of(place) = Standing::covered;
    for (const int other : classes) of(Tuple{{other, value.class_id}, 2}) = Standing::covered;
    classes.push_back(value.class_id);
    if (value.band_id < 0) continue;
    for (std::size_t first = 0; first < bands.size(); ++first) {
      for (std::size_t second = 0; second < first; ++second)
        of(Tuple{{bands[second], bands[first], value.band_id}, 3}) = Standing::covered;
    }
    bands.push_back(value.band_id);
  }
}

double Ledger::gain(const SearchPoint& point, int axis, const std::vector<int>& others) const {
  // There are many more triples than pairs, and each says less.
  constexpr double worth_of_triple = 0.25;
  const Coordinate place{axis, point.values[axis]};
  const AxisValue& value = space_.at(place);
  double gain = of(place) == Standing::open ? 1 : 0;
  std::vector<int> bands;
  for (const int other : others) {
    const AxisValue& beside = space_.at({other, point.values[other]});
    const Standing pair = of(Tuple{{beside.class_id, value.class_id}, 2});
    if (pair == Standing::refused) return -1;
    gain += pair == Standing::open ? 1 : 0;
    if (value.band_id < 0 || beside.band_id < 0) continue;
    for (const int band : bands)
      gain += of(Tuple{{band, beside.band_id, value.band_id}, 3}) == Standing::open ? worth_of_triple : 0;
    bands.push_back(beside.band_id);
  }
  return gain;
}

}  // namespace sdpa
