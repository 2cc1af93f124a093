// Completion scripts, written from the commands' own definitions so that they cannot fall behind.
#include <fmt/format.h>

#include <map>

#include <algorithm>
#include "app/command.hpp"
#include "core/case_fields.hpp"
#include "report/exports.hpp"
#include "run/backend_specs.hpp"
#include "support/text.hpp"
#include "sweep/presets.hpp"

namespace sdpa::app {
namespace {

struct Flag {
  std::string name;
  std::string help;
  bool takes_value;
};

class FlagCollector final : public Arguments {
 public:
  explicit FlagCollector(const Command& command) { command.define(*this); }

  void value(const std::string& name, const std::string& /*placeholder*/, const std::string& help,
             Reader /*read*/) override {
    if (name.starts_with('-') && !help.empty()) flags.push_back({name, help, true});
  }
  void values(const std::string& name, const std::string& placeholder, const std::string& help,
              Reader read) override {
    value(name, placeholder, help, read);
  }
  void on_flag(const std::string& name, const std::string& help,
               std::function<void(bool)> /*read*/) override {
    flags.push_back({name, help, false});
  }
  void switch_with_value(const std::string& name, const std::string& help, Reader /*read*/,
                         std::function<bool(const std::string&)> /*is_value*/) override {
    flags.push_back({name, help, false});
  }

  std::vector<Flag> flags{{"--help", "Show the help", false}};
};

/// The words to offer for a flag's value. Where none matches, the shell offers files.
std::string words_for(const std::string& command, const std::string& flag) {
  std::string field_name = flag.substr(2);
  std::ranges::replace(field_name, '-', '_');
  if (const CaseField* const field = find_case_field(field_name)) return join(field->words, " ");
  std::vector<std::string> export_names;
  for (const ExportFormat& format : export_formats()) export_names.emplace_back(format.name);
  std::vector<std::string> preset_names;
  for (const Preset& preset : presets()) preset_names.emplace_back(preset.name);
  const std::map<std::string, std::string> words{
      {"--config", join(preset_names, " ")},
      {"--backends", join(built_in_backend_names(), " ")},
      {"--device", "auto cpu cuda"},
      {"--cache", "cold warm"},
      {"--timer", "events cupti"},
      {"--check", "sample all"},
      {"--baseline", join(built_in_backend_names(), " ")},
      {"--format", command == "export"                        ? join(export_names, " ")
                   : command == "check"                       ? "table json"
                   : command == "history" || command == "try" ? "table json markdown"
                                                              : "table json markdown junit"}};
  const auto found = words.find(flag);
  return found == words.end() ? "" : found->second;
}

std::string bash_script() {
  std::string names;
  std::string branches;
  for (const Command& command : commands()) {
    if (command.position < 0) continue;
    names += fmt::format("{} ", command.name);
    std::string flags;
    for (const Flag& flag : FlagCollector(command).flags) {
      flags += flag.name + ' ';
      const std::string words = words_for(command.name, flag.name);
      if (!words.empty())
        branches += fmt::format("    '{} {}') words='{}' ;;\n", command.name, flag.name, words);
    }
    branches += fmt::format("    '{} '*) [[ $word == -* ]] && words='{}' ;;\n", command.name, flags);
  }
  return fmt::format(R"(_sdpa_bench() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} words='' start=''
  case "${{COMP_WORDS[1]}} $previous" in
{}  esac
  ((COMP_CWORD == 1)) && words='{}--help --version'
  [[ $word == *,* ]] && start=${{word%,*}},
  mapfile -t COMPREPLY < <(compgen -P "$start" -W "$words" -- "${{word##*,}}")
  if [[ $previous == --config ]]; then
    # The shell then quotes a name with a space in it.
    compopt -o filenames 2>/dev/null
    mapfile -t -O "${{#COMPREPLY[@]}}" COMPREPLY < <(compgen -f -X '!*.json' -- "${{word//\\ / }}")
  fi
  return 0
}}
complete -o default -F _sdpa_bench sdpa-bench
)",
                     branches, names);
}

/// For a description inside single quotes and brackets.
std::string zsh_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '[' || letter == ']' || letter == ':') escaped += '\\';
    escaped += letter == '\'' ? R"('\'')" : std::string(1, letter);
  }
  return escaped;
}

std::string zsh_action(const std::string& command, const Flag& flag) {
  if (!flag.takes_value) return "";
  const std::string words = zsh_escaped(words_for(command, flag.name));
  if (words.empty()) return ":value:_files";
  if (flag.name == "--backends") return fmt::format(":backend:_sequence compadd - {}", words);
  return fmt::format(":value:{{compadd - {}{}}}", words, flag.name == "--config" ? "; _files" : "");
}

std::string zsh_script() {
  std::string summaries;
  std::string branches;
  for (const Command& command : commands()) {
    if (command.position < 0) continue;
    summaries += fmt::format("    '{}:{}'\n", command.name, zsh_escaped(command.summary));
    branches += fmt::format("  {}) _arguments \\\n", command.name);
    for (const Flag& flag : FlagCollector(command).flags) {
      branches += fmt::format("    '*{}[{}]{}' \\\n", flag.name, zsh_escaped(flag.help),
                              zsh_action(command.name, flag));
    }
    branches += "    '*:file:_files' ;;\n";
  }
  return fmt::format(R"(#compdef sdpa-bench
if ((CURRENT == 2)); then
  local -a summaries=(
{}  )
  _describe command summaries
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                     summaries, branches);
}

Action define_completion(Arguments& arguments) {
  auto is_bash = std::make_shared<bool>();
  arguments.value("shell", "SHELL", "bash or zsh",
                  [is_bash](const std::string& value) { *is_bash = as_choice(value, {"bash", "zsh"}) == 0; });
  return [is_bash] {
    fmt::print("{}", *is_bash ? bash_script() : zsh_script());
    return Exit::success;
  };
}

const bool completion_added = add_command({300, "completion", "Print a completion script for bash or zsh",
                                           "  eval \"$(sdpa-bench completion bash)\"\n"
                                           "  sdpa-bench completion zsh > ~/.zfunc/_sdpa-bench",
                                           define_completion});

}  // namespace
}  // namespace sdpa::app
