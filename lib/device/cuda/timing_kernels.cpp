#include "device/cuda/timing_kernels.hpp"

#include <algorithm>

#include "device/cuda/check.hpp"

namespace sdpa {
namespace {

/// Old enough for every GPU that a CUDA 12 driver knows. The flush reads, because writing would leave dirty
/// lines for the timed call to write back; its store never happens, and is there so that the loads are kept.
/// In a hold, only a block's first warp reads the flag, and the others keep their places at the barrier.
constexpr const char* ptx = R"ptx(
.version 6.0
.target sm_50
.address_size 64

.visible .entry timer_hold(.param .u64 released, .param .u64 limit_ns)
{
  .reg .pred %waiting;
  .reg .u32 %flag, %thread;
  .reg .u64 %address, %limit, %start, %elapsed;

  ld.param.u64 %address, [released];
  cvta.to.global.u64 %address, %address;
  ld.param.u64 %limit, [limit_ns];
  mov.u32 %thread, %tid.x;
  setp.ge.u32 %waiting, %thread, 32;
  @%waiting bra done;
  mov.u64 %start, %globaltimer;
again:
  ld.volatile.global.u32 %flag, [%address];
  setp.eq.u32 %waiting, %flag, 0;
  @!%waiting bra done;
  mov.u64 %elapsed, %globaltimer;
  sub.u64 %elapsed, %elapsed, %start;
  setp.lt.u64 %waiting, %elapsed, %limit;
  @%waiting bra again;
done:
  bar.sync 0;
  ret;
}

.visible .entry timer_cache_flush(.param .u64 zeros, .param .u64 bytes)
{
  .reg .pred %finished, %nonzero;
  .reg .u32 %block, %blocks, %thread, %threads, %seen, %a, %b, %c, %d;
  .reg .u64 %first, %next, %end, %step;

  ld.param.u64 %first, [zeros];
  cvta.to.global.u64 %first, %first;
  ld.param.u64 %end, [bytes];
  add.u64 %end, %first, %end;
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  mad.lo.u32 %thread, %block, %threads, %thread;
  mul.lo.u32 %threads, %blocks, %threads;
  mul.wide.u32 %next, %thread, 16;
  add.u64 %next, %first, %next;
  mul.wide.u32 %step, %threads, 16;
  mov.u32 %seen, 0;
again:
  setp.ge.u64 %finished, %next, %end;
  @%finished bra done;
  ld.global.cg.v4.u32 {%a, %b, %c, %d}, [%next];
  or.b32 %a, %a, %b;
  or.b32 %c, %c, %d;
  or.b32 %seen, %seen, %a;
  or.b32 %seen, %seen, %c;
  add.u64 %next, %next, %step;
  bra again;
done:
  setp.ne.u32 %nonzero, %seen, 0;
  @%nonzero st.global.u32 [%first], %seen;
  ret;
}
)ptx";

/// Both kernels take an address and a 64-bit number.
cu::Result launch(cu::Function kernel, unsigned blocks, unsigned threads, cu::Stream stream,
                  cu::Address address, std::uint64_t number) {
  void* arguments[] = {&address, &number};
  return cu::driver().launch(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, nullptr);
}

}  // namespace

TimingKernels::TimingKernels() {
  constexpr std::string_view doing = "loading the timer's kernels";
  cu::Module module = nullptr;
  check_cuda(cu::driver().load_module(&module, ptx), doing);
  module_.reset(module);
  check_cuda(cu::driver().get_function(&hold_, module, "timer_hold"), doing);
  check_cuda(cu::driver().get_function(&flush_, module, "timer_cache_flush"), doing);
}

void TimingKernels::hold(cu::Address released, std::uint64_t limit_ns, cu::Stream stream) const {
  check_cuda(launch(hold_, 1, 1, stream, released, limit_ns), "holding the stream");
}

void TimingKernels::occupy(int threads, cu::Address released, std::uint64_t limit_ns,
                           cu::Stream stream) const {
  // It divides the threads of every multiprocessor so far: 1,024, 1,536 or 2,048.
  constexpr int block = 512;
  check_cuda(launch(hold_, threads / block, block, stream, released, limit_ns), "occupying the GPU");
}

void TimingKernels::flush_cache(cu::Address zeros, std::int64_t bytes, cu::Stream stream) const {
  constexpr int threads = 256, bytes_per_load = 16, loads_per_thread = 4;
  const std::int64_t loads = bytes / bytes_per_load;
  const auto blocks = std::clamp<std::int64_t>(loads / threads / loads_per_thread, 1, 4096);
  check_cuda(launch(flush_, blocks, threads, stream, zeros, loads * bytes_per_load), "flushing the cache");
}

}  // namespace sdpa
