#include "run/availability.hpp"

#include <future>
#include <map>

#include "support/errors.hpp"

namespace sdpa {
namespace {

/// Backends that one worker opens in turn.
using BackendQueue = std::vector<Row*>;

void open_in_turn(std::span<Row* const> rows, const Setup& setup) {
  std::optional<Contender> contender;
  for (; !rows.empty(); rows = rows.subspan(1)) {
    Row& row = *rows.front();
    const std::string name = row.backend;
    try {
      if (!contender || !contender->open_next(name)) {
        BackendSpec spec = backend_spec(name, setup.backends);
        // Where there is no Python, a worker of our own says so for one backend.
        for (std::size_t next = 1; next < rows.size() && !spec.factory; ++next)
          spec.command.back() += ',' + rows[next]->backend;
        const bool serves_the_rest = !spec.factory;
        row = contender.emplace(std::move(spec), setup.workers).availability();
        if (!serves_the_rest) contender.reset();
      } else {
        row = contender->availability();
      }
    } catch (const InputError& error) {
      row = {.status = Status::unsupported, .reasons = {error.what()}};
      contender.reset();
    }
    row.backend = name;
  }
}

}  // namespace

std::vector<Row> survey_built_in_backends(const Setup& setup) {
  std::vector<Row> rows;
  for (const std::string& name : built_in_backend_names()) rows.push_back({.backend = name});
  // Importing PyTorch takes longer than all the rest, so it is done once for each interpreter, and meanwhile.
  std::map<std::string, BackendQueue> on_pytorch;
  BackendQueue others;
  for (Row& row : rows) {
    const bool needs_pytorch = row.backend.starts_with("torch:") || row.backend.starts_with("layer:");
    (needs_pytorch ? on_pytorch[setup.backends.python_of(row.backend)] : others).push_back(&row);
  }
  auto importing = std::async(setup.workers.sole_worker ? std::launch::deferred : std::launch::async, [&] {
    for (const auto& [python, queue] : on_pytorch) open_in_turn(queue, setup);
  });
  for (Row* const row : others) open_in_turn({&row, 1}, setup);
  importing.get();
  return rows;
}

}  // namespace sdpa
