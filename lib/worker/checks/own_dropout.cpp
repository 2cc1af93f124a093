#include "worker/checks/own_dropout.hpp"

#include <algorithm>
#include <cmath>

#include "inputs/generate.hpp"

namespace sdpa {
namespace {

/// Whether two independent masks would agree in all that the output shows by a chance of under 1e-9.
bool shows_enough_draws(const std::vector<std::vector<reference::Draw>>& draws, double rate) {
  double seen = 0;
  for (const auto& row : draws)
    seen += static_cast<double>(std::ssize(row) - std::ranges::count(row, reference::Draw::unseen));
  return std::pow(rate * rate + (1 - rate) * (1 - rate), seen) < 1e-9;
}

}  // namespace

void check_own_dropout(KernelCalls& calls, Examiner& examiner, const TrialSettings& settings,
                       bool is_given_seed) {
  reference::write_revealing_values(calls.problem(), calls.host());
  const auto draws_of_a_call = [&] {
    calls.send_inputs();
    calls.run();
    examiner.judge(
        {.depth = settings.check, .when = "on a V that shows its dropout mask: ", .reveals_mask = true});
    return examiner.is_ok() ? dynamic_cast<Judge&>(examiner.reference()).rows().draws()
                            : std::vector<std::vector<reference::Draw>>();
  };
  const auto first = draws_of_a_call();
  if (!is_given_seed && shows_enough_draws(first, calls.problem().dropout) && draws_of_a_call() == first)
    examiner.condemn("its dropout mask is the same in every call");
  examiner.row().warnings.emplace_back(
      "deviation is not applicable: it draws its own dropout mask, and is judged on a V that shows that "
      "mask");
  if (examiner.is_tainted()) return;
  fill_inputs(calls.item(), settings.seed, calls.host(), calls.threads());
  calls.send_inputs();
}

}  // namespace sdpa
