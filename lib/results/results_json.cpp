#include "results/results_json.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/figures.hpp"
#include "results/parameters.hpp"
#include "results/provenance.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

constexpr std::string_view format_name = "sdpa-bench/results";

// Each record lists its keys once, for writing and reading alike.

template <typename Record, typename Type>
concept Is = std::same_as<std::remove_const_t<Record>, Type>;

/// One that is `left_out` is not written as null, since programs take each key beside it for a value.
enum class Key : std::uint8_t { optional, required, left_out };

template <typename Record>
void describe_figures(auto& record, const std::vector<RecordFigure<Record>>& figures, auto& keys) {
  for (const RecordFigure<Record>& figure : figures) {
    std::visit(
        [&]<typename Member>(Member member) {
          if constexpr (!std::is_same_v<Member, std::monostate>)
            keys(figure.name, record.*member,
                 std::is_same_v<Member, double Timing::*> ? Key::required : Key::optional);
        },
        figure.member);
  }
}

void describe(Is<Timing> auto& timing, auto& keys) {
  describe_figures(timing, timing_figures(), keys);
  keys("ci95_ms", timing.ci95_ms);
  keys("control_ms", timing.control_ms);
  keys("samples_ms", timing.samples_ms);
  keys.others(timing.figures);
}

void describe(Is<KernelTime> auto& kernel, auto& keys) {
  keys("name", kernel.name, Key::required);
  keys("launches", kernel.launches);
  keys("ms_per_call", kernel.ms_per_call, Key::required);
}

void describe(Is<Deviation> auto& deviation, auto& keys) {
  describe_figures(deviation, deviation_figures(), keys);
}

void describe(Is<GradientDeviation> auto& gradients, auto& keys) {
  keys("dq", gradients.dq, Key::left_out);
  keys("dk", gradients.dk, Key::left_out);
  keys("dv", gradients.dv, Key::left_out);
  keys("dmask", gradients.dmask, Key::left_out);
  keys("dsinks", gradients.dsinks, Key::left_out);
  keys("dx", gradients.dx, Key::left_out);
}

void describe(Is<Row> auto& row, auto& keys) {
  keys("id", row.id, Key::required);
  keys("case", row.item, Key::required);
  keys("backend", row.backend, Key::required);
  keys("selected", row.selected);
  keys("implementation", row.implementation);
  keys("device", row.device);
  keys("status", row.status, Key::required);
  keys("reasons", row.reasons);
  keys("warnings", row.warnings);
  keys("timing", row.timing);
  keys("kernels", row.kernels);
  describe_figures(row, row_figures(), keys);
  keys("deterministic", row.deterministic);
  keys("approximate", row.approximate);
  keys("deviation", row.deviation);
  keys("total_deviation", row.total_deviation);
  keys("lse_deviation", row.lse_deviation);
  keys("gradient_deviation", row.gradient_deviation);
  keys("saved_tensors", row.saved_tensors);
  keys("index", row.index);
  keys("shard", row.shard);
}

void describe(Is<Environment> auto& environment, auto& keys) {
  keys("sdpa_bench", environment.sdpa_bench);
  keys("device", environment.device);
  keys("emulated", environment.emulated);
  keys("threads", environment.threads);
  keys.others(environment.details);
}

template <typename Type>
constexpr bool is_optional = false;
template <typename Type>
constexpr bool is_optional<std::optional<Type>> = true;

struct Writer {
  Json object = Json::object();

  void operator()(const char* key, const auto& value, Key need = Key::optional) {
    if (Json written = write(value); need != Key::left_out || !written.is_null())
      object[key] = std::move(written);
  }

  void others(const auto& values) {
    for (const auto& [key, value] : values) object.emplace(key, write(value));
  }

  template <typename Type>
  static Json write(const Type& value) {
    if constexpr (is_optional<Type>) {
      return value ? write(*value) : Json();
    } else if constexpr (std::is_same_v<Type, double>) {
      return std::isfinite(value) ? Json(value)
                                  : Json(std::isnan(value) ? "nan" : (value > 0 ? "inf" : "-inf"));
    } else if constexpr (std::is_integral_v<Type> || std::is_same_v<Type, std::string>) {
      return value;
    } else if constexpr (std::is_same_v<Type, Status>) {
      return name_of(value);
    } else if constexpr (std::is_same_v<Type, Case>) {
      return case_to_json(value);
    } else if constexpr (std::ranges::range<Type>) {
      Json list = Json::array();
      for (const auto& element : value) list.push_back(write(element));
      return list;
    } else {
      Writer writer;
      describe(value, writer);
      if constexpr (std::is_same_v<Type, Environment>) {
        // As after a merge of parts whose counts differ.
        if (value.threads == 0) writer.object["threads"] = nullptr;
      }
      return std::move(writer.object);
    }
  }
};

