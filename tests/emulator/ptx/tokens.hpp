#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace sdpa::emulator {

using Token = std::string_view;

/// Words and punctuation marks, without comments and debugging lines. An opcode keeps its modifiers.
std::vector<Token> tokenize(std::string_view text);

/// Reads tokens from left to right.
class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(std::span<const Token> tokens) : rest_(tokens) {}

  bool done() const { return rest_.empty(); }
  Token peek(std::size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : Token(); }
  Token next();
  /// Steps over the token if it comes next.
  bool accept(Token token);
  void expect(Token token);
  /// What lies between the bracket that comes next and its partner; steps over both.
  Cursor bracketed(Token open, Token close);

 private:
  std::span<const Token> rest_;
};

}  // namespace sdpa::emulator
