#include "worker/shared_inputs.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>

#include "core/work.hpp"
#include "inputs/generate.hpp"
#include "support/files.hpp"
#include "support/host.hpp"
#include "support/pieces.hpp"
#include "worker/shared_reference.hpp"

namespace sdpa {
namespace {

/// Less is drawn in no time.
constexpr double least_shared_bytes = 1 << 20;

/// Moves every input, and the source values of the quantised ones, with pread or pwrite. False if that fails.
bool transfer_inputs(auto transfer, const Descriptor& file, const Problem& problem, const Tensors& host,
                     const Tensors& source, ThreadPool& pool) {
  std::atomic<bool> is_whole = static_cast<bool>(file);
  std::int64_t start = 0;
  const auto move = [&](const TensorView& view) {
    for_each_piece(pool, byte_size(view), [&](std::int64_t first, std::int64_t count) {
      if (is_whole && transfer(file.get(), static_cast<char*>(view.data) + first,
                               static_cast<std::size_t>(count), start + first) != count)
        is_whole = false;
    });
    start += byte_size(view);
  };
  for (const TensorSpec& spec : tensor_specs(problem)) {
    if (spec.is_output || spec.lies_in_k) continue;
    move(host.*spec.member);
    if (const TensorView& own = source.*spec.member; own && own.data != (host.*spec.member).data) move(own);
  }
  return is_whole;
}

/// Temporary files may lie in memory, and the case's other backends have yet to load.
bool has_room_for(double bytes, const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  return !error && 2 * bytes < static_cast<double>(space.available) &&
         8 * bytes < static_cast<double>(free_host_memory());
}

}  // namespace

SourceValues fill_shared_inputs(const Case& item, const TrialSettings& settings, const Tensors& host,
                                ThreadPool& pool) {
  const Problem& problem = item.problem;
  const double bytes = tensor_bytes(problem) + source_bytes(problem);
  if (settings.reference_folder.empty() || bytes < least_shared_bytes)
    return fill_inputs(item, settings.seed, host, pool);

  const std::string path =
      reference_file(settings.reference_folder, item, {.seed = settings.seed}, 0).string() + ".inputs";
  // A file that was cut short fails to be read.
  if (const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC)); file) {
    SourceValues source(problem, host);
    if (transfer_inputs(pread, file, problem, host, source.tensors(), pool)) return source;
  }
  SourceValues source = fill_inputs(item, settings.seed, host, pool);
  if (has_room_for(bytes, settings.reference_folder)) {
    // In order, so that a worker that dies here leaves no gap; and a file takes one write at a time anyway.
    ThreadPool one_thread(1);
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!transfer_inputs(pwrite, file, problem, host, source.tensors(), one_thread)) unlink(path.c_str());
  }
  return source;
}

}  // namespace sdpa
