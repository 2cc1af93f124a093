// Stands in for Catch2 where scripts/dev/check-arm cross-compiles the suites, since no build of it for Arm is
// at hand. It has only what those suites use, and runs every test.
#pragma once

#include <exception>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace small_catch {

struct Test {
  const char* name;
  void (*body)();
};

struct Skipped : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline std::vector<Test> tests;
inline std::vector<std::string> notes;
inline long checks = 0;
inline long failures = 0;

inline bool add(void (*body)(), const char* name, const char* /*tags*/ = "") {
  tests.push_back({name, body});
  return true;
}

struct Note {
  explicit Note(const std::ostringstream& text) { notes.push_back(text.str()); }
  Note(const Note&) = delete;
  Note& operator=(const Note&) = delete;
  ~Note() { notes.pop_back(); }
};

inline bool check(bool passed, const char* text, const char* file, int line) {
  ++checks;
  if (passed) return true;
  ++failures;
  std::cout << file << ':' << line << ": FAILED: " << text << '\n';
  for (const std::string& note : notes) std::cout << "  " << note << '\n';
  return false;
}

}  // namespace small_catch

// Weak, so that the linker keeps one of the copies.
__attribute__((weak)) int main() {
  for (const small_catch::Test& test : small_catch::tests) {
    std::cout << test.name << std::endl;
    try {
      test.body();
    } catch (const small_catch::Skipped& reason) {
      std::cout << "  skipped: " << reason.what() << '\n';
    } catch (const std::exception& error) {
      small_catch::check(false, error.what(), test.name, 0);
    }
  }
  std::cout << small_catch::checks << " checks, " << small_catch::failures << " failed\n";
  return small_catch::failures == 0 && small_catch::checks > 0 ? 0 : 1;
}

#define SMALL_CATCH_PASTE(prefix, line) prefix##line
#define SMALL_CATCH_NAME(prefix, line) SMALL_CATCH_PASTE(prefix, line)

#define TEST_CASE(...)                                                  \
  static void SMALL_CATCH_NAME(test_, __LINE__)();                      \
  static const bool SMALL_CATCH_NAME(added_, __LINE__) =                \
      small_catch::add(SMALL_CATCH_NAME(test_, __LINE__), __VA_ARGS__); \
  static void SMALL_CATCH_NAME(test_, __LINE__)()
#define INFO(text) const small_catch::Note SMALL_CATCH_NAME(note_, __LINE__)(std::ostringstream() << text)
#define CHECK(...) small_catch::check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define REQUIRE(...) (CHECK(__VA_ARGS__) ? void() : throw std::runtime_error("a requirement failed"))
#define SKIP(text) throw small_catch::Skipped(text)
