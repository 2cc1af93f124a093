#include "sweep/case_grid.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/dtype.hpp"
#include "core/validate.hpp"
#include "inputs/tensor_file.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

struct OpenFile {
  OpenFile(const std::string& path, Layout layout) : file(path, layout), hash(file.content_hash()) {}
  TensorFile file;
  std::string hash;
};

/// Makes one point of a grid at a time into a case.
class Resolver {
 public:
  Resolver(const CaseGrid& grid, std::filesystem::path folder) : grid_(grid), folder_(std::move(folder)) {
    for (const CaseField& field : case_fields()) {
      const auto found = grid.fields.find(field.name);
      axes_.push_back({&field, found == grid.fields.end() ? nullptr : &found->second});
    }
  }

  /// False after the last point.
  bool advance() {
    for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
      if (axis->given != nullptr && ++axis->index < axis->given->values.size()) return true;
      axis->index = 0;
    }
    return false;
  }

  /// Nothing for a cache that is skipped.
  std::optional<Case> resolve() {
    item_ = {};
    fixed_.clear();
    doubt_.reset();
    const OpenFile* const file = open_tensors();
    read_ragged();
    if (file != nullptr) at(axis_of("tensors"), [&] { file->file.check_lengths(item_.problem); });
    for (const Axis& axis : axes_) {
      if (axis.field->name != "tensors" && axis.field->name != "ragged") read(axis);
    }
    if (!item_.problem.mask) item_.problem.mask = generated_mask_shape(item_.mask, item_.problem);
    if (file != nullptr && item_.problem.embed_dim)
      fail("embed_dim makes a layer, whose input and weights are seeded, so it takes no tensors file");
    if (const auto fault = find_fault(item_.problem)) {
      // Any other fault is found with the first cache of the list, which is the dtype.
      if (!grid_.skips_unsuitable_caches || !item_.problem.kv_dtype)
        fail(fmt::format("{}: {}", case_id(item_), *fault));
      doubt_ = "kv_dtype all leaves out some cases: " + *fault;
      return std::nullopt;
    }
    if (file != nullptr) at(axis_of("tensors"), [&] { file->file.check_fits(item_.problem); });
    return std::move(item_);
  }

  /// About the last case.
  const std::optional<std::string>& doubt() const { return doubt_; }

 private:
  struct Axis {
    const CaseField* field;
    const GridField* given;
    std::size_t index = 0;

    /// Null stands for a field that is left out.
    const FieldValue* value() const {
      if (given == nullptr || std::holds_alternative<std::monostate>(given->values[index])) return nullptr;
      return &given->values[index];
    }
  };

  const Axis& axis_of(std::string_view name) const {
    return axes_[find_case_field(name) - case_fields().data()];
  }

  [[noreturn]] void fail(const std::string& message) const {
    throw CaseError(grid_.path.empty() ? message : fmt::format("{}: {}", grid_.path, message));
  }

  template <typename Step>
  void at(const Axis& axis, const Step& step) const {
    try {
      step();
    } catch (const InputError& error) {
      const std::string element = axis.given->is_list ? fmt::format("[{}]", axis.index) : "";
      const std::string user =
          axis.given->is_default && !grid_.path.empty() ? fmt::format(" (for {})", grid_.path) : "";
      throw CaseError(fmt::format("{}{}{}: {}", axis.given->path, element, user, error.what()));
    }
  }

  void fix(std::initializer_list<std::string_view> names, const char* source) {
    for (const std::string_view name : names) fixed_[name] = source;
  }

  const OpenFile* open_tensors() {
    const Axis& axis = axis_of("tensors");
    if (axis.value() == nullptr || to_text(*axis.value()).empty()) return nullptr;
    item_.tensors = std::filesystem::absolute(folder_ / to_text(*axis.value())).string();
    const OpenFile* file = nullptr;
    const Axis& layout = axis_of("tensors_layout");
    read(layout);
    at(axis, [&] {
      file = &files_.try_emplace({item_.tensors, item_.tensors_layout}, item_.tensors, item_.tensors_layout)
                  .first->second;
    });
    const auto is_given = [&](std::string_view name) {
      return axis_of(name).value() != nullptr && !axis_of(name).given->is_default;
    };
    if (layout.value() == nullptr && !is_given("heads") && !is_given("seq_len"))
      at(axis, [&] { file->file.check_layout_is_clear(); });
    item_.tensors_hash = file->hash;
    item_.problem = file->file.problem();
    constexpr const char* source = "the tensors file";
    fix({"batch", "heads", "kv_heads", "seq_len", "kv_len", "head_dim", "value_dim", "distribution"}, source);
    // FP8 is made from the file's values.
    Case asked;
    if (const Axis& dtype = axis_of("dtype"); dtype.value() != nullptr)
      at(dtype, [&] { dtype.field->set(asked, *dtype.value()); });
    if (!asked.problem.is_quantised()) fix({"dtype"}, source);
    if (item_.problem.alibi) fix({"alibi"}, source);
    if (item_.problem.sinks) fix({"sinks"}, source);
    if (item_.problem.top_k > 0) fix({"top_k"}, source);
    if (item_.problem.top_k_per_head) fix({"top_k_per_head"}, source);
    if (const auto& mask = item_.problem.mask) {
      item_.mask = mask->dtype == DType::boolean ? MaskKind::boolean : MaskKind::additive;
      fix({"mask"}, source);
    }
    return file;
  }

  void read_ragged() {
    const Axis& axis = axis_of("ragged");
    if (axis.value() != nullptr) at(axis, [&] { axis.field->set(item_, *axis.value()); });
    Problem& problem = item_.problem;
    if (!problem.ragged) return;
    problem.batch = std::ssize(problem.ragged->seq_lens);
    if (problem.batch == 0) fail("ragged has no lengths");
    problem.seq_len = std::ranges::max(problem.ragged->seq_lens);
    problem.kv_len = std::ranges::max(problem.ragged->kv_lens);
    fix({"batch", "seq_len", "kv_len"}, "ragged");
  }

  void read(const Axis& axis) {
    const CaseField& field = *axis.field;
    const auto fixed = fixed_.find(field.name);
    if (fixed == fixed_.end()) {
      if (axis.value() == nullptr) return take_default(field.name);
      return at(axis, [&] { field.set(item_, *axis.value()); });
    }
    if (axis.value() == nullptr || axis.given->is_default) return;
    at(axis, [&] {
      const FieldValue settled = field.get(item_);
      field.set(item_, *axis.value());
      if (std::holds_alternative<std::monostate>(settled))
        reject(*axis.value(), "none, as the data is the tensors file's");
      if (field.get(item_) != settled)
        reject(*axis.value(), fmt::format("{}, which {} sets", to_text(settled), fixed->second));
    });
  }

  void take_default(std::string_view name) {
    Problem& problem = item_.problem;
    if (name == "seq_len") read(axis_of("documents"));
    if (name == "seq_len" && problem.documents) {
      problem.seq_len = std::reduce(problem.documents->lengths.begin(), problem.documents->lengths.end());
      return;
    }
    if (name == "head_dim") read(axis_of("embed_dim"));
    if (name == "head_dim" && problem.embed_dim) {
      if (*problem.embed_dim % problem.heads != 0)
        fail(fmt::format("heads ({}) does not divide embed_dim ({}), so head_dim is required", problem.heads,
                         *problem.embed_dim));
      problem.head_dim = *problem.embed_dim / problem.heads;
      return;
    }
    if (name == "seq_len" || name == "head_dim") fail(fmt::format("{} is required", name));
    if (name == "kv_heads") problem.kv_heads = problem.heads;
    if (name == "kv_len") problem.kv_len = problem.seq_len;
    if (name == "value_dim") problem.value_dim = problem.head_dim;
  }

  const CaseGrid& grid_;
  std::filesystem::path folder_;
  std::vector<Axis> axes_;
  std::map<std::pair<std::string, Layout>, OpenFile> files_;
  std::optional<std::string> doubt_;
  Case item_;
  std::map<std::string_view, const char*> fixed_;  ///< The fields that something else sets, and what.
};

}  // namespace

