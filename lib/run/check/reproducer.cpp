#include "run/check/reproducer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/case_fields.hpp"
#include "core/encodings/json.hpp"
#include "device/cpu_device.hpp"
#include "inputs/case_tensors.hpp"
#include "inputs/generate.hpp"
#include "inputs/tensor_file.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace sdpa {
namespace {

std::filesystem::path unused_stem(const std::filesystem::path& folder, std::string backend) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    throw InputError(fmt::format("cannot create {}: {}", printable(folder.string()), error.message()));
  std::ranges::replace_if(
      backend, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; }, '-');
  for (int number = 1;; ++number) {
    std::filesystem::path stem = folder / fmt::format("{}-{}", backend.substr(0, 100), number);
    if (!std::filesystem::exists(stem.string() + ".json") &&
        !std::filesystem::exists(stem.string() + ".safetensors"))
      return stem;
  }
}

/// The shapes, and the options that are set.
Json brief_case(const Case& item) {
  Json fields = Json::object();
  for (const CaseField& field : case_fields()) {
    const FieldValue value = field.get(item);
    if (field.is_option ? is_set(field, item) : value != FieldValue() && field.name != "calls")
      fields[std::string(field.name)] = field_to_json(value);
  }
  if (!item.tensors.empty())
    fields["tensors_layout"] = field_to_json(find_case_field("tensors_layout")->get(item));
  return fields;
}

}  // namespace

Case materialize(const Probe& probe, std::uint64_t seed, const std::filesystem::path& tensors_path) {
  if (!probe.has_special_inputs()) return probe.item;
  // A file's tensors are packed.
  Case item = probe.item;
  item.problem.view = View::packed;
  ThreadPool pool(1);
  const std::unique_ptr<Device> host = open_cpu_device(pool);
  const CaseTensors tensors(item.problem, *host);
  const SourceValues source = fill_inputs(item, seed, tensors.on_host(), pool, probe.all_edits());
  save_tensors(tensors_path, item.problem, tensors.on_host(), source.tensors(), pool, /*with_outputs=*/false);
  item.problem.view = probe.item.problem.view;
  if (item.mask == MaskKind::padding) item.mask = MaskKind::boolean;
  item.tensors = std::filesystem::absolute(tensors_path);
  item.tensors_hash = TensorFile(item.tensors).content_hash();
  return item;
}

std::filesystem::path write_reproducer(const CheckFinding& finding, const WorkerOptions& workers,
                                       std::uint64_t seed, const std::filesystem::path& folder) {
  const Row& failure = finding.row;
  const std::string stem = unused_stem(folder, failure.backend);
  Json cases = Json::array();
  for (const Probe& call : finding.calls) {
    const bool is_last = cases.size() + 1 == finding.calls.size();
    Case item = materialize(
        call, seed,
        fmt::format("{}{}.safetensors", stem, is_last ? "" : fmt::format("-before-{}", cases.size() + 1)));
    if (call.has_special_inputs()) item.tensors = std::filesystem::path(item.tensors).filename();
    // A sweep runs a case once, unless its names differ.
    if (finding.calls.size() > 1) item.name = fmt::format("call {}", cases.size() + 1);
    cases.push_back(brief_case(item));
  }
  const Json sweep{{"title", fmt::format("A reproducer for {}", failure.backend)},
                   {"description", join(failure.reasons, "\n")},
                   {"backends", {failure.backend}},
                   {"device", name_of(workers.device)},
                   {"threads", workers.threads},
                   {"seed", seed},
                   {"timing", {{"warmup", 0}, {"warmup_ms", 0}, {"iterations", 1}, {"repetitions", 1}}},
                   {"cases", cases}};
  replace_file(stem + ".json", dump_json(sweep, 2) + '\n');
  return stem + ".json";
}

}  // namespace sdpa
