#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace sdpa {

/// Keeps the stream busy until `*released`, which the host sets, is not zero; or for `limit_ns`.
cudaError_t launch_hold(const unsigned* released, std::uint64_t limit_ns, cudaStream_t stream);

/// Pulls a buffer of zeros through L2.
cudaError_t launch_cache_flush(void* zeros, std::int64_t bytes, cudaStream_t stream);

}  // namespace sdpa