void list_all_caches(CaseGrid& grid) {
  const auto found = grid.fields.find("kv_dtype");
  const auto is_all = [](const FieldValue& value) { return lowercase(trim(to_text(value))) == "all"; };
  if (found == grid.fields.end() || std::ranges::none_of(found->second.values, is_all)) return;
  GridField& field = found->second;
  if (field.values.size() > 1) throw InputError(field.path + ": all is every type, so it stands alone");
  field.values = {std::string("dtype")};
  for (const DType cache : cache_dtypes) field.values.emplace_back(std::string(name_of(cache)));
  field.is_list = false;
  grid.skips_unsuitable_caches = true;
}

double case_count(const CaseGrid& grid) {
  double count = 1;
  for (const auto& [name, field] : grid.fields) count *= static_cast<double>(field.values.size());
  return count;
}

double expanded_bytes(const CaseGrid& grid) {
  double each = 0;
  for (const auto& [name, field] : grid.fields) {
    std::size_t all_values = 0;
    for (const FieldValue& value : field.values) {
      if (const auto* text = std::get_if<std::string>(&value)) all_values += text->size();
      if (const auto* ragged = std::get_if<Ragged>(&value))
        all_values += 2 * sizeof(std::int64_t) * ragged->seq_lens.size();
      if (const auto* documents = std::get_if<Documents>(&value))
        all_values += sizeof(std::int64_t) * documents->lengths.size();
    }
    each += static_cast<double>(all_values) / static_cast<double>(field.values.size());
  }
  return each * case_count(grid);
}

void expand(const CaseGrid& grid, const std::filesystem::path& folder, const std::function<void(Case)>& add,
            std::set<std::string>& warnings) {
  Resolver resolver(grid, folder);
  do {
    if (auto item = resolver.resolve()) add(std::move(*item));
    if (resolver.doubt()) warnings.insert(*resolver.doubt());
  } while (resolver.advance());
}

}  // namespace sdpa
