#include "drypod/launcher/cli/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/program/program.h"
#include "drypod/launcher/cli/help.h"

namespace drypod::launcher {
namespace {

void add_flags(CLI::App& app, const std::vector<Flag>& flags) {
  for (const Flag& flag : flags) {
    const auto add = [&]<typename Value>(Value* value) {
      if constexpr (std::is_same_v<Value, bool>) {
        app.add_flag(flag.name, *value, flag.help);
      } else {
        CLI::Option& option = *app.add_option(flag.name, *value, flag.help);
        option.type_name(flag.value_name)->allow_extra_args(false);
        if constexpr (std::is_arithmetic_v<Value>) {
          option.check(CLI::Range(static_cast<Value>(flag.least), static_cast<Value>(flag.most))
                           .description(""));
        }
      }
    };
    std::visit(add, flag.value);
  }
}

void add_options(CLI::App& app, Options& options) {
  add_flags(app, options.flags());
  app.add_option("--seed", options.seed, "Varies the order of cores and DMAs, repeatably")
      ->type_name("N");
}

void add_explore(CLI::App& app, uint32_t& seeds) {
  app.add_option("--explore", seeds, "Runs with this many seeds, until one fails")
      ->type_name("N")
      ->check(CLI::Range(1, INT32_MAX).description(""));
}

Flag input_flag(std::vector<std::string>& inputs) {
  return {"--input", "NAME=FILE.npy", "An input of the program; may be repeated", &inputs};
}

std::vector<Flag> flags_of(ProgramCommand& run) {
  return {
      input_flag(run.inputs),
      {"--output", "NAME=FILE.npy", "Where to save an output; may be repeated", &run.outputs},
      {"--verify", "", "Compare the results of a recording with those that it holds", &run.verify},
      {"--tolerance", "X",
       "With --verify: the error allowed, as a share of a tensor's largest value", &run.tolerance}};
}

CLI::App& add_plan(CLI::App& app, PlanCommand& plan) {
  CLI::App& plan_app = *app.add_subcommand("plan", "Print a phase of a program's plan");
  plan_app.footer(help::kPlan);
  plan_app.add_option("PROGRAM", plan.path, "A .txtpb, .json or .binpb file")->required();
  plan_app.add_option("--phase", plan.phase, "Default tensor")
      ->check(CLI::IsMember({"tensor", "async", "commands"}));
  std::vector<Flag> flags = plan.options.flags();
  std::erase_if(
      flags, [](const Flag& flag) { return flag.name != "--pod" && flag.name != "--chip-file"; });
  flags.push_back(input_flag(plan.inputs));
  flags.push_back({"--dot", "", "Print it as a graph, for Graphviz", &plan.as_dot});
  add_flags(plan_app, flags);
  return plan_app;
}

CLI::App& add_upgrade(CLI::App& app, UpgradeCommand& upgrade) {
  CLI::App& upgrade_app =
      *app.add_subcommand("upgrade", "Rewrite a program in the newest version, or in another form");
  upgrade_app.footer(help::kUpgrade);
  upgrade_app.add_option("PROGRAM", upgrade.path, "A .txtpb, .json or .binpb file")->required();
  upgrade_app.add_option("-o,--output", upgrade.target, "Its ending chooses the form")
      ->type_name("FILE")
      ->required();
  return upgrade_app;
}

void validate(const Options& options) {
  if (!options.pod.empty()) options.parse_pod();
  if (options.checks != "on" && options.checks != "off" && options.checks != "strict") {
    throw InputError(fmt::format("--checks: {} is not on, off or strict", options.checks));
  }
  if (options.cluster.multi_controller && !options.record.empty()) {
    throw InputError("--record needs every array in one process; leave out --multi-controller");
  }
  for (const std::string& rule : options.ignore) Suppression::parse(rule);
}

void validate_for_jax(const Options& options) {
  if (options.pod.empty()) throw InputError("name a pod with --pod\n\n" + describe_pods());
  validate(options);
  const Pod pod = options.parse_pod();
  for (const Island& island : pod.islands()) {
    if (island.spec.family == Family::kMegacore && island.spec.name == pod.spec().name) continue;
    throw InputError(
        fmt::format("JAX needs a pod of one kind of TPU; {} is for stream programs", pod.name()));
  }
}

[[noreturn]] void refuse_unknown(const CLI::App& app, const std::string& argument) {
  const bool is_option = argument.starts_with('-');
  std::vector<std::string> names;
  for (const CLI::App* const command : app.get_subcommands(nullptr)) {
    names.push_back(command->get_name());
  }
  const char* const noun = names.empty() ? "argument" : "command";
  for (const CLI::Option* const option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  const std::string word = is_option ? argument.substr(0, argument.find('=')) : argument;
  const std::string hint = suggestion(word, {names.begin(), names.end()});
  throw InputError(fmt::format("unknown {} {}{}", is_option ? "option" : noun, in_quotes(word),
                               hint.empty() ? "; see --help" : hint));
}

void validate(const RunCommand& run, const CLI::App& app) {
  const std::vector<std::string>& script = run.script;
  if (!script.empty() && script[0].starts_with('-') && script[0] != "-m") {
    refuse_unknown(app, script[0]);
  }
  validate_for_jax(run.options);
  if (script.size() < (!script.empty() && script[0] == "-m" ? 2U : 1U)) {
    throw InputError("name a script or a program to run, or a module with -m");
  }
}

// CLI11 would take a "--" before the script for the end of `run`.
void drop_separator(const CLI::App& run, std::vector<std::string>& arguments) {
  for (size_t i = 1; i < arguments.size() && arguments[i].starts_with("--"); ++i) {
    if (arguments[i] == "--") {
      arguments.erase(arguments.begin() + static_cast<std::ptrdiff_t>(i));
      return;
    }
    const CLI::Option* const option = run.get_option_no_throw(arguments[i]);
    if (option != nullptr && option->get_items_expected_min() > 0) ++i;
  }
}

void parse(CLI::App& app, std::vector<std::string> arguments) {
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::Success&) {
    throw;
  } catch (const CLI::ExtrasError&) {
    const CLI::App& owner = app.remaining().empty() ? *app.get_subcommands().back() : app;
    refuse_unknown(owner, owner.remaining().front());
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what());
  }
}

// Unlike a script's, a program's options may also follow it.
Command parse_program(std::vector<std::string> arguments) {
  CLI::App app("Runs a program.", "drypod run");
  app.footer(help::kRun);
  ProgramCommand run;
  app.add_option("PROGRAM", run.path, "A .txtpb, .json or .binpb file")->required();
  add_options(app, run.options);
  add_explore(app, run.explore);
  add_flags(app, flags_of(run));
  arguments.erase(arguments.begin());
  try {
    parse(app, std::move(arguments));
  } catch (const CLI::Success&) {
    return PrintCommand{app.help()};
  }
  validate(run.options);
  if (run.options.cluster.multi_controller) throw InputError("--multi-controller is for scripts");
  if (!run.options.record.empty())
    throw InputError("--record is for a script, and this is a program already");
  return run;
}

}  // namespace

