// The one list of case fields. Sweep files, results, CSV columns, ids and plot axes all go through it.
#pragma once

#include <string_view>
#include <vector>

#include "core/case.hpp"
#include "core/field_value.hpp"

namespace sdpa {

struct CaseField {
  std::string_view name;
  /// An option joins the id when it differs from its default. The others are the name, shapes, dtype,
  /// file and calls.
  bool is_option;
  /// The resolved value. Setting it again gives the same case.
  FieldValue (*get)(const Case& item);
  /// Checks this field alone, and throws as the readings of field_value.hpp do.
  void (*set)(Case& item, const FieldValue& value);
  /// The values that `check` searches, the plainest first, with spaces between them. `|` ends a class, of
  /// which it covers pairs, and `||` also a band, of which it covers triples. `!` marks a value that models
  /// often have. `4*kv_heads` and `kv_len-1` follow a size. Empty for a field that is not searched.
  std::string classes{};
  /// For --help, completion and the schema: what it means, and its values if they are words.
  std::string_view help{};
  std::vector<std::string> words{};
};

/// In the order in which they must be set: `causal` and `scale` read the shapes, and `kv_dtype` the dtype.
const std::vector<CaseField>& case_fields();
/// Null if there is none of that name.
const CaseField* find_case_field(std::string_view name);
std::vector<std::string> case_field_names();
/// Whether it is an option, and differs from its default.
bool is_set(const CaseField& field, const Case& item);

}  // namespace sdpa
