#include "emulator/ptx/module.hpp"

namespace sdpa::emulator {
namespace {

std::vector<Declaration> parse_parameters(Cursor& cursor) {
  std::vector<Declaration> parameters;
  if (cursor.peek() != "(") return parameters;
  for (Cursor list = cursor.bracketed("(", ")"); !list.done(); list.accept(",")) {
    parameters.push_back(parse_declaration(list));
  }
  return parameters;
}

void parse_function(Cursor& cursor, Module& module) {
  Function function;
  function.results = parse_parameters(cursor);
  const Token name = cursor.next();
  function.parameters = parse_parameters(cursor);
  while (cursor.peek() != "{") {
    const Token word = cursor.next();
    if (word == ";") return;
    if (word != ".maxntid" && word != ".reqntid") continue;
    function.max_threads = parse_number(cursor.next());
    while (cursor.accept(",")) function.max_threads *= parse_number(cursor.next());
  }
  function.body = cursor.bracketed("{", "}");
  module.functions[name] = function;
}

}  // namespace

Module::Module(std::string_view text) : tokens(tokenize(text)) {
  for (Cursor cursor(tokens); !cursor.done();) {
    if (cursor.accept(".visible") || cursor.accept(".weak")) continue;
    if (cursor.peek(1) == ".func") cursor.expect(".extern");
    if (cursor.accept(".entry") || cursor.accept(".func")) {
      parse_function(cursor, *this);
    } else if (cursor.accept(".section")) {
      cursor.next();
      cursor.bracketed("{", "}");
    } else {
      const Declaration variable = parse_declaration(cursor);
      cursor.expect(";");
      variables[variable.names[0]] = variable;
    }
  }
}

}  // namespace sdpa::emulator