Command parse_command(std::vector<std::string> arguments) {
  CLI::App app("Runs programs for a pod of accelerators on ordinary CPU hosts.", "drypod");
  app.footer(help::kOverview);
  app.set_version_flag("--version", DRYPOD_VERSION);

  RunCommand run;
  CLI::App& run_app = *app.add_subcommand(
      "run", "Run a JAX script or a program: run [OPTIONS] SCRIPT.py|-m MODULE|PROGRAM [ARGS...]");
  run_app.prefix_command()->footer(help::kRun);
  add_options(run_app, run.options);
  add_explore(run_app, run.explore);
  ProgramCommand program;
  add_flags(run_app, flags_of(program));

  PlanCommand plan;
  const CLI::App& plan_app = add_plan(app, plan);
  UpgradeCommand upgrade;
  const CLI::App& upgrade_app = add_upgrade(app, upgrade);

  WorkerOptions worker;
  CLI::App& worker_app =
      *app.add_subcommand("worker", "Host chips for a job")->footer(help::kWorker);
  add_flags(worker_app, worker.flags());

  const CLI::App& pods_app =
      *app.add_subcommand("pods", "List the chips and topologies")->footer("");
  drop_separator(run_app, arguments);
  try {
    parse(app, arguments);
  } catch (const CLI::CallForVersion& version) {
    return PrintCommand{fmt::format("drypod {}\n", version.what())};
  } catch (const CLI::Success&) {
    return PrintCommand{app.help()};
  }
  if (plan_app.parsed()) return plan;
  if (upgrade_app.parsed()) return upgrade;
  if (worker_app.parsed()) return worker;
  if (pods_app.parsed()) return PrintCommand{describe_pods() + '\n'};
  if (!run_app.parsed()) throw InputError("name a command\n\n" + app.help());
  run.script = run_app.remaining();
  if (!run.script.empty() && program::Program::is_program_file(run.script[0]))
    return parse_program(std::move(arguments));
  for (const Flag& flag : flags_of(program)) {
    if (run_app.count(flag.name) > 0)
      throw InputError(flag.name + " is for a program: a .txtpb, .json or .binpb file");
  }
  validate(run, run_app);
  return run;
}

Options parse_options(std::vector<std::string> arguments) {
  CLI::App app;
  app.set_help_flag();
  Options options;
  add_options(app, options);
  parse(app, std::move(arguments));
  validate_for_jax(options);
  return options;
}

}  // namespace drypod::launcher