/// Its message starts with the path to the fault.
struct PlacedError : InputError {
  PlacedError(const std::string& message, bool at_index) : InputError(message), starts_at_index(at_index) {}
  bool starts_at_index;
};

/// Puts one more step of the path in front of a message.
PlacedError within(const std::string& step, const InputError& error) {
  const auto* const placed = dynamic_cast<const PlacedError*>(&error);
  const char* const joint = placed == nullptr ? ": " : (placed->starts_at_index ? "" : ".");
  return {step + joint + error.what(), step.starts_with('[')};
}

[[noreturn]] void reject_json(const Json& value, std::string_view expected) {
  if (!value.is_structured()) reject(field_from_json(value), expected);
  throw InputError(fmt::format("got {}, expected {}", value.is_array() ? "a list" : "an object", expected));
}

FieldValue single_value(const Json& value) {
  if (value.is_structured()) reject_json(value, "a single value");
  return field_from_json(value);
}

double read_number(const Json& value) {
  if (value.is_number()) return value.get<double>();
  const auto number = value.is_string() ? parse_number(value.get_ref<const std::string&>()) : std::nullopt;
  if (!number) reject_json(value, "a number");
  return *number;
}

struct Reader {
  const Json& object;
  std::vector<std::string_view> known;

  void operator()(const char* key, auto& value, Key need = Key::optional) {
    known.emplace_back(key);
    const auto found = object.find(key);
    if (found == object.end() || found->is_null()) {
      if (need == Key::required) throw within(key, InputError("missing"));
      return;
    }
    try {
      read(*found, value);
    } catch (const InputError& error) {
      // The reader of a case gives that part of the path itself.
      if (known.back() == "case") throw PlacedError(error.what(), false);
      throw within(key, error);
    }
  }

  template <typename Value>
  void others(std::map<std::string, Value>& values) {
    for (const auto& [key, value] : object.items()) {
      if (value.is_structured() || value.is_null() || std::ranges::find(known, key) != known.end()) continue;
      if (std::is_same_v<Value, std::string> || value.is_number()) read(value, values[key]);
    }
  }

  template <typename Type>
  static void read(const Json& json, Type& value) {
    if constexpr (is_optional<Type>) {
      read(json, value.emplace());
    } else if constexpr (std::is_same_v<Type, double>) {
      value = read_number(json);
    } else if constexpr (std::is_same_v<Type, bool>) {
      value = as_boolean(single_value(json));
    } else if constexpr (std::is_integral_v<Type>) {
      value = static_cast<Type>(as_integer(single_value(json), 0, std::numeric_limits<Type>::max()));
    } else if constexpr (std::is_same_v<Type, std::string>) {
      value = to_text(single_value(json));
    } else if constexpr (std::is_same_v<Type, Status>) {
      value = static_cast<Status>(as_choice(single_value(json), status_names()));
    } else if constexpr (std::is_same_v<Type, Case>) {
      value = case_from_json(json);
    } else if constexpr (std::ranges::range<Type>) {
      read_list(json, value);
    } else {
      if (!json.is_object()) reject_json(json, "an object");
      Reader reader{json};
      describe(value, reader);
    }
  }

  static void read_list(const Json& json, auto& list) {
    if (!json.is_array()) reject_json(json, "a list");
    if constexpr (requires { list.resize(0); })
      list.reserve(json.size());
    else if (list.size() != json.size())
      throw InputError(fmt::format("got {} values, expected {}", json.size(), list.size()));
    for (std::size_t i = 0; i < json.size(); ++i) {
      if constexpr (requires { list.resize(0); }) list.emplace_back();
      try {
        read(json[i], list[i]);
      } catch (const InputError& error) {
        throw within(fmt::format("[{}]", i), error);
      }
    }
  }
};

/// Statistics take logarithms and medians of these.
void check_times(const Row& row) {
  if (!row.timing) return;
  const auto check = [](std::string_view key, double time) {
    if (!(time >= 0 && time < 1e15))
      throw PlacedError(fmt::format("timing.{}: got {}, expected a time, 0 or more", key, time), false);
  };
  check("mean_ms", row.timing->mean_ms);
  for (const double time : row.timing->control_ms) check("control_ms", time);
  for (const auto& repetition : row.timing->samples_ms) {
    if (repetition.empty()) throw PlacedError("timing.samples_ms: a repetition has no samples", false);
    for (const double time : repetition) check("samples_ms", time);
  }
}

