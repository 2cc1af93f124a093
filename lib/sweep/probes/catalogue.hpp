// What the lists of edge cases are written with.
#pragma once

#include "core/dtype.hpp"
#include "core/validate.hpp"
#include "sweep/probes/probes.hpp"

namespace sdpa {

/// Sets each element for which value(head, row, column) gives one.
inline void set_elements(
    const TensorView& view,
    const std::function<std::optional<double>(std::int64_t, std::int64_t, std::int64_t)>& value) {
  const auto [batch, heads, rows, columns] = view.shape;
  for (std::int64_t index = 0; index < batch * heads * rows; ++index) {
    const std::int64_t head = index / rows % heads;
    const std::int64_t offset = row_offset(view, index / rows / heads, head, index % rows);
    for (std::int64_t column = 0; column < columns; ++column) {
      if (const auto given = value(head, index % rows, column))
        store_element(view.data, view.dtype, offset + column, *given);
    }
  }
}

inline void set_all(const TensorView& view, double value) {
  set_elements(view, [=](auto...) { return value; });
}

class Catalogue {
 public:
  Catalogue(DType dtype, Pass pass) : dtype_(dtype), pass_(pass) {}

  /// The reference is good until the next call.
  Case& add(std::string name, std::int64_t heads, std::int64_t seq_len, std::int64_t kv_len,
            std::int64_t head_dim, Edit edit = {}) {
    const Problem problem{.heads = heads,
                          .kv_heads = heads,
                          .seq_len = seq_len,
                          .kv_len = kv_len,
                          .head_dim = head_dim,
                          .value_dim = head_dim,
                          .dtype = dtype_,
                          .pass = pass_};
    return probes_.emplace_back(Case{std::move(name), problem}, std::move(edit)).item;
  }

  std::vector<Probe> finish() {
    for (Probe& probe : probes_) probe.fit_mask();
    // Such as a quantised cache in a backward pass.
    std::erase_if(probes_, [](const Probe& probe) { return find_fault(probe.item.problem).has_value(); });
    return std::move(probes_);
  }

 private:
  DType dtype_;
  Pass pass_;
  std::vector<Probe> probes_;
};

}  // namespace sdpa
