// Hopper's inline PTX, but for the products, which wgmma.cuh has. It needs sm_90a. Addresses of 32 bits are
// in shared memory.
#pragma once

#include "kernels/cuda/hopper/arguments.hpp"
#include "kernels/cuda/tile/ptx.cuh"

namespace sdpa::kernels::cuda {

/// A tag only: FP8 values are never handled one by one.
struct Float8 {
  std::uint8_t bits;
};

namespace ptx {

/// True in one lane of the warp. Unlike a test of the lane's number, it tells ptxas that there is only one.
SDPA_DEVICE bool elect_one() {
  std::uint32_t elected;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.b32 %0, 1, 0, one; }" : "=r"(elected));
  return elected != 0;
}

/// The whole warpgroup calls these. Raising waits until another has lowered its own.
template <int Count>
SDPA_DEVICE void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(Count));
}

template <int Count>
SDPA_DEVICE void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(Count));
}

/// A barrier's phase ends after this many arrivals, once all the bytes that they announced have landed.
SDPA_DEVICE void create_barrier(std::uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" : : "r"(barrier), "r"(arrivals) : "memory");
}

SDPA_DEVICE void arrive(std::uint32_t barrier, bool arrives = true) {
  asm volatile("{ .reg .pred go; setp.ne.b32 go, %1, 0; @go mbarrier.arrive.shared::cta.b64 _, [%0]; }"
               :
               : "r"(barrier), "r"(static_cast<int>(arrives))
               : "memory");
}

SDPA_DEVICE void arrive_expecting(std::uint32_t barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :
               : "r"(barrier), "r"(bytes)
               : "memory");
}

/// Until the phase of this parity has ended. On a new barrier, parity 1 counts as ended.
SDPA_DEVICE void await_phase(std::uint32_t barrier, int parity) {
  std::uint32_t ended;
  do {  // NOLINT(bugprone-infinite-loop): it ignores the assembly

    asm volatile(
        "{ .reg .pred ended; mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2; "
        "selp.b32 %0, 1, 0, ended; }"
        : "=r"(ended)
        : "r"(barrier), "r"(parity)
        : "memory");
  } while (ended == 0);
}

/// Named barriers, from 1 to 15, at which `Threads` meet: some wait, and the others only pass by.
template <int Threads>
SDPA_DEVICE void wait_at(int name) {
  asm volatile("bar.sync %0, %1;" : : "r"(name), "n"(Threads) : "memory");
}

template <int Threads>
SDPA_DEVICE void pass_by(int name) {
  asm volatile("bar.arrive %0, %1;" : : "r"(name), "n"(Threads) : "memory");
}

/// Orders this thread's ordinary accesses to shared memory before those of TMA and wgmma.
SDPA_DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

SDPA_DEVICE void prefetch(const hopper::TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" : : "l"(&map) : "memory");
}

/// Starts a TMA copy of one box, whose bytes count towards `barrier`. Coordinates may be negative.
SDPA_DEVICE void copy_box(std::uint32_t target, const hopper::TensorMap& map, int column, int head, int row,
                          int entry, std::uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4, %5}], [%6];"
      :
      : "r"(target), "l"(&map), "r"(column), "r"(head), "r"(row), "r"(entry), "r"(barrier)
      : "memory");
}

/// Starts to add a run of floats in shared memory to one in global memory, each atomically.
SDPA_DEVICE void add_in_bulk(float* target, std::uint32_t source, int bytes) {
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;"
               :
               : "l"(__cvta_generic_to_global(target)), "r"(source), "r"(bytes)
               : "memory");
}

/// Until this thread's additions have read their sources. They may land later, but before the kernel ends.
SDPA_DEVICE void await_bulk_reads() {
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
}

SDPA_DEVICE void store_pair(std::uint32_t address, float first, float second) {
  asm volatile("st.shared.v2.f32 [%0], {%1, %2};" : : "r"(address), "f"(first), "f"(second) : "memory");
}

/// To global memory, to be evicted first, so that results do not push the inputs out of the L2 cache.
SDPA_DEVICE void store_streaming(void* target, uint4 vector) {
  asm volatile("st.global.cs.v4.u32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(__cvta_generic_to_global(target)), "r"(vector.x), "r"(vector.y), "r"(vector.z),
                 "r"(vector.w));
}

/// The reverse of load_matrices.
SDPA_DEVICE void store_matrices(std::uint32_t address, const Matrices& values) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :
               : "r"(address), "r"(values.part[0]), "r"(values.part[1]), "r"(values.part[2]),
                 "r"(values.part[3])
               : "memory");
}

/// Four floats, rounded to nearest, as neighbours in memory.
SDPA_DEVICE std::uint32_t pack_float8(const float* values) {
  std::uint32_t four;
  asm("{ .reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1; "
      "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3; mov.b32 %0, {low, high}; }"
      : "=r"(four)
      : "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]));
  return four;
}

/// Comes between any other use of a register and a wgmma that takes it.
SDPA_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

/// Makes one group of the wgmmas since the last.
SDPA_DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Until only the newest `Pending` groups may still be running.
template <int Pending>
SDPA_DEVICE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(Pending) : "memory");
}

/// The compiler takes a wgmma to be over at once. These keep it from moving a register's uses past here.
SDPA_DEVICE void pin(float& value) { asm volatile("" : "+f"(value) : : "memory"); }
SDPA_DEVICE void pin(std::uint32_t& value) { asm volatile("" : "+r"(value) : : "memory"); }

}  // namespace ptx
}  // namespace sdpa::kernels::cuda
