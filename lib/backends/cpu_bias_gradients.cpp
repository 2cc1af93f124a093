#include "backends/cpu_bias_gradients.hpp"

#include <algorithm>
#include <numeric>

#include "backends/cpu_launcher.hpp"
#include "core/dtype.hpp"

namespace sdpa {

std::int64_t CpuBiasGradients::bytes_for(const Problem& problem) {
  const std::int64_t per_query = 1 + (problem.has_additive_mask() ? problem.kv_len : 0);
  const std::int64_t count = problem.batch * problem.heads * problem.seq_len * per_query;
  return count > INT64_MAX / 8 ? INT64_MAX : 8 * count;
}

CpuBiasGradients::CpuBiasGradients(const Problem& problem, Device& device)
    : problem_(problem), pool_(device.host_threads()), memory_(device.allocate(bytes_for(problem))) {
  // What lies past a ragged sequence's lengths stays zero.
  device.fill(memory_.get(), 0, bytes_for(problem));
  auto* const start = static_cast<double*>(memory_.get());
  if (problem.sinks) parts_.sinks = start;
  if (problem.has_additive_mask()) parts_.scores = start + problem.batch * problem.heads * problem.seq_len;
}

void CpuBiasGradients::run(const kernels::BackwardParams& params, void* workspace,
                           const Tensors& tensors) const {
  kernels::cpu::math_backward(params, parts_, workspace, workers_of(pool_));
  if (tensors.dsinks) write_sinks(tensors.dsinks);
  if (!tensors.dmask) return;
  pool_.run(element_count(tensors.dmask.shape) / tensors.dmask.shape[3],
            [&](std::int64_t row, int /*thread*/) { write_mask_row(tensors.dmask, row); });
}

void CpuBiasGradients::write_mask_row(const TensorView& dmask, std::int64_t row) const {
  const Extents& shape = dmask.shape;
  const Extents first{row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2]};
  Extents end{problem_.batch, problem_.heads, problem_.seq_len};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (shape[axis] > 1) end[axis] = first[axis] + 1;
  }
  std::vector<double> sums(static_cast<std::size_t>(problem_.kv_len));
  for (std::int64_t entry = first[0]; entry < end[0]; ++entry) {
    for (std::int64_t head = first[1]; head < end[1]; ++head) {
      for (std::int64_t query = first[2]; query < end[2]; ++query) {
        const double* const scores =
            parts_.scores + ((entry * problem_.heads + head) * problem_.seq_len + query) * problem_.kv_len;
        std::transform(sums.begin(), sums.end(), scores, sums.begin(), std::plus());
      }
    }
  }
  if (shape[3] == 1) sums.assign(1, std::reduce(sums.begin(), sums.end()));
  store_elements(dmask.data, dmask.dtype, row * shape[3], sums);
}

void CpuBiasGradients::write_sinks(const TensorView& dsinks) const {
  std::vector<double> sums(static_cast<std::size_t>(problem_.heads));
  for (std::int64_t row = 0; row < problem_.batch * problem_.heads; ++row) {
    const double* const queries = parts_.sinks + row * problem_.seq_len;
    sums[row % problem_.heads] += std::reduce(queries, queries + problem_.seq_len);
  }
  store_elements(dsinks.data, dsinks.dtype, 0, sums);
}

}  // namespace sdpa
