// Judges two backends that are measured side by side, while the measuring goes on.
//
// In a round, two processes take turns. Turns cancel what the machine does, but not the luck of a process's
// memory layout. So a round is one piece of evidence, however many turns it has, and rounds that share their
// processes get an allowance for the luck that they share.
#pragma once

#include <vector>

#include "results/compare/change.hpp"

namespace sdpa {

class PairJudge {
 public:
  /// No verdict rests on fewer.
  static constexpr std::size_t least_rounds = 4;

  /// `cases` share the false-alarm rate.
  PairJudge(double threshold, std::size_t cases) : threshold_(threshold), cases_(cases) {}

  /// One list of samples for each turn; the turns of the two sides pair up.
  void add_round(const Samples& base, const Samples& next, bool same_processes = false);
  std::size_t rounds() const { return medians_.ratios.size(); }
  /// It may be asked after every round: stopping at the first verdict keeps the false-alarm rate.
  /// Until the last look, a side that is no slower but may be faster stays undecided.
  Finding judge(bool last_look) const;
  /// Whether only the shared luck stands in the way of a verdict, so that more rounds of these would not
  /// help.
  bool wants_new_processes() const;

 private:
  /// The logarithms of each round's ratio, and of the two sides' geometric mean.
  struct Rounds {
    std::vector<double> ratios;
    std::vector<double> levels;
  };

  Change change_in(const Rounds& evidence, double luck_reach, bool last_look) const;
  Finding judge_with(double luck_reach, bool last_look) const;

  double threshold_;
  std::size_t cases_;
  Rounds medians_;
  Rounds means_;
  std::vector<double> rounds_of_each_pair_;
};

}  // namespace sdpa
