#include <cuda_pipeline.h>

#include "emulator/checks/planted.hpp"

namespace planted {
namespace {

__global__ void past_the_end(int* data, bool faulty) { data[threadIdx.x + (faulty ? 65 : 64)] = 1; }

__global__ void before_the_start(int* data, bool faulty) {
  data[64 + threadIdx.x] = data[static_cast<int>(threadIdx.x) - (faulty ? 1 : 0)];
}

__global__ void past_shared(int* data, bool faulty) {
  __shared__ volatile int tile[64];
  tile[threadIdx.x + (faulty ? 1 : 0)] = data[0];
}

__global__ void past_local(int* data, bool faulty) {
  volatile int own[8] = {};
  own[data[0] + (faulty ? 8 : 7)] = 1;
}

__global__ void misaligned(int* data, bool faulty) {
  if (threadIdx.x == 0) *reinterpret_cast<int4*>(data + (faulty ? 66 : 68)) = {1, 2, 3, 4};
}

__global__ void unwritten_global(int* data, bool faulty) {
  data[threadIdx.x] = data[threadIdx.x + (faulty ? 64 : 0)] + 1;
}

__global__ void unwritten_shared(int* data, bool faulty) {
  __shared__ volatile int tile[64];
  if (threadIdx.x < (faulty ? 63 : 64)) tile[threadIdx.x] = 1;
  __syncthreads();
  data[threadIdx.x] = tile[63 - threadIdx.x];
}

/// The writer is in the first warp and runs first, so the values come out right even without the barrier.
__global__ void read_after_write(int* data, bool faulty) {
  __shared__ volatile int tile[64];
  tile[threadIdx.x] = 1;
  if (!faulty) __syncthreads();
  data[threadIdx.x] = tile[threadIdx.x % 32];
}

__global__ void write_after_read(int* data, bool faulty) {
  __shared__ volatile int tile[64];
  tile[threadIdx.x] = 1;
  __syncthreads();
  data[threadIdx.x] = tile[32 + threadIdx.x % 32];
  if (!faulty) __syncthreads();
  tile[threadIdx.x] = 2;
}

/// Neighbouring bytes of one word are no race.
__global__ void write_after_write(int* /*data*/, bool faulty) {
  __shared__ volatile char tile[64];
  tile[threadIdx.x % (faulty ? 32 : 64)] = static_cast<char>(threadIdx.x);
}

__global__ void within_a_warp(int* data, bool faulty) {
  __shared__ volatile int tile[64];
  tile[threadIdx.x] = 1;
  if (!faulty) __syncwarp();
  data[threadIdx.x] = tile[threadIdx.x ^ 1];
}

__global__ void warp_barrier_for_block(int* data, bool faulty) {
  __shared__ volatile int tile[64];
  tile[threadIdx.x] = 1;
  __syncwarp();
  data[threadIdx.x] = tile[faulty ? threadIdx.x % 32 : threadIdx.x ^ 1];
}

enum class Slip { no_wait, wrong_group, no_commit, no_barrier };

template <Slip slip>
__global__ void pipeline(int* data, bool faulty) {
  __shared__ int tile[2][64];
  __pipeline_memcpy_async(&tile[0][threadIdx.x], data + threadIdx.x, 4);
  if (!faulty || slip != Slip::no_commit) __pipeline_commit();
  __pipeline_memcpy_async(&tile[1][threadIdx.x], data + threadIdx.x, 4);
  __pipeline_commit();
  __syncthreads();
  if (!faulty || slip != Slip::no_wait) __pipeline_wait_prior(1);
  if (!faulty || slip != Slip::no_barrier) __syncthreads();
  data[64 + threadIdx.x] = tile[faulty && slip == Slip::wrong_group ? 1 : 0][threadIdx.x % 32];
}

__global__ void blocks_write_alike(int* data, bool faulty) {
  data[threadIdx.x + (faulty ? 0 : 64 * blockIdx.x)] = static_cast<int>(blockIdx.x);
}

/// The first block's result is there when the second wants it, but only because they run in order.
__global__ void block_reads_block(int* data, bool faulty) {
  if (blockIdx.x == 0) data[64 + threadIdx.x] = 1;
  if (blockIdx.x == 1) data[threadIdx.x] = data[threadIdx.x + (faulty ? 64 : 0)] + 1;
}

__global__ void block_overwrites_input(int* data, bool faulty) {
  if (blockIdx.x == 0) data[64 + threadIdx.x] = data[faulty ? 1 : 0];
  if (blockIdx.x == 1) data[1] = -1;
}

/// Half of each warp goes on to the barrier while the other half waits for it in a shuffle.
__global__ void divergent_shuffle(int* data, bool faulty) {
  if (threadIdx.x % 32 < 16) data[threadIdx.x] = __shfl_xor_sync(faulty ? ~0U : 0xffff, data[threadIdx.x], 1);
  __syncthreads();
}

__device__ void multiply_zeros(float& sum) {
  asm volatile(
      "{ .reg .b32 z; .reg .f32 t<3>; mov.b32 z, 0;"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, t0, t1, t2}, {z, z}, {z}, {%0, %0, %0, %0}; }"
      : "+f"(sum));
}

