#include "report/charts/facets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "report/wording.hpp"

namespace sdpa::charts {
namespace {

using Names = std::vector<std::string_view>;

/// For kv_len: whether it keeps its distance from seq_len throughout.
bool keeps_product(const ChartData& data, std::string_view swept) {
  const auto product = [&](const ChartCase& one_case) {
    const Problem& problem = one_case.first().item.problem;
    const auto times = [](double left, double right) { return left * right; };
    if (swept == "kv_len") return static_cast<double>(problem.kv_len - problem.seq_len);
    return swept == "seq_len" ? times(problem.batch, problem.seq_len)
                              : times(problem.heads, problem.head_dim);
  };
  return std::ranges::adjacent_find(data.cases, std::not_equal_to{}, product) == data.cases.end();
}

/// The fields that could be moving with the swept one, going by this case: by default, as kv_len does with
/// seq_len, or to keep the tokens or the model's width the same throughout.
Names possible_followers(std::string_view swept, const Problem& problem, bool constant_product) {
  Names names;
  const auto add = [&](std::string_view leader, std::string_view follower, bool holds) {
    if (swept == leader && holds) names.push_back(follower);
  };
  add("seq_len", "kv_len", problem.kv_len == problem.seq_len);
  add("seq_len", "batch", constant_product);
  add("kv_len", "seq_len", problem.kv_len == problem.seq_len && constant_product);
  add("heads", "kv_heads", problem.kv_heads == problem.heads);
  add("head_dim", "value_dim", problem.value_dim == problem.head_dim);
  add("head_dim", "scale", !problem.scale);
  add("head_dim", "heads", constant_product);
  add("head_dim", "kv_heads", problem.kv_heads == problem.heads && constant_product);
  return names;
}

/// A key for each line that the case could lie on: one for each subset of `followers`, the empty one first.
std::vector<std::string> lines_through(const Case& item, const CaseField& swept, const Names& followers,
                                       bool by_name) {
  std::vector<std::string> keys(std::size_t{1} << followers.size(), mask_name(item) + '\n');
  for (const CaseField& field : case_fields()) {
    if (&field == &swept || (field.name == "name" && !by_name)) continue;
    const std::string text = to_text(field.get(item));
    const auto bit = std::ranges::find(followers, field.name) - followers.begin();
    for (std::size_t subset = 0; subset < keys.size(); ++subset)
      keys[subset] += ((subset >> bit & 1) != 0 ? "" : text) + '\n';
  }
  return keys;
}

/// One case cannot tell whether kv_len follows seq_len or only meets it there, so each joins the longest line
/// that the whole sweep offers it.
std::vector<Facet> split_into_facets(const ChartData& data, const CaseField& swept, bool by_name) {
  const bool constant_product = keeps_product(data, swept.name);
  struct Line {
    std::size_t length = 0;
    std::optional<std::size_t> facet;
  };
  std::map<std::string, Line> lines;
  std::vector<std::vector<Line*>> choices;
  for (const ChartCase& one_case : data.cases) {
    const Case& item = one_case.first().item;
    const Names followers = possible_followers(swept.name, item.problem, constant_product);
    choices.emplace_back();
    for (const std::string& key : lines_through(item, swept, followers, by_name))
      ++choices.back().emplace_back(&lines[key])->length;
  }
  std::vector<Facet> facets;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    Line& line = **std::ranges::max_element(choices[i], {}, &Line::length);
    if (!line.facet) {
      line.facet = facets.size();
      facets.emplace_back();
    }
    facets[*line.facet].push_back(&data.cases[i]);
  }
  return facets;
}

}  // namespace

std::vector<Facet> facets_for(const ChartData& data, const CaseField& swept) {
  // Names divide the panels, unless every case has its own.
  auto facets = split_into_facets(data, swept, true);
  return facets.size() < data.cases.size() ? facets : split_into_facets(data, swept, false);
}

std::string facet_title(const ChartData& data, const Facet& facet, const CaseField& swept) {
  // The id hides these behind the swept field, as in "h8/2", so the words that the cases share lack them.
  constexpr std::pair<std::string_view, std::string_view> hidden[] = {{"heads", "kv_heads"},
                                                                      {"kv_heads", "heads"},
                                                                      {"head_dim", "value_dim"},
                                                                      {"value_dim", "head_dim"},
                                                                      {"head_dim", "scale"}};
  std::vector<std::string> words;
  for (const auto& [leader, name] : hidden) {
    if (leader != swept.name || facet.size() == 1) continue;
    const CaseField& field = *find_case_field(name);
    const FieldValue value = field.get(facet[0]->first().item);
    const auto agrees = [&](const ChartCase& one_case) { return field.get(one_case.first().item) == value; };
    if (std::ranges::all_of(facet, [&](const ChartCase* member) { return agrees(*member); }) &&
        !std::ranges::all_of(data.cases, agrees)) {
      words.push_back(fmt::format("{}={}", name, to_text(value)));
    }
  }
  return data.label_of(facet, words);
}

}  // namespace sdpa::charts
