#include "worker/protocol.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/encodings/json.hpp"
#include "results/results_json.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

/// Raised by what an earlier release cannot ignore, such as a new Step. A worker answers in the version in
/// which it is asked, so a later one must go on speaking this one.
constexpr int protocol_version = 1;

std::optional<std::string> version_fault(const Json& message, std::string_view sender,
                                         std::string_view reader) {
  const int version = message.value("protocol", 1);
  if (version <= protocol_version) return std::nullopt;
  return fmt::format(
      "the {} speaks version {} of the worker protocol, and the {} only up to {}; use `run` and `compare` "
      "for these two releases",
      sender, version, reader, protocol_version);
}

/// Paths go as bytes, since they need not be UTF-8.
std::vector<std::uint8_t> bytes_of(const std::string& path) { return {path.begin(), path.end()}; }

std::string path_of(const Json& list) {
  const auto bytes = list.get<std::vector<std::uint8_t>>();
  return {bytes.begin(), bytes.end()};
}

/// A field that this release does not know is dropped in reading, and the rest would be another case.
Case read_case(const Json& message) {
  const std::string id = message.value("id", "");
  const auto refusal = [&](std::string_view why) {
    return Unsupported({fmt::format("this release of sdpa-bench does not know the case {}: {}", id, why)});
  };
  Case item;
  try {
    item = case_from_json(message["case"]);
  } catch (const InputError& error) {
    throw refusal(error.what());
  }
  item.tensors = path_of(message.at("tensors_path"));
  item.mask_file = path_of(message.value("mask_path", Json::array()));
  if (message.contains("mask")) item.problem.mask = MaskShape{message["mask"].at(0), message["mask"].at(1)};
  if (!id.empty() && case_id(item) != id) throw refusal("it would run " + case_id(item));
  return item;
}

}  // namespace

std::string encode(const Request& request) {
  const TrialSettings& settings = request.settings;
  Json message{{"protocol", protocol_version},
               {"step", request.step},
               {"device", {request.device.kind, request.device.index}},
               {"threads", request.threads},
               {"iterations", request.iterations},
               {"timer", request.timer},
               {"name", request.name}};
  if (request.step == Step::assess || request.step == Step::load) {
    message["id"] = case_id(request.item);
    message["case"] = case_to_json(request.item);
    message["tensors_path"] = bytes_of(request.item.tensors);
    message["mask_path"] = bytes_of(request.item.mask_file);
    if (const auto& mask = request.item.problem.mask) message["mask"] = {mask->dtype, mask->shape};
    message["settings"] = {{"seed", settings.seed},
                           {"check", settings.check},
                           {"cache", settings.timer.cache},
                           {"cuda_graph", settings.timer.cuda_graph},
                           {"timer", settings.timer.kind},
                           {"warmup", settings.warmup},
                           {"warmup_ms", settings.warmup_ms},
                           {"times_control", settings.times_control},
                           {"memory_limit", settings.memory_limit},
                           {"save_path", bytes_of(settings.save_path)},
                           {"repeat_ms", settings.repeat_ms},
                           {"reference_folder", bytes_of(settings.reference_folder)}};
    if (settings.tolerance) message["settings"]["tolerance"] = *settings.tolerance;
  }
  return dump_json(message) + '\n';
}

Request decode_request(std::string_view line) {
  const Json message = Json::parse(line);
  if (const auto fault = version_fault(message, "supervisor", "worker")) throw InputError(*fault);
  Request request{.step = message.at("step"),
                  .device = {message.at("device").at(0), message.at("device").at(1)},
                  .threads = message.at("threads"),
                  .iterations = message.at("iterations"),
                  .timer = message.value("timer", TimerKind::events),
                  .name = message.value("name", "")};
  if (!message.contains("case")) return request;
  request.item = read_case(message);
  const Json& settings = message.at("settings");
  request.settings = {
      .seed = settings.at("seed"),
      .check = settings.at("check"),
      .timer = {settings.at("cache"), settings.at("cuda_graph"), settings.value("timer", TimerKind::events)},
      .warmup = settings.at("warmup"),
      .warmup_ms = settings.at("warmup_ms"),
      .times_control = settings.value("times_control", true),
      .memory_limit = settings.at("memory_limit"),
      .save_path = path_of(settings.at("save_path")),
      .repeat_ms = settings.value("repeat_ms", 0.0),
      .reference_folder = path_of(settings.value("reference_folder", Json::array()))};
  if (settings.contains("tolerance")) request.settings.tolerance = settings["tolerance"].get<double>();
  return request;
}

std::string encode(const Reply& reply) {
  const DeviceInfo& device = reply.device;
  Json message{{"protocol", protocol_version},
               {"row", row_to_json(reply.row)},
               {"misplaces_non_finite", reply.row.misplaces_non_finite},
               {"running", reply.running},
               {"timed", reply.timed},
               {"tainted", reply.tainted},
               {"bytes", reply.bytes},
               {"free_bytes", reply.free_bytes},
               {"times_ms", reply.times_ms},
               {"timer", reply.timer},
               {"device",
                {{"name", device.name},
                 {"emulated", device.emulated},
                 {"details", device.details},
                 {"peak_flops", device.peak_flops}}}};
  if (device.peak_bytes_per_second)
    message["device"]["peak_bytes_per_second"] = *device.peak_bytes_per_second;
  if (reply.input_error) message["input_error"] = *reply.input_error;
  return dump_json(message) + '\n';
}

Reply decode_reply(std::string_view line) {
  const Json message = Json::parse(line);
  if (auto fault = version_fault(message, "worker", "supervisor")) return {.input_error = std::move(fault)};
  const Json& device = message.at("device");
  Reply reply{
      .row = row_from_json(message.at("row")),
      .running = message.at("running"),
      .timed = message.at("timed"),
      .tainted = message.at("tainted"),
      .device = {device.at("name"), device.at("emulated"), device.at("details"), device.at("peak_flops")},
      .bytes = message.at("bytes"),
      .free_bytes = message.at("free_bytes"),
      .times_ms = message.at("times_ms"),
      .timer = message.value("timer", TimerKind::events)};
  reply.row.misplaces_non_finite = message.value("misplaces_non_finite", false);
  if (device.contains("peak_bytes_per_second"))
    reply.device.peak_bytes_per_second = device["peak_bytes_per_second"].get<double>();
  if (message.contains("input_error")) reply.input_error = message["input_error"].get<std::string>();
  return reply;
}

}  // namespace sdpa
