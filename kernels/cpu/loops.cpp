// Compiles the loops of simd/ for each instruction set, and chooses among them.
#include "kernels/cpu/loops.hpp"

#include <sys/auxv.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <stdexcept>

#include "kernels/cpu/integer_loops.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/addresses-inl.h"
#include "kernels/cpu/simd/limits-inl.h"
#include "kernels/cpu/simd/packing-inl.h"
#include "kernels/cpu/simd/product-inl.h"
#include "kernels/cpu/simd/rows-inl.h"
#include "kernels/cpu/simd/tiles-inl.h"
// It builds on those above.
#include "kernels/cpu/simd/masks-inl.h"

namespace sdpa::kernels::cpu::HWY_NAMESPACE {

extern const StreamTable streams;    ///< In stream_loops.cpp.
extern const IntegerLoops integers;  ///< In integer_loops.cpp.

template <class T>
constexpr RowLoops<T> row_table{
    .lanes = lanes<T>,
    .multiply = multiply<T, Singles>,
    .widen = widen<T>,
    .narrow = narrow<T>,
    .transpose = transpose<T>,
    .scale = scale<T>,
    .blend = blend<T>,
    .expand_mask = expand_mask<T>,
    .score = score_row<T>,
    .exponentiate = exponentiate_row<T>,
    .drop = drop_row<T>,
    .differentiate_weights = differentiate_weights<T>,
    .differentiate = differentiate_row<T>,
};

constexpr Loops table{
    .panel = panel_vectors * lanes<float>,
    .native_pairs = HWY_NATIVE_DOT_BF16 != 0,
    .floats = row_table<float>,
    .doubles = row_table<double>,
    .tiles = {score_tile, hide_tile, mask_tile, exponentiate_tile<Singles>, exponentiate_tile<Pairs>,
              drop_tile, differentiate_tile},
    .singles = {1, multiply<float, Singles>, widen<float>, widen<float>, nullptr, nullptr},
    .pairs = {2, multiply<float, Pairs>, pair_along, pair_across, round_along, round_across},
    .integers = &integers,
    .streams = &streams,
    .addresses = {enumerate, deal},
    .limits = {saturate<float, Singles>, saturate<double, Singles>, saturate<float, Pairs>, read_streams},
};
static_assert(table.panel <= widest_panel);

const Loops* target_loops() { return &table; }

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace sdpa::kernels::cpu {

float float16_values[1 << 16];

namespace {

void fill_float16_values(const Loops& loops) {
  std::vector<std::uint16_t> bits(std::size(float16_values));
  std::iota(bits.begin(), bits.end(), 0);
  void* const row = bits.data();
  loops.floats.widen({&row, 1, std::ssize(bits), Element::float16}, {float16_values, 0});
}

struct InstructionSet {
  std::string name;
  const Loops* loops;
};

/// Not asked of Highway's library, which would bring a second C++ runtime into the user's Python.
bool runs_here(std::int64_t target) {
#if HWY_ARCH_X86
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("x86-64-v3") && __builtin_cpu_supports("aes") &&
                        __builtin_cpu_supports("pclmul");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("x86-64-v4");
  const bool has_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni") &&
                        __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512bitalg") &&
                        __builtin_cpu_supports("avx512vpopcntdq") && __builtin_cpu_supports("vaes") &&
                        __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("vpclmulqdq") &&
                        __builtin_cpu_supports("gfni");
  if (target == HWY_AVX2) return has_avx2;
  if (target == HWY_AVX3) return has_avx512;
  if (target == HWY_AVX3_DL) return has_vnni;
  if (target == HWY_AVX3_ZEN4) return has_vnni && __builtin_cpu_supports("avx512bf16");
#elif HWY_ARCH_ARM_A64
  if (target == HWY_NEON_BF16)
    return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0 && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
#endif
  return (HWY_ENABLED_BASELINE & target) != 0;
}

// Highway's own choice is global to the process, where a plugin may use Highway too; so we keep our own.
const std::vector<InstructionSet>& supported() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<std::pair<std::int64_t, const Loops*>> compiled;
#define SDPA_ADD_TARGET(target, space) compiled.emplace_back(target, space::target_loops());
    HWY_VISIT_TARGETS(SDPA_ADD_TARGET)
#undef SDPA_ADD_TARGET
    std::ranges::sort(compiled);  // Highway gives better targets lower bits.
    compiled.erase(std::ranges::unique(compiled).begin(), compiled.end());  // It visits the baseline twice.
    std::vector<InstructionSet> found;
    for (const auto& [target, table] : compiled) {
      if (runs_here(target)) found.push_back({hwy::TargetName(target), table});
    }
    fill_float16_values(*found.front().loops);
    return found;
  }();
  return sets;
}

/// Intel's cores have the dot product, but get through it more slowly than through float32 multiply-adds.
bool dot_product_pays() {
#if HWY_ARCH_X86
  return !__builtin_cpu_is("intel");
#else
  return true;
#endif
}

/// These have AVX2, but half as many multipliers for integers as for floats.
bool integers_pay() {
#if HWY_ARCH_X86
  return !__builtin_cpu_is("haswell") && !__builtin_cpu_is("broadwell") && !__builtin_cpu_is("znver1") &&
         !__builtin_cpu_is("znver2");
#else
  return true;
#endif
}

std::atomic<std::size_t> chosen{0};
std::atomic<bool> pairs_forced{false};

}  // namespace

const Loops& loops() { return *supported()[chosen].loops; }

const Operands& operands_for(Element element) {
  const Loops& all = loops();
  const bool pairs = pairs_forced || (all.native_pairs && dot_product_pays());
  return element == Element::bfloat16 && pairs ? all.pairs : all.singles;
}

const IntegerLoops* integer_loops_for(Element element) {
  const IntegerLoops* integers = loops().integers;
  const bool is_half = element == Element::float16 || element == Element::bfloat16;
  return is_half && integers->multiply != nullptr && integers_pay() ? integers : nullptr;
}

const StreamLoops& streams_for(Element element, const Operands& operands) {
  const Loops& all = loops();
  return operands.per_word > 1 ? all.streams->pairs : all.streams->singles[static_cast<int>(element)];
}

const StreamLoops* byte_streams_for(const Shape& shape, Element stored, Index rows) {
  // With fewer rows, floats are as fast. A float32 output would show the weights' 16 bits.
  if (rows < 3 || shape.element == Element::float32) return nullptr;
  const StreamTable& table = *loops().streams;
  if (table.q8_bytes.score == nullptr) return nullptr;
  if (stored == Element::q8_0) return &table.q8_bytes;
  return stored == Element::q4_0 ? &table.q4_bytes : nullptr;
}

void force_bfloat16_pairs(bool forced) { pairs_forced = forced; }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  names.reserve(supported().size());
  for (const InstructionSet& set : supported()) names.push_back(set.name);
  return names;
}

std::string current_instruction_set() { return supported()[chosen].name; }

void use_instruction_set(const std::string& name) {
  const auto found = std::ranges::find(supported(), name, &InstructionSet::name);
  if (found == supported().end()) {
    std::string message = "the instruction set '" + name + "' is not one of this processor's:";
    for (const InstructionSet& set : supported()) message += " " + set.name;
    throw std::invalid_argument(message);
  }
  chosen = found - supported().begin();
}

}  // namespace sdpa::kernels::cpu
#endif
