#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>

#include "report/progress.hpp"
#include "report/table.hpp"
#include "report/terminal.hpp"
#include "results/made_up.hpp"
#include "results/ranking.hpp"

using namespace sdpa;
using namespace sdpa::testing;

TEST_CASE("a summary agrees with numpy and scipy") {
  const Timing timing = summarize({{1, 2, 6}, {4, 3, 5}, {10, 2, 3}});
  CHECK(timing.mean_ms == 4);
  CHECK(std::abs(*timing.std_ms - 2.7386127875258306) < 1e-12);
  CHECK(timing.median_ms == 3);
  CHECK(timing.min_ms == 1);
  CHECK(std::abs(timing.p95_ms - 8.4) < 1e-12);
  CHECK(timing.repetition_std_ms == 1);
  CHECK(std::abs((*timing.ci95_ms)[1] - 6.484137711719546) < 1e-9);

  const Timing single = summarize({{7}, {}});
  CHECK((single.p95_ms == 7 && !single.std_ms && !single.ci95_ms && single.samples_ms.size() == 1));
}

TEST_CASE("ci95_ms covers the true mean 95 times in 100, although a repetition's iterations move together") {
  std::mt19937 random(1);
  std::normal_distribution<double> noise;
  for (const int repetitions : {2, 5, 20}) {
    int covered = 0;
    for (int trial = 0; trial < 3000; ++trial) {
      Samples samples(repetitions);
      for (auto& repetition : samples) {
        const double level = 10 + 0.5 * noise(random);
        for (int i = 0; i < 4; ++i) repetition.push_back(level + 0.1 * noise(random));
      }
      const auto [low, high] = *summarize(samples).ci95_ms;
      covered += low <= 10 && 10 <= high ? 1 : 0;
    }
    CAPTURE(repetitions, covered);
    CHECK(std::abs(covered / 3000.0 - 0.95) < 0.015);
  }
}

TEST_CASE("the winner is correct, and clear of the others in the repetitions") {
  std::vector rows{timed_row("wrong", {{1}, {1}, {1}}), timed_row("a", {{10}, {12}, {11}}),
                   timed_row("b", {{11}, {11}, {11.5}}), timed_row("c", {{11}, {13.2}, {12.1}})};
  rows[0].status = Status::wrong;
  CHECK(fastest_rows(rows) == std::vector<const Row*>{&rows[1], &rows[2]});
  CHECK(has(render_case(rows, "math", {}), "a and b tie"));
}

TEST_CASE("four times as slow is no tie, however noisy") {
  const std::vector rows{timed_row("a", {{6.2}, {6.1}, {6.3}}), timed_row("b", {{7}, {68}, {8}})};
  CHECK(fastest_rows(rows) == std::vector<const Row*>{rows.data()});
}

TEST_CASE("a backend with a minority of slow calls does not tie") {
  const std::vector rows{timed_row("a", Samples(5, {1, 1, 1, 1, 1})),
                         timed_row("b", Samples(5, {1, 2, 1, 2, 1}))};
  CHECK(fastest_rows(rows) == std::vector<const Row*>{rows.data()});
}

TEST_CASE("a case's table answers the question, within the terminal's width") {
  std::vector rows{timed_row("flash", {{1, 1.1}, {1, 1.1}}), timed_row("math", {{4.2}, {4.2}}),
                   refused_row("mine\x1b[2J", Status::unsupported,
                               "head_dim is 300; accepted: up to 256, " + std::string(90, 'x'))};
  rows[0].fraction_of_roofline = 0.61;
  rows[0].item.name = "模型";
  for (const int width : {60, 80, 120}) {
    const std::string text = render_case(rows, "math", {false, width});
    CAPTURE(text);
    for (const char* part :
         {"1.05 ± 0.06 ms", "4.00×", "2.4e-7", "flash is fastest", "unsupported: head_dim is 300"})
      CHECK(has(text, part));
    CHECK_FALSE(has(text, "\x1b"));
    for (const std::string& line : split(text, '\n')) CHECK(display_width(line) <= width);
  }
  CHECK(has(render_case(rows, "math", {true, 80}), "\x1b[1;32mflash\x1b[0m"));
  CHECK(has(render_case(std::span(rows).last(1), "math", {}), "unsupported"));
  CHECK(has(render_summary(results_of(rows), {}), "2 ok, 1 unsupported"));
  CHECK(has(render_heading(results_of(rows), {}), "Some CPU · 2 threads · AVX2 · warm cache"));
}

TEST_CASE("a table aligns wide characters, and wraps long text under its column") {
  const Table table{{{"name"}, {"n", Align::right}, {"why"}},
                    {{"模型", "1", "one two three four five"}, {"a", "22", ""}}};
  CHECK(render_table(table, {false, 28}) ==
        "name   n  why\n"
        "模型   1  one two three four\n"
        "          five\n"
        "a     22\n");
}

TEST_CASE("progress gives the time left") {
  CHECK(render_progress(0.425, 65, "gpt2", false, {}) == " 42%  1 min 05 s left  gpt2");
  CHECK(display_width(render_progress(0.5, 1, std::string(200, 'x'), true, {false, 80})) == 79);
}
