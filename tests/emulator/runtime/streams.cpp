// The runtime's streams, events and graphs.
#include <chrono>

#include "emulator/runtime/gpu.hpp"

using namespace sdpa::emulator;

struct CUstream_st {};
/// The host's time, which says nothing about a GPU's.
struct CUevent_st {
  std::optional<std::chrono::steady_clock::time_point> time;
};
struct CUgraph_st {
  std::vector<Work> nodes;
};
struct CUgraphExec_st : CUgraph_st {};

namespace {

cudaError_t succeed(const std::function<void()>& effect) {
  return runtime_call([&] {
    effect();
    return cudaSuccess;
  });
}

template <class Handle>
cudaError_t destroy(Handle* handle) {
  delete handle;
  return succeed([] {});
}

}  // namespace

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return succeed([&] { *stream = new CUstream_st; });
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return cudaStreamCreate(stream); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }
cudaError_t cudaDeviceSynchronize() {
  return succeed([] {});
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call([&] {
    if (!gpu().captures.contains(stream)) return cudaSuccess;
    gpu().captures[stream].reset();
    return cudaErrorStreamCaptureUnsupported;
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return succeed([&] { *event = new CUevent_st; });
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }
cudaError_t cudaEventQuery(cudaEvent_t) {
  return succeed([] {});
}
cudaError_t cudaEventSynchronize(cudaEvent_t) {
  return succeed([] {});
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call(
      [&] { return enqueue(stream, [event] { event->time = std::chrono::steady_clock::now(); }); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return runtime_call([&] {
    if (!start->time || !end->time) return cudaErrorInvalidResourceHandle;
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return runtime_call([&] {
    if (stream == nullptr) return cudaErrorStreamCaptureUnsupported;
    return gpu().captures.try_emplace(stream, std::in_place).second ? cudaSuccess : cudaErrorIllegalState;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return runtime_call([&] {
    const auto capture = gpu().captures.extract(stream);
    if (capture.empty()) return cudaErrorIllegalState;
    *graph = capture.mapped() ? new CUgraph_st{*capture.mapped()} : nullptr;
    return *graph == nullptr ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
  return runtime_call([&] {
    *count = graph->nodes.size();
    return nodes == nullptr ? cudaSuccess : cudaErrorNotSupported;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return succeed([&] { *executable = new CUgraphExec_st{*graph}; });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return runtime_call([&] {
    return enqueue(stream, [executable] {
      for (const Work& node : executable->nodes) node();
    });
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }
