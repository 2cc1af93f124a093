// Single elements of a type that is known only at run time, for kernels that memory bounds.
#pragma once

#include <cfloat>
#include <cmath>

#include "kernels/cuda/tile/tiles.cuh"
#include "kernels/cuda/tile/widening.cuh"

namespace sdpa::kernels::cuda {

/// A block is 9 bytes: an e4m3 scale, and 16 codes. Their product is exact in both half types.
SDPA_DEVICE float load_nvfp4(const void* data, std::int64_t index) {
  const std::uint8_t* const block = static_cast<const std::uint8_t*>(data) + (index >> 4) * 9;
  const int code = block[1 + (index >> 1 & 7)] >> (index & 1) * 4;
  std::uint32_t scale[]{std::uint32_t{block[0]} << 8};
  widen_bytes(Element::float8_e4m3, scale);
  // In these bits of a float16, a code reads as its value over 2^14.
  const Float16 small{static_cast<std::uint16_t>((code & 8) << 12 | (code & 7) << 9)};
  return unpack<Float16>(scale[0]).x * (ptx::to_float(small) * 0x1p14F);
}

/// `Real` is double for float64, and float for the rest.
template <class Real>
SDPA_DEVICE Real load_element(Element element, const void* data, std::int64_t index) {
  if (element == Element::float32 || element == Element::float64)
    return static_cast<const Real*>(data)[index];
  if (element == Element::float16) return ptx::to_float(static_cast<const Float16*>(data)[index]);
  if (element == Element::bfloat16) return ptx::to_float(static_cast<const BFloat16*>(data)[index]);
  if (element == Element::nvfp4) return load_nvfp4(data, index);
  std::uint32_t pair[]{std::uint32_t{static_cast<const std::uint8_t*>(data)[index]} << 8};
  widen_bytes(element, pair);
  return unpack<Float16>(pair[0]).x;
}

/// What a tensor's elements are multiplied by.
SDPA_DEVICE float scale_of(const Rows& rows) { return rows.scale != nullptr ? __ldg(rows.scale) : 1; }

template <class Real>
SDPA_DEVICE void store_element(Element element, void* data, std::int64_t index, Real value) {
  if constexpr (std::is_same_v<Real, float>) {
    if (element != Element::float32) {
      static_cast<std::uint16_t*>(data)[index] =
          element == Element::float16 ? ptx::to_float16(value).bits : ptx::to_bfloat16(value).bits;
      return;
    }
  }
  static_cast<Real*>(data)[index] = value;
}

/// A score under one entry of a mask tensor.
template <class Real, class Entry>
SDPA_DEVICE Real masked(Real score, Entry entry) {
  if constexpr (std::is_same_v<Entry, std::uint8_t>) {
    return entry != 0 ? score : -INFINITY;
  } else if constexpr (sizeof(Entry) == 2) {
    return score + ptx::to_float(entry);
  } else if constexpr (sizeof(Entry) > sizeof(Real)) {
    // A finite entry stays finite: a row of them is a softmax, not a row without keys.
    const auto narrowed = static_cast<float>(entry);
    return score + (isinf(narrowed) && !isinf(entry) ? copysignf(FLT_MAX, narrowed) : narrowed);
  } else {
    return score + entry;
  }
}

/// Calls use(entries) with the mask's data as a pointer of its own type, if there is a mask.
template <class Use>
SDPA_DEVICE void with_mask(const ForwardParams& params, Use use) {
  const MaskType type = params.shape.mask;
  const void* data = params.mask.data;
  if (type == MaskType::none) return;
  if (type == MaskType::boolean) {
    use(static_cast<const std::uint8_t*>(data));
  } else if (type == MaskType::float16) {
    use(static_cast<const Float16*>(data));
  } else if (type == MaskType::bfloat16) {
    use(static_cast<const BFloat16*>(data));
  } else if (type == MaskType::float32) {
    use(static_cast<const float*>(data));
  } else {
    use(static_cast<const double*>(data));
  }
}

SDPA_DEVICE std::int64_t mask_offset(const Mask& mask, std::int64_t entry, int head, int query, int key) {
  return entry * mask.batch_stride + head * mask.head_stride + query * mask.row_stride +
         key * mask.key_stride;
}

/// The row of a kernel that is launched on a row_grid.
SDPA_DEVICE std::int64_t row_of_warp() { return std::int64_t{blockIdx.x} * rows_per_block + warp_index(); }

/// Zeroes paged dk and dv, whose unused slots no other kernel writes. For a row_grid of (slots, heads,
/// pages).
template <class Real>
SDPA_DEVICE void clear_pages(const BackwardParams& params, Origin origin) {
  const Shape& shape = params.forward.shape;
  if (row_of_warp() >= shape.page_size) return;
  const auto clear = [&](const Rows& rows, std::int64_t width) {
    const std::int64_t start = origin.entry() * rows.batch_stride + origin.head() * rows.head_stride +
                               row_of_warp() * rows.row_stride;
#pragma unroll 1
    for (int column = lane_index(); column < width; column += warp_size) {
      store_element<Real>(shape.element, rows.data, start + column, 0);
    }
  };
  clear(params.dk, shape.head_dim);
  clear(params.dv, shape.value_dim);
}

}  // namespace sdpa::kernels::cuda
