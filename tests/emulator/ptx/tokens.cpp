#include "emulator/ptx/tokens.hpp"

#include <algorithm>
#include <cctype>

#include "emulator/machine/fault.hpp"

namespace sdpa::emulator {
namespace {

bool in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%' || c == '.';
}

std::size_t token_length(std::string_view text) {
  if (text[0] == '"') return text.find('"', 1) + 1;
  if (!in_word(text[0])) return 1;
  std::size_t length = 1;
  while (length < text.size()) {
    if (text[length] == '.' && text[0] == '.') break;  // ".reg.b32" is two directives.
    if (in_word(text[length])) {
      ++length;
    } else if (text.substr(length, 2) == "::") {
      length += 2;
    } else {
      break;
    }
  }
  return length;
}

/// These end at the end of the line, and not at a semicolon.
bool is_line_directive(Token token) {
  return token == ".loc" || token == ".file" || token == ".version" || token == ".target" ||
         token == ".address_size" || token == ".pragma";
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  std::vector<Token> tokens;
  const auto skip_past = [&](std::string_view end) {
    text.remove_prefix(std::min(text.find(end), text.size() - end.size()) + end.size());
  };
  while (!text.empty()) {
    if (text[0] <= ' ') {
      text.remove_prefix(1);
    } else if (text.starts_with("/*")) {
      skip_past("*/");
    } else if (const Token token = text.substr(0, token_length(text));
               text.starts_with("//") || is_line_directive(token)) {
      skip_past("\n");
    } else {
      tokens.push_back(token);
      text.remove_prefix(token.size());
    }
  }
  return tokens;
}

Token Cursor::next() {
  if (done()) throw Fault("unreadable PTX", "it ends too soon");
  const Token token = rest_.front();
  rest_ = rest_.subspan(1);
  return token;
}

bool Cursor::accept(Token token) {
  if (peek() != token) return false;
  next();
  return true;
}

void Cursor::expect(Token token) {
  if (accept(token)) return;
  throw Fault("unreadable PTX", "expected " + std::string(token) + " before " + std::string(peek()));
}

Cursor Cursor::bracketed(Token open, Token close) {
  expect(open);
  const auto start = rest_;
  for (int depth = 1; depth > 0;) {
    const Token token = next();
    depth += static_cast<int>(token == open) - static_cast<int>(token == close);
  }
  return Cursor(start.first(start.size() - rest_.size() - 1));
}

}  // namespace sdpa::emulator
