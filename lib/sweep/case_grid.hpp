// One entry of a sweep file: lists of values, which multiply into cases.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "core/case_fields.hpp"
#include "support/errors.hpp"

namespace sdpa {

struct GridField {
  std::vector<FieldValue> values;
  std::string path;  ///< In the JSON, for messages.
  bool is_list = false;
  bool is_default =
      false;  ///< It came from the top level, so a case's tensors or ragged lengths overrule it.
};

struct CaseGrid {
  std::string path;
  std::map<std::string, GridField, std::less<>> fields;
  bool skips_unsuitable_caches = false;
  /// For overrides: the --filter that goes with them. They need not suit an entry that it leaves out by name.
  std::optional<std::string> filter;
};

/// A point of a grid is no case.
struct CaseError : InputError {
  using InputError::InputError;
};

/// Where kv_dtype is "all", lists every type of cache; a case then gets those that suit it.
void list_all_caches(CaseGrid& grid);

double case_count(const CaseGrid& grid);
/// Roughly what the expanded cases take, since each has its own copy of a name or a list of lengths.
double expanded_bytes(const CaseGrid& grid);

/// Calls `add` for each case, with the later of case_fields() varying fastest. Relative `tensors` paths start
/// from `folder`. Throws a CaseError that starts with the JSON path at fault.
void expand(const CaseGrid& grid, const std::filesystem::path& folder, const std::function<void(Case)>& add,
            std::set<std::string>& warnings);

}  // namespace sdpa
