// The few calls of cuBLAS that attention needs. The products come from a real column-major CBLAS, so that
// transposes, leading dimensions and the order of arguments are judged by code that is not ours. Half types
// are the exception: cuBLAS gives them to tensor cores, so they are added as `mma` adds.
#include <cblas.h>
#include <cublas_v2.h>

#include "emulator/instructions/numbers.hpp"
#include "emulator/instructions/tensor_core.hpp"
#include "emulator/runtime/call.hpp"

using namespace sdpa::emulator;

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace {

/// The evenly spaced matrices of a batch.
struct Operand {
  const void* data;
  cudaDataType type;
  s64 leading;
  s64 stride;
  s64 rows = 0, columns = 0;

  Type element() const {
    if (type == CUDA_R_16F || type == CUDA_R_16BF)
      return {type == CUDA_R_16F ? Type::ieee : Type::bfloat, 16};
    return type == CUDA_R_64F ? f64 : f32;
  }

  u64 column_address(s64 batch, s64 column) const {
    const u64 start = std::bit_cast<u64>(data) + batch * stride * element().bytes();
    if (start % element().bytes() != 0) throw Fault("misaligned access", "a matrix");
    return start + column * leading * element().bytes();
  }

  /// CBLAS gets the caller's leading dimension, unless the gaps would be too large to copy.
  int host_leading() const {
    return static_cast<int>(leading <= rows + 4096 ? leading : std::max<s64>(rows, 1));
  }
};

template <class Real>
std::vector<Real> fetch(const Operand& matrix, s64 batch, bool needed) {
  std::vector<Real> values(matrix.host_leading() * matrix.columns, NAN);
  const Type type = matrix.element();
  for (s64 column = 0; needed && column < matrix.columns; ++column) {
    const std::byte* const data =
        gpu().memory.read(matrix.column_address(batch, column), matrix.rows * type.bytes());
    for (s64 row = 0; row < matrix.rows; ++row) {
      u64 bits = 0;
      std::memcpy(&bits, data + row * type.bytes(), type.bytes());
      values[column * matrix.host_leading() + row] = value_of(bits, type);
    }
  }
  return values;
}

template <class Real>
void put_back(const Operand& matrix, s64 batch, const std::vector<Real>& values) {
  const Type type = matrix.element();
  for (s64 column = 0; column < matrix.columns; ++column) {
    std::byte* const data =
        gpu().memory.write(matrix.column_address(batch, column), matrix.rows * type.bytes());
    for (s64 row = 0; row < matrix.rows; ++row) {
      const u64 bits = bits_of(values[column * matrix.host_leading() + row], type);
      std::memcpy(data + row * type.bytes(), &bits, type.bytes());
    }
  }
}

struct Gemm {
  cublasOperation_t transpose_a, transpose_b;
  s64 m, n, k;
  Operand a, b, c;
  s64 batches;
};

template <class Real, class Product>
Work product_work(const Gemm& gemm, const void* alpha_at, const void* beta_at, Product product) {
  const Real alpha = *static_cast<const Real*>(alpha_at), beta = *static_cast<const Real*>(beta_at);
  return [=] {
    const auto transpose = [](cublasOperation_t given) {
      return given == CUBLAS_OP_N ? CblasNoTrans : CblasTrans;
    };
    try {
      for (s64 batch = 0; batch < gemm.batches && gemm.m > 0 && gemm.n > 0; ++batch) {
        const auto a = fetch<Real>(gemm.a, batch, gemm.k > 0), b = fetch<Real>(gemm.b, batch, gemm.k > 0);
        auto c = fetch<Real>(gemm.c, batch, beta != 0);
        product(CblasColMajor, transpose(gemm.transpose_a), transpose(gemm.transpose_b), gemm.m, gemm.n,
                gemm.k, alpha, a.data(), gemm.a.host_leading(), b.data(), gemm.b.host_leading(), beta,
                c.data(), gemm.c.host_leading());
        put_back(gemm.c, batch, c);
      }
    } catch (const Fault& fault) {
      throw Fault(fault, "in a cuBLAS product");
    }
  };
}

/// With the arguments of cblas_sgemm.
auto tensor_core_product(cudaDataType type) {
  const TensorCore core = emulated_tensor_core(type == CUDA_R_16F ? CoreInput::float16 : CoreInput::bfloat16);
  return [core](CBLAS_ORDER, CBLAS_TRANSPOSE transpose_a, CBLAS_TRANSPOSE transpose_b, s64 m, s64 n, s64 k,
                float alpha, const float* a, s64 lda, const float* b, s64 ldb, float beta, float* c,
                s64 ldc) {
    const auto view = [](const float* data, s64 leading, CBLAS_TRANSPOSE transpose) {
      return transpose == CblasNoTrans ? Strided<const float>{data, 1, leading}
                                       : Strided<const float>{data, leading, 1};
    };
    std::vector<float> sums(m * n);
    multiply_add(core, {m, n, k, view(a, lda, transpose_a), view(b, ldb, transpose_b), {sums.data(), 1, m}});
    for (s64 i = 0; i < m * n; ++i) {
      float& result = c[i / m * ldc + i % m];
      result = alpha * sums[i] + (beta == 0 ? 0 : beta * result);
    }
  };
}

Work work_of(const Gemm& gemm, const void* alpha, const void* beta, cublasComputeType_t compute) {
  if (gemm.c.type == CUDA_R_64F) return product_work<double>(gemm, alpha, beta, cblas_dgemm);
  if (gemm.a.type == CUDA_R_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC)
    return product_work<float>(gemm, alpha, beta, cblas_sgemm);
  return product_work<float>(gemm, alpha, beta, tensor_core_product(gemm.a.type));
}

/// The rows of cuBLAS's own table that accumulate in full float32 or float64.
bool is_supported(const Gemm& gemm, cublasComputeType_t compute) {
  const cudaDataType in = gemm.a.type, out = gemm.c.type;
  if (in != gemm.b.type) return false;
  if (compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC)
    return in == CUDA_R_64F && out == in;
  return (compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC) &&
         (in == CUDA_R_16F || in == CUDA_R_16BF || in == CUDA_R_32F) && (out == in || out == CUDA_R_32F);
}

cublasStatus_t multiply(cublasHandle_t handle, Gemm gemm, const void* alpha, const void* beta,
                        cublasComputeType_t compute) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (!is_supported(gemm, compute)) return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto shape = [](Operand& matrix, cublasOperation_t transpose, s64 rows, s64 columns) {
    matrix.rows = transpose == CUBLAS_OP_N ? rows : columns;
    matrix.columns = transpose == CUBLAS_OP_N ? columns : rows;
    return rows >= 0 && columns >= 0 && matrix.leading >= std::max<s64>(matrix.rows, 1);
  };
  if (!shape(gemm.a, gemm.transpose_a, gemm.m, gemm.k) || !shape(gemm.b, gemm.transpose_b, gemm.k, gemm.n) ||
      !shape(gemm.c, CUBLAS_OP_N, gemm.m, gemm.n) || gemm.batches < 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  // cuBLAS computes a batch's products side by side, so they cannot add into one matrix.
  if (gemm.batches > 1 && gemm.c.stride == 0) return CUBLAS_STATUS_INVALID_VALUE;
  const Work work = work_of(gemm, alpha, beta, compute);
  const cudaError_t status = runtime_call([&] {
    gpu().launches.push_back({.kernel = "cublas", .stream = handle->stream});
    return enqueue(handle->stream, work);
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  openblas_set_num_threads(1);
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

/// Its sums are never in a half type, and it has no TF32.
cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t mode) {
  const bool is_full = (mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == CUBLAS_DEFAULT_MATH;
  return is_full ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

const char* cublasGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_EXECUTION_FAILED) return cudaGetErrorString(cudaPeekAtLastError());
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "not supported" : "invalid value";
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transpose_a,
                                          cublasOperation_t transpose_b, int m, int n, int k,
                                          const void* alpha, const void* a, cudaDataType a_type, int lda,
                                          long long a_stride, const void* b, cudaDataType b_type, int ldb,
                                          long long b_stride, const void* beta, void* c, cudaDataType c_type,
                                          int ldc, long long c_stride, int batches,
                                          cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  const Operand left{a, a_type, lda, a_stride}, right{b, b_type, ldb, b_stride},
      result{c, c_type, ldc, c_stride};
  return multiply(handle, {transpose_a, transpose_b, m, n, k, left, right, result, batches}, alpha, beta,
                  compute);
}
