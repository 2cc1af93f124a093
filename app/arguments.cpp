#include "app/arguments.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <span>

#include "app/case_arguments.hpp"
#include "run/build_info.hpp"
#include "support/errors.hpp"
#include "sweep/presets.hpp"

namespace sdpa::app {
namespace {

class CommandArguments final : public Arguments {
 public:
  /// `words` are the command line's if it is for this command, and else empty.
  CommandArguments(CLI::App& command, std::span<std::string> words) : command_(command), words_(words) {}

  void value(const std::string& name, const std::string& placeholder, const std::string& help,
             Reader read) override {
    add(name, placeholder, help, std::move(read));
  }

  void values(const std::string& name, const std::string& placeholder, const std::string& help,
              Reader read) override {
    CLI::Option* const option = add(name, placeholder, help, std::move(read));
    option->take_all();
    if (option->get_positional()) option->expected(1, -1)->allow_extra_args();
  }

  void on_flag(const std::string& name, const std::string& help, std::function<void(bool)> read) override {
    command_.add_flag_function(
                name, [read = std::move(read)](std::int64_t count) { read(count > 0); }, help)
        ->take_last();
  }

  void switch_with_value(const std::string& name, const std::string& help, Reader read,
                         std::function<bool(const std::string&)> is_value) override {
    // CLI11 would take any next word, a sweep's name too.
    for (std::size_t i = 0; i < words_.size(); ++i) {
      if (words_[i] == name && (i + 1 == words_.size() || !is_value(words_[i + 1]))) words_[i] += "=true";
    }
    values(name, "[VALUE]", help, std::move(read));
  }

  void begin_group(const std::string& heading) override { heading_ = heading; }
  void end_group() override { heading_.clear(); }

 private:
  CLI::Option* add(std::string name, const std::string& placeholder, const std::string& help, Reader read) {
    const bool required = name.find_first_of("-[") != 0;
    if (name.starts_with('[')) name = name.substr(1, name.size() - 2);
    const auto read_each = [name, read = std::move(read)](const CLI::results_t& words) {
      try {
        for (const std::string& word : words) read(word.substr(0, word.find('\0')));
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}: {}", name, error.what()));
      }
      return true;
    };
    CLI::Option* const option =
        command_.add_option(name, read_each, help)->type_name(placeholder)->required(required);
    if (help.empty()) return option->group("");
    return heading_.empty() ? option : option->group(heading_);
  }

  CLI::App& command_;
  std::span<std::string> words_;
  std::string heading_;
};

Action printing(std::string text) {
  return [text = std::move(text)] {
    fmt::print("{}", text);
    return Exit::success;
  };
}

/// Throws for the first word that nothing took, if there is one.
void refuse_extras(const CLI::App& program) {
  std::vector<std::string> accepted;
  if (const auto extras = program.remaining(); !extras.empty()) {
    for (const Command& command : commands()) {
      if (command.position >= 0) accepted.emplace_back(command.name);
    }
    std::error_code ignored;
    if (extras[0].starts_with('-') || std::filesystem::exists(extras[0], ignored) ||
        std::ranges::count(presets(), extras[0], &Preset::name) > 0) {
      throw InputError(fmt::format("a command comes first, as in `sdpa-bench run {} ...`. The commands: {}",
                                   printable(shell_word(extras[0])), join(accepted, ", ")));
    }
    throw InputError(
        fmt::format("unknown command {}. {}", in_quotes(extras[0]), suggest(extras[0], accepted)));
  }
  for (const CLI::App* command : program.get_subcommands()) {
    auto extras = command->remaining();
    std::erase(extras, "--");  // It only ends the flags.
    if (extras.empty()) continue;
    for (const CLI::Option* option : command->get_options()) {
      if (!option->get_lnames().empty() && !option->get_group().empty())
        accepted.push_back("--" + option->get_lnames()[0]);
    }
    const std::string word = extras[0].substr(0, extras[0].find('='));
    // All the flags would bury the guess.
    std::string advice =
        word.starts_with('-') ? suggest(word, accepted) : std::string(lists_take_commas) + ". ";
    advice = advice.substr(0, advice.find("Accepted: "));
    throw InputError(fmt::format("unknown argument {} for `{}`. {}See `sdpa-bench {} --help`",
                                 in_quotes(word), command->get_name(), advice, command->get_name()));
  }
}

}  // namespace

Action parse_arguments(int count, const char* const* given) {
  std::vector<std::string> words(given + 1, given + count);
  CLI::App program("Times attention kernels, and checks them against float64.", "sdpa-bench");
  program.set_version_flag("--version", version_text());
  program.require_subcommand(0, 1);
  program.get_formatter()->enable_footer_formatting(false);
  program.footer(
      "Start with `sdpa-bench run`; `sdpa-bench COMMAND --help` has examples.\n"
      "Exit codes: 0 done, 1 a check failed, 2 bad usage or input, 3 a gate is undecided, 130 interrupted.");

  std::map<const CLI::App*, Action> actions;
  for (const Command& command : commands()) {
    CLI::App* const parser = program.add_subcommand(command.name, command.summary);
    parser->footer(fmt::format("Examples:\n{}", command.examples));
    if (command.position < 0) parser->group("");
    CommandArguments arguments(*parser,
                               !words.empty() && words[0] == command.name ? words : std::span<std::string>());
    actions[parser] = command.define(arguments);
  }

  try {
    // CLI11 would split a word in brackets at its commas. No argument can hold a zero byte of its own.
    for (std::string& word : words)
      if (word.starts_with('[')) word += '\0';
    std::ranges::reverse(words);  // As CLI11 takes them.
    program.parse(words);
  } catch (const CLI::CallForVersion& version) {
    return printing(fmt::format("{}\n", version.what()));
  } catch (const CLI::CallForHelp&) {
    return printing(program.help());
  } catch (const InputError&) {
    refuse_extras(program);  // A misspelt flag's value would be taken for the sweep.
    throw;
  } catch (const CLI::ParseError& error) {
    refuse_extras(program);
    throw InputError(fmt::format("{}; see --help", printable(error.what())));
  }
  if (program.get_subcommands().empty()) throw InputError("a command is required\n" + program.help());
  return actions.at(program.get_subcommands()[0]);
}

}  // namespace sdpa::app
