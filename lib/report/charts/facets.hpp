// Which cases lie on one line when a field is swept.
#pragma once

#include "core/case_fields.hpp"
#include "report/charts/chart_data.hpp"

namespace sdpa::charts {

using Facet = std::vector<const ChartCase*>;

/// The cases of a facet differ only in the swept field and in those that move with it.
std::vector<Facet> facets_for(const ChartData& data, const CaseField& swept);

/// What sets it apart from the other facets.
std::string facet_title(const ChartData& data, const Facet& facet, const CaseField& swept);

}  // namespace sdpa::charts