/// Indents, but keeps a list of single values on one line.
void append_readable(std::string& text, const Json& value, std::size_t depth) {
  if (!value.is_structured() || value.empty() || (value.is_array() && !value[0].is_structured())) {
    text += dump_json(value);
    return;
  }
  text += value.is_array() ? '[' : '{';
  for (auto member = value.begin(); member != value.end(); ++member) {
    text += member == value.begin() ? "\n" : ",\n";
    text.append(2 * (depth + 1), ' ');
    if (value.is_object()) text += dump_json(member.key()) + ": ";
    append_readable(text, *member, depth + 1);
  }
  text += '\n';
  text.append(2 * depth, ' ');
  text += value.is_array() ? ']' : '}';
}

void check_format(const Json& root) {
  if (!root.is_object() || !root.contains("format") || root["format"] != format_name) {
    throw InputError(fmt::format(R"(not a results file: it lacks "format": "{}")", format_name));
  }
  std::int64_t version = 0;
  Reader{root}("version", version, Key::required);
  if (version > results_format_version) {
    throw InputError(
        fmt::format("written in format version {} by a newer sdpa-bench; this one reads up to version {}. "
                    "Upgrade sdpa-bench to read it",
                    version, results_format_version));
  }
}

/// For the end of a message: what cannot be read may well be sound, if a later release wrote it.
std::string advice_if_newer(const Json& root) {
  if (!root.contains("environment") || !root["environment"].contains("sdpa_bench")) return "";
  const Json& version = root["environment"]["sdpa_bench"];
  if (!version.is_string() || !is_newer_release(version.get<std::string>())) return "";
  return "\nIt was " + upgrade_advice(version.get<std::string>());
}

}  // namespace

Json row_to_json(const Row& row) {
  Json object = Writer::write(row);
  // They are read back from the backend's name.
  for (const auto& [name, value] : parameters_of(row.backend)) {
    const auto whole =
        value.find_first_not_of("-0123456789") == std::string::npos ? parse_integer(value) : std::nullopt;
    const auto number = parse_number(value);
    object["parameters"][name] =
        whole ? Json(*whole) : (number && std::isfinite(*number) ? Json(*number) : Json(value));
  }
  return object;
}

Row row_from_json(const Json& value) {
  Row row;
  Reader::read(value, row);
  check_times(row);
  return row;
}

std::string results_to_json(const Results& results) {
  Writer head;
  head("format", std::string(format_name));
  head("version", results_format_version);
  head("complete", results.complete);
  head("environment", results.environment);
  if (!results.shards.empty()) head("shards", results.shards);
  head.object["config"] = parse_json(results.config, "config");

  // Row by row, so that the tree of a whole sweep is never in memory.
  std::string text;
  append_readable(text, head.object, 0);
  text.resize(text.rfind('\n'));
  text += ",\n  \"results\": [";
  for (const Row& row : results.rows) {
    text += &row == results.rows.data() ? "\n    " : ",\n    ";
    append_readable(text, row_to_json(row), 2);
  }
  text += "\n  ]\n}\n";
  return text;
}

Results results_from_json(std::string text, std::string_view origin) {
  // Row by row, as they are written. A fault in one waits, since the file may be of another format.
  Results results;
  std::optional<InputError> faulty_row;
  const Json root = parse_json(std::move(text), origin, "results", [&](const Json& row) {
    try {
      if (!faulty_row) results.rows.push_back(row_from_json(row));
    } catch (const InputError& error) {
      faulty_row = within(fmt::format("results[{}]", results.rows.size()), error);
    }
  });
  try {
    check_format(root);
    Reader keys{root};
    keys("complete", results.complete);
    keys("environment", results.environment, Key::required);
    keys("shards", results.shards);
    if (!root.contains("results") || root["results"].is_null()) throw InputError("results: missing");
    if (!root["results"].is_array()) throw InputError("results: expected a list");
    if (faulty_row) throw InputError(*faulty_row);
    if (const auto config = root.find("config"); config != root.end() && config->is_object()) {
      results.config = dump_json(*config);
    }
    return results;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}{}", printable(origin), error.what(), advice_if_newer(root)));
  }
}

}  // namespace sdpa
