#include "emulator/machine/block_races.hpp"

#include <span>

#include "emulator/machine/fault.hpp"

namespace sdpa::emulator {

BlockRaces::Users* BlockRaces::users_of(std::uint64_t address) {
  const std::uint64_t page = address / page_bytes;
  if (page != last_.first) last_ = {page, &pages_[page]};
  return &(*last_.second)[address % page_bytes];
}

void BlockRaces::check(std::uint32_t user, const char* what) const {
  if (user == 0 || user == block_) return;
  throw Fault("race between blocks",
              "this global memory was " + (what + (" by block " + std::to_string(user - 1))));
}

void BlockRaces::read(std::uint64_t address, int bytes) {
  for (Users& users : std::span(users_of(address), bytes)) {
    check(users.writer, "written");
    if (users.reader == 0) users.reader = block_;
  }
}

void BlockRaces::write(std::uint64_t address, int bytes, bool same_value) {
  for (Users& users : std::span(users_of(address), bytes)) {
    if (!same_value) check(users.reader, "read");
    if (!same_value) check(users.writer, "written");
    if (users.writer == 0) users.writer = block_;
  }
}

}  // namespace sdpa::emulator
