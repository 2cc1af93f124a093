#include "emulator/instructions/lanewise.hpp"

namespace sdpa::emulator {

Action lane_by_lane(Decoding& decoding, const std::vector<Type>& sources,
                    std::function<u64(const Values&)> function) {
  if (decoding.count() != sources.size() + 1) Decoding::refuse();
  std::vector<std::pair<Register, Type>> operands;
  operands.reserve(sources.size());
  for (const Type type : sources) operands.emplace_back(decoding.source(operands.size() + 1, type), type);
  return [operands, target = decoding.target(0), compute = std::move(function)](Warp& warp, Mask lanes) {
    warp.for_each(lanes, [&](int lane) {
      Values values{};
      for (std::size_t i = 0; i < operands.size(); ++i) {
        values[i] = extend(warp.get(operands[i].first, lane), operands[i].second);
      }
      warp.set(target, lane, compute(values));
    });
  };
}

}  // namespace sdpa::emulator
