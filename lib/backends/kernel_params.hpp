// From the harness's types to the kernels' plain structs.
#pragma once

#include "core/tensors.hpp"
#include "kernels/common/params.hpp"

namespace sdpa {

kernels::Element element_of(DType dtype);
kernels::Shape kernel_shape(const Problem& problem);
/// Its `forward` serves for the forward pass.
kernels::BackwardParams kernel_params(const kernels::Shape& shape, const Tensors& tensors,
                                      void* row_statistics);

}  // namespace sdpa
