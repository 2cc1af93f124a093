#include "kernels/cuda/math/cublas.hpp"

#include <cublas_v2.h>
#include <dlfcn.h>

#include <algorithm>
#include <limits>
#include <map>
#include <memory>

#include "kernels/cuda/launch.hpp"

namespace sdpa::kernels::cuda {
namespace {

// Spelled out, because the header overloads the name.
using GemmStridedBatched = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                          const void*, const void*, cudaDataType, int, long long, const void*,
                                          cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                                          long long, int, cublasComputeType_t, cublasGemmAlgo_t);

/// Never unloaded: handles outlive any point at which that could be done.
struct Library {
  std::optional<std::string> error;
  decltype(cublasCreate_v2)* create = nullptr;
  decltype(cublasDestroy_v2)* destroy = nullptr;
  decltype(cublasSetStream_v2)* set_stream = nullptr;
  decltype(cublasSetMathMode)* set_math_mode = nullptr;
  GemmStridedBatched* gemm = nullptr;

  Library() {
    const std::string name = "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR);
    void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    // The loader's own search comes first, so that LD_LIBRARY_PATH is obeyed.
    if (library == nullptr) {
      error = dlerror();
      library = dlopen((SDPA_CUDA_LIBRARY_DIR "/" + name).c_str(), RTLD_NOW | RTLD_LOCAL);
      if (library == nullptr) return;
      error.reset();
    }
    const auto find = [&]<class Function>(Function*& function, const char* symbol) {
      function = reinterpret_cast<Function*>(dlsym(library, symbol));
      if (function == nullptr) error = name + " has no " + symbol;
    };
    find(create, "cublasCreate_v2");
    find(destroy, "cublasDestroy_v2");
    find(set_stream, "cublasSetStream_v2");
    find(set_math_mode, "cublasSetMathMode");
    find(gemm, "cublasGemmStridedBatchedEx");
  }
};

const Library& cublas() {
  static const Library library;
  return library;
}

void check_cublas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  cudaError_t nearest = cudaErrorInvalidValue;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) nearest = cudaErrorMemoryAllocation;
  if (status == CUBLAS_STATUS_EXECUTION_FAILED) nearest = cudaErrorLaunchFailure;
  throw Failure(nearest,
                std::string("calling ") + call + ", which returned status " + std::to_string(status));
}

struct DestroyHandle {
  void operator()(cublasHandle_t handle) const { cublas().destroy(handle); }
};

/// Making a handle takes far longer than a call, so each thread keeps one for each device.
cublasHandle_t handle_on(void* stream) {
  if (cublas().error) throw Failure(cudaErrorSharedObjectInitFailed, "loading cuBLAS: " + *cublas().error);
  thread_local std::map<int, std::unique_ptr<cublasContext, DestroyHandle>> handles;
  int device = 0;
  check(cudaGetDevice(&device), "finding the current device");
  auto& handle = handles[device];
  if (!handle) {
    cublasHandle_t created = nullptr;
    check_cublas(cublas().create(&created), "cublasCreate");
    handle.reset(created);
    // Otherwise it may add the parts of a split sum in a half type.
    check_cublas(cublas().set_math_mode(created, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                 "cublasSetMathMode");
  }
  check_cublas(cublas().set_stream(handle.get(), static_cast<cudaStream_t>(stream)), "cublasSetStream");
  return handle.get();
}

cudaDataType type_of(Element element) {
  if (element == Element::float16) return CUDA_R_16F;
  if (element == Element::bfloat16) return CUDA_R_16BF;
  return element == Element::float64 ? CUDA_R_64F : CUDA_R_32F;
}

cublasOperation_t operation_of(const MatrixBatch& batch) {
  return batch.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}
/// cuBLAS refuses a stride of zero even in an empty matrix.
int row_stride_of(const MatrixBatch& batch) {
  return std::max(static_cast<int>(batch.transposed ? batch.rows : batch.columns), 1);
}
std::int64_t size_of(const MatrixBatch& batch) { return batch.rows * batch.columns; }

}  // namespace

std::optional<std::string> why_cublas_is_missing() { return cublas().error; }

void multiply_matrices(const MatrixProduct& product, std::int64_t count, void* stream) {
  const DenseMatrix &result = product.result, &left = product.left, &right = product.right;
  const bool float64 = product.element == Element::float64;
  static constexpr float float_one = 1;
  static constexpr double double_one = 1;
  static constexpr double zero = 0;  // All of its bits are zero, so it serves as a float too.
  const void* one = float64 ? static_cast<const void*>(&double_one) : &float_one;
  const cudaDataType type = type_of(product.element);
  const int element_bytes = float64 ? 8 : (type == CUDA_R_32F ? 4 : 2);
  // TF32 is used only under CUBLAS_COMPUTE_32F_FAST_TF32, or a math mode that this handle does not have.
  const cublasComputeType_t compute = float64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  cublasHandle_t handle = handle_on(stream);

  constexpr std::int64_t max_part = std::numeric_limits<int>::max();
  for (std::int64_t first = 0; first < count; first += max_part) {
    const auto start = [&](const MatrixBatch& batch) {
      return array_at<void>(batch.data, first * size_of(batch) * element_bytes);
    };
    // cuBLAS is column-major, so it sees each matrix transposed, and is asked for right^T * left^T.
    check_cublas(
        cublas().gemm(handle, operation_of(right), operation_of(left), static_cast<int>(result.columns),
                      static_cast<int>(result.rows), static_cast<int>(left.columns), one, start(right), type,
                      row_stride_of(right), size_of(right), start(left), type, row_stride_of(left),
                      size_of(left), product.accumulate ? one : &zero, start(result), type,
                      row_stride_of(result), size_of(result),
                      static_cast<int>(std::min(count - first, max_part)), compute, CUBLAS_GEMM_DEFAULT),
        "cublasGemmStridedBatchedEx");
  }
}

}  // namespace sdpa::kernels::cuda
