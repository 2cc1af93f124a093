// One point of a sweep: a problem, and where its inputs come from.
#pragma once

#include <string>

#include "core/problem.hpp"

namespace sdpa {

enum class Distribution : std::uint8_t { normal, uniform, outliers };

/// What a paged cache holds where no key is.
enum class UnusedSlots : std::uint8_t { finite, nan };
enum class MaskKind : std::uint8_t { none, boolean, additive, padding };

struct Case {
  std::string name;
  Problem problem;
  MaskKind mask = MaskKind::none;
  Distribution distribution = Distribution::normal;
  std::string tensors;                   ///< A safetensors file, or empty.
  std::string tensors_hash;              ///< Of that file's content.
  Layout tensors_layout = Layout::bhsd;  ///< The order of that file's dimensions.
  UnusedSlots unused_slots = UnusedSlots::finite;
  std::int64_t calls = 1;  ///< How often a model makes this call. It weights the totals.
  std::string mask_mod;    ///< The name of the user's mask function and the hash of its mask, or empty.
  std::string mask_file;   ///< That mask, as inputs/mask_bits.hpp has it. It lasts only for a run.

  bool operator==(const Case&) const = default;
};

/// The mask tensor that is generated for a kind.
std::optional<MaskShape> generated_mask_shape(MaskKind kind, const Problem& problem);

/// The shapes, the dtype and the fields that differ from their defaults, so that a new field changes no old
/// id. The name and the calls are no part of it.
std::string case_id(const Case& item);
/// What tells one case of a sweep from another.
inline std::string case_key(const Case& item) { return case_id(item) + '\n' + item.name; }

}  // namespace sdpa
