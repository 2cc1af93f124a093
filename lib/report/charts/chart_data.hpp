// Rows of one or more runs, arranged for drawing. It points into the runs, which must outlive it.
#pragma once

#include <string>
#include <vector>

#include "results/results.hpp"

namespace sdpa::charts {

/// A backend, or a backend in one run where several runs have it.
struct Series {
  std::string backend;
  std::string label;
  std::string_view colour;
  std::size_t shape = 0;  ///< Says the same as the colour, for those who cannot tell colours apart.
  std::size_t run = 0;    ///< Later runs of a backend are drawn hollow and dashed.
};

struct Entry {
  const Row* row;
  std::size_t series;
};

struct ChartCase {
  std::vector<Entry> entries;  ///< Never empty.

  const Row& first() const { return *entries[0].row; }
};

struct ChartData {
  std::vector<Series> series;
  std::vector<ChartCase> cases;
  /// The words of the id that all cases share, which a case's own label can then leave out.
  std::vector<std::string> shared_words;
  std::string conditions;
  bool is_of_a_model = false;  ///< So that the cases add up.
  std::string title;           ///< The user's, if any. A chart's own then goes under it.

  /// The name and the words of the id that these cases share with each other, but not with all; then
  /// those of `more_words` that it still lacks.
  std::string label_of(const std::vector<const ChartCase*>& group,
                       const std::vector<std::string>& more_words = {}) const;
  /// For a tooltip.
  std::string describe(const Entry& entry, const std::string& value) const;
};

ChartData arrange(const std::vector<NamedResults>& runs);

}  // namespace sdpa::charts