__global__ void partial_product(int* data, bool faulty) {
  if (faulty && threadIdx.x == 63) return;
  float sum = 0;
  multiply_zeros(sum);
  data[threadIdx.x] = static_cast<int>(sum);
}

__global__ void trap(int* /*data*/, bool faulty) {
  if (faulty) __trap();
}

__global__ void unknown_opcode(int* data, bool /*faulty*/) { data[0] = __dp4a(data[0], data[1], data[2]); }

__global__ void unknown_modifier(int* data, bool /*faulty*/) {
  asm("add.sat.s32 %0, %0, 1;" : "+r"(data[0]));
}

__global__ void __launch_bounds__(64) copy_kernel(int* data, bool faulty) {
  data[64 + threadIdx.x] = data[threadIdx.x % 32 << (faulty ? 1 : 0)];
}

__global__ void columns_kernel(int* data, bool faulty) {
  __shared__ volatile int tile[64 * 33];
  const unsigned cell = threadIdx.x * (faulty ? 32 : 33);
  tile[cell] = 0;
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < data[3]; ++i) {
    tile[cell] = i;
    multiply_zeros(sum);
  }
}

__global__ void wide_reads_kernel(int* data, bool faulty) {
  __shared__ int4 tile[128];
  tile[threadIdx.x] = tile[64 + threadIdx.x] = {data[0], data[1], data[2], data[3]};
  __syncthreads();
  const int4 words = tile[threadIdx.x << (faulty ? 1 : 0)];
  data[64 + threadIdx.x] = words.x + words.y + words.z + words.w;
}

}  // namespace

std::vector<Mistake> mistakes() {
  return {
      {"a write past the end", past_the_end, "out of bounds: 4 bytes of global memory at offset 512"},
      {"a read before the start", before_the_start, "out of bounds: 4 bytes of global memory at offset -4"},
      {"a write past shared memory", past_shared, "out of bounds: byte 256 of static shared memory"},
      {"a write past a local array", past_local, "out of bounds: byte 32 of 32 bytes of local memory"},
      {"a misaligned vector", misaligned, "misaligned access: 16 bytes"},
      {"unwritten global memory", unwritten_global, "uninitialised read: 4 bytes of global memory"},
      {"unwritten shared memory", unwritten_shared, "uninitialised read: byte 252 of static shared memory"},
      {"a read after a write", read_after_write,
       "missing barrier: byte 0 of static shared memory was written"},
      {"a write after a read", write_after_read,
       "missing barrier: byte 128 of static shared memory is overwritten"},
      {"two writes", write_after_write, "missing barrier: byte 0 of static shared memory was also written"},
      {"no __syncwarp", within_a_warp, "missing barrier"},
      {"__syncwarp between warps", warp_barrier_for_block, "missing barrier"},
      {"no wait for a copy", pipeline<Slip::no_wait>, "missing wait"},
      {"a wait for too few groups", pipeline<Slip::wrong_group>, "missing wait"},
      {"no commit", pipeline<Slip::no_commit>, "missing wait"},
      {"a barrier before the wait only", pipeline<Slip::no_barrier>, "missing barrier"},
      {"two blocks write", blocks_write_alike, "race between blocks: this global memory was written", 2},
      {"a block reads another's result", block_reads_block,
       "race between blocks: this global memory was written", 2},
      {"a block writes another's input", block_overwrites_input,
       "race between blocks: this global memory was read", 2},
      {"a shuffle that lanes skip", divergent_shuffle, "divergence"},
      {"a product that a lane skips", partial_product, "divergence"},
      {"a trap", trap, "trap"}};
}

std::vector<Kernel> unknown_instructions() { return {unknown_opcode, unknown_modifier}; }
Kernel copy() { return copy_kernel; }
Kernel columns() { return columns_kernel; }
Kernel wide_reads() { return wide_reads_kernel; }

}  // namespace planted
