#include "run/mask_function.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "backends/plugins/python_command.hpp"
#include "core/case_fields.hpp"
#include "inputs/mask_bits.hpp"
#include "run/contenders/interruption.hpp"
#include "support/errors.hpp"
#include "support/hash.hpp"
#include "support/spawn.hpp"

namespace sdpa {
namespace {

/// As a tensor it has a byte for each: 65,536 queries by as many keys.
constexpr double most_mask_entries = 0x1p32;
constexpr int mask_channel = 3;

}  // namespace

MaskFunction::MaskFunction(PluginArgument function, const std::string& python, double timeout_seconds)
    : function_(std::move(function)), timeout_seconds_(std::max(timeout_seconds, 60.0)) {
  std::vector<std::string> command;
  try {
    command = python_command(python, {"--evaluate-mask", function_.file, function_.function});
  } catch (const Unsupported& refusal) {
    fail(refusal.what());
  }
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_file_error("run", command[0]);
  channel_ = Descriptor(ends[0]);
  // What it prints must not mix with our tables.
  process_ = spawn(command, {{mask_channel, Descriptor(ends[1]).get()}, {STDOUT_FILENO, STDERR_FILENO}});
  receive_outcome("");
  receive(varies_);
}

MaskFunction::~MaskFunction() {
  kill(-process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

const std::vector<std::string>& MaskFunction::rival_fields() {
  static const std::vector<std::string> fields{"mask", "block_sparsity", "top_k"};
  return fields;
}

void MaskFunction::fail(std::string_view why) const {
  throw InputError(fmt::format("--mask-mod {}: {}", printable(function_.function), why));
}

void MaskFunction::receive(std::span<std::uint8_t> bytes) {
  while (!bytes.empty()) {
    std::array<pollfd, 2> sources{{{channel_.get(), POLLIN, 0}, {interruption_descriptor(), POLLIN, 0}}};
    const int ready =
        poll(sources.data(), sources.size(), static_cast<int>(std::min(timeout_seconds_ * 1000, 2e9)));
    throw_if_interrupted();
    if (ready < 0) continue;
    if (ready == 0) {
      kill(-process_, SIGKILL);
      fail(fmt::format("it gave no answer in {} s", timeout_seconds_));
    }
    const ssize_t count = read(channel_.get(), bytes.data(), bytes.size());
    if (count <= 0) fail("its Python process ended");
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void MaskFunction::receive_outcome(std::string_view where) {
  std::string error;
  for (std::array<std::uint8_t, 1> letter{}; receive(letter), letter[0] != 0;)
    error += static_cast<char>(letter[0]);
  if (!error.empty()) fail(fmt::format("{}{}", where, error));
}

Extents MaskFunction::shape_for(const Case& item) const {
  const Problem& problem = item.problem;
  for (const std::string& name : rival_fields()) {
    if (is_set(*find_case_field(name), item))
      fail(fmt::format("{} sets {} too; leave that out, or write it into the function", case_id(item), name));
  }
  if (problem.mask) fail(fmt::format("the tensors file of {} has a mask too", case_id(item)));
  Extents shape{problem.batch, problem.heads, problem.seq_len, problem.kv_len};
  double entries = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (varies_[axis] == 0) shape[axis] = 1;
    entries *= static_cast<double>(axis == 3 ? std::max<std::int64_t>(shape[axis], 8) : shape[axis]);
  }
  if (entries > most_mask_entries) {
    fail(fmt::format("for {} its mask has the shape {}, or {:.3g} entries; the limit is 2^32", case_id(item),
                     shape, entries));
  }
  return shape;
}

void MaskFunction::evaluate(Case& item) {
  const Extents shape = shape_for(item);
  const std::string where = fmt::format("for {}, ", case_id(item));
  MaskBits bits(shape);
  // Some million entries at a time, since the function's own temporaries have eight bytes for each.
  const std::int64_t step = std::max<std::int64_t>((1 << 21) / shape[3], 1);
  std::vector<std::uint8_t> entries;
  for (std::int64_t first = 0; first < bits.rows(); first += step) {
    const std::int64_t count = std::min(step, bits.rows() - first);
    const std::string request = fmt::format("{} {} {}\n", fmt::join(shape, " "), first, count);
    send(channel_.get(), request.data(), request.size(), MSG_NOSIGNAL);
    receive_outcome(where);
    entries.resize(static_cast<std::size_t>(count * shape[3]));
    receive(entries);
    for (std::int64_t row = 0; row < count; ++row)
      bits.set_row(first + row, std::span(entries).subspan(row * shape[3], shape[3]));
  }
  // By its entries and not its code: an edit elsewhere in the file changes no id, and one to a table that it
  // reads does.
  Hash hash;
  hash.add(fmt::to_string(shape));
  hash.add(bits.bytes());
  item.problem.mask = {DType::boolean, shape};
  item.problem.work_under_mask = bits.work_in(item.problem);
  item.mask_mod = fmt::format("{}:{}", function_.function, hash.hex());
  item.mask_file = folder_.path() / hash.hex();
  if (!std::filesystem::exists(item.mask_file) &&
      !(std::ofstream(item.mask_file, std::ios::binary) << bits.bytes()).flush())
    throw_file_error("write", item.mask_file);
}

void MaskFunction::apply(std::span<Case> cases) {
  for (const Case& item : cases) shape_for(item);
  for (Case& item : cases) evaluate(item);
}

void MaskFunction::forget_masks() {
  for (const auto& entry : std::filesystem::directory_iterator(folder_.path())) {
    if (entry.path().filename().string().size() == Hash().hex().size()) std::filesystem::remove(entry);
  }
}

Case without_mask_function(Case item) {
  if (item.mask_mod.empty()) return item;
  item.mask_mod.clear();
  item.mask_file.clear();
  item.problem.mask.reset();
  item.problem.work_under_mask.reset();
  return item;
}

}  // namespace sdpa
