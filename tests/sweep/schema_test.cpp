// Editors read the schema, so it is a file. It must say what the table of fields says.
#include <catch2/catch_test_macros.hpp>
#include <nlohmann/json.hpp>

#include "core/case_fields.hpp"
#include "core/encodings/json.hpp"
#include "support/files.hpp"

using namespace sdpa;

TEST_CASE("the schema has each case field's help and values") {
  const Json definitions =
      parse_json(read_text_file(SDPA_SOURCE_DIR "/configs/sweep.schema.json"), "schema")["$defs"];
  const Json& properties = definitions["case"]["properties"];
  CHECK(properties.size() == case_fields().size());
  for (const CaseField& field : case_fields()) {
    CAPTURE(field.name);
    const Json& property = properties.at(std::string(field.name));
    CHECK(property.at("description").get<std::string>() == field.help);
    std::string values = dump_json(property.value("anyOf", Json()));
    for (const auto& [name, definition] : definitions.items())
      if (values.find("/" + name + '"') != std::string::npos) values += dump_json(definition);
    for (const std::string& word : field.words) CHECK(values.find(word) != std::string::npos);
  }
}
