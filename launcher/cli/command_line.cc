#include "drypod/launcher/cli/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/program/program.h"
#include "drypod/launcher/cli/help.h"
#include "drypod/scheduler/runtime/executor.h"

namespace drypod::launcher {
namespace {

constexpr double kShortestTimeout = 0.1;
constexpr double kLongestTimeout = 1e6;

// Adds an option that takes one value each time that it is given.
template <typename Value>
CLI::Option* add_value(CLI::App& app, const char* name, const char* value_name, Value& value,
                       const char* help) {
  return app.add_option(name, value, help)->type_name(value_name)->allow_extra_args(false);
}

template <typename Number>
CLI::Validator between(Number least, Number most) {
  return CLI::Range(least, most).description("");
}

void add_pod_options(CLI::App& app, Options& options) {
  add_value(app, "--pod", "POD", options.pod, "The pod to emulate: v5p:8, v5p-16 or wormhole:2x4");
  add_value(app, "--chip-file", "FILE", options.chip_files,
            "A chip of your own, for the pod to name; may be repeated");
}

void add_join_options(CLI::App& app, std::string& token_file, double& join_timeout) {
  add_value(app, "--token-file", "FILE", token_file,
            "Holds the secret that all hosts share; - is standard input");
  add_value(app, "--join-timeout", "SECONDS", join_timeout,
            "How long to wait for the other hosts; default 60")
      ->check(between(kShortestTimeout, kLongestTimeout));
}

void add_cluster_options(CLI::App& app, ClusterOptions& cluster) {
  add_value(app, "--hosts", "N", cluster.hosts, "Processes to spread the chips over, joined by TCP")
      ->check(between(1, kMostHosts));
  add_value(app, "--listen", "HOST:PORT", cluster.listen,
            "Waits here for `drypod worker` on other machines");
  add_value(app, "--workers", "N", cluster.workers, "How many to wait for")
      ->check(between(0, kMostHosts - 1));
  add_join_options(app, cluster.token_file, cluster.join_timeout);
  add_value(app, "--host-timeout", "SECONDS", cluster.host_timeout,
            "A host that is silent for longer is lost; default 7")
      ->check(between(kShortestTimeout, kLongestTimeout));
  app.add_flag("--multi-controller", cluster.multi_controller,
               "Under mpirun or srun, every rank runs the script");
}

// The alternative names are those of XProf's and MaxText's options.
void add_profile_options(CLI::App& app, scheduler::ProfileOptions& profile) {
  add_value(app, "--profile", "DIR", profile.directory,
            "Predict time and power, and write them here for XProf and Perfetto");
  add_value(app, "--power-trace-level,--tpu-power-trace-level", "0|1|2", profile.tracks.level,
            "Power tracks in a profile: none, normal, or the finer sampler too")
      ->check(between(0, scheduler::PowerTracks::kHighestLevel));
  app.add_flag(
      "--fw-throttle-events,--e2e-enable-fw-throttle-event,--tpu-e2e-enable-fw-throttle-event",
      profile.tracks.throttle, "Throttling tracks in a profile");
  app.add_flag(
      "--fw-power-level-events,--e2e-enable-fw-power-level-event,"
      "--tpu-e2e-enable-fw-power-level-event",
      profile.tracks.power_levels, "Power-level tracks in a profile");
  app.add_flag(
      "--fw-thermal-events,--e2e-enable-fw-thermal-event,--tpu-e2e-enable-fw-thermal-event",
      profile.tracks.thermal, "Temperature tracks in a profile");
}

void add_options(CLI::App& app, Options& options) {
  add_pod_options(app, options);
  add_value(app, "--checks", "on|off|strict", options.checks,
            "Default on; strict makes warnings errors");
  add_value(app, "--threads", "N", options.threads,
            "Threads a host; default, its share of the machine")
      ->check(between(1, scheduler::kMostThreads));
  add_value(app, "--report", "FILE", options.report,
            "Also write the findings here: a page for .html, SARIF for .sarif, else JSON");
  add_value(app, "--ignore", "KIND@FILE:LINE", options.ignore,
            "Silences a known finding; may be repeated");
  add_value(app, "--baseline", "FILE", options.baseline, "Accepts the known findings in this file");
  app.add_flag("--update-baseline", options.updates_baseline,
               "Accepts all findings of this run, and writes them to the baseline");
  add_value(app, "--gang-timeout", "SECONDS", options.gang_timeout,
            "How long chips wait for the rest of their mesh to call a kernel; default 30, or 600 "
            "with --multi-controller")
      ->check(between(1e-3, 1e7));
  add_value(app, "--record", "FILE.binpb", options.record,
            "Save a script's kernel calls as a program");
  add_value(app, "--legacy-sync", "DEVICES", options.legacy_sync,
            "Hand these chips (0-3, all, host) one command at a time, for debugging");
  add_cluster_options(app, options.cluster);
  app.add_flag("--predict", options.profile.predicts,
               "Predict time and power, for the terminal and the report only");
  add_profile_options(app, options.profile);
  add_value(app, "--seed", "N", options.seed, "Varies the order of cores and DMAs, repeatably");
  // An empty group hides it from --help.
  add_value(app, "--debugger-socket", "FD", options.debugger_socket, "")->group("");
}

void add_explore(CLI::App& app, uint32_t& seeds) {
  add_value(app, "--explore", "N", seeds, "Runs with this many seeds, until one fails")
      ->check(between(1, INT32_MAX));
}

CLI::Option* add_input(CLI::App& app, std::vector<std::string>& inputs) {
  return add_value(app, "--input", "NAME=FILE.npy", inputs,
                   "An input of the program; may be repeated");
}

std::vector<const CLI::Option*> add_program_options(CLI::App& app, ProgramCommand& run) {
  return {add_input(app, run.inputs),
          add_value(app, "--output", "NAME=FILE.npy", run.outputs,
                    "Where to save an output; may be repeated"),
          app.add_flag("--verify", run.verify,
                       "Compare the results of a recording with those that it holds"),
          add_value(app, "--tolerance", "X", run.tolerance,
                    "With --verify: the error allowed, as a share of a tensor's largest value")
              ->check(between(0.0, 1e9))};
}

// The options that were given, as "--name=value", for the Python process to parse again.
std::vector<std::string> forwarded_options(const CLI::App& run,
                                           std::initializer_list<std::string_view> except) {
  std::vector<std::string> arguments;
  for (const CLI::Option* const option : run.get_options()) {
    const std::string name = "--" + option->get_single_name();
    if (std::ranges::count(except, name) > 0) continue;
    for (const std::string& value : option->results()) {
      if (!value.empty()) arguments.push_back(fmt::format("{}={}", name, value));
    }
  }
  return arguments;
}

CLI::App& add_plan(CLI::App& app, PlanCommand& plan) {
  CLI::App& plan_app = *app.add_subcommand("plan", "Print a phase of a program's plan");
  plan_app.footer(help::kPlan);
  plan_app.add_option("PROGRAM", plan.path, "A .txtpb, .json or .binpb file")->required();
  plan_app.add_option("--phase", plan.phase, "Default tensor")
      ->check(CLI::IsMember({"tensor", "async", "commands"}));
  add_pod_options(plan_app, plan.options);
  add_input(plan_app, plan.inputs);
  plan_app.add_flag("--dot", plan.as_dot, "Print it as a graph, for Graphviz");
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
  if (options.updates_baseline && options.baseline.empty()) {
    throw InputError("--update-baseline needs --baseline, the file to write");
  }
  if (options.updates_baseline && options.checks == "off") {
    throw InputError("--update-baseline would empty the baseline; leave out --checks off");
  }
  for (const std::string& rule : options.ignore) Suppression::parse(rule);
}

void validate_for_script(const Options& options) {
  if (options.pod.empty()) throw InputError("name a pod with --pod\n\n" + describe_pods());
  validate(options);
  const Pod pod = options.parse_pod();
  for (const Island& island : pod.islands()) {
    if (island.spec.name == pod.spec().name) continue;
    throw InputError(fmt::format(
        "a script needs a pod of one kind of chip; {} is for stream programs", pod.name()));
  }
}

void validate_for_jax(const Options& options) {
  validate_for_script(options);
  const Pod pod = options.parse_pod();
  if (pod.spec().family == Family::kMegacore) return;
  throw InputError(fmt::format("JAX needs a pod of one kind of TPU, and not {}", pod.name()));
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

void validate(const std::vector<std::string>& script, const Options& options, const CLI::App& app) {
  if (!script.empty() && script[0].starts_with('-') && script[0] != "-m") {
    refuse_unknown(app, script[0]);
  }
  validate_for_script(options);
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
  add_program_options(app, run);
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

// A script's own arguments follow it, unless no option precedes it.
std::vector<std::string> parse_around_script(CLI::App& app, std::vector<std::string> arguments) {
  app.allow_extras();
  drop_separator(app, arguments);
  arguments.erase(arguments.begin());
  app.prefix_command(!arguments.empty() && arguments[0].starts_with("--"));
  parse(app, std::move(arguments));
  return app.remaining();
}

// The options of a command that compiles for several pods in turn.
void add_compiler_options(CLI::App& app, Options& options) {
  add_value(app, "--chip-file", "FILE", options.chip_files,
            "A chip of your own, for a pod to name; may be repeated");
  add_value(app, "--checks", "on|off|strict", options.checks,
            "Default on; strict makes warnings errors");
  add_value(app, "--ignore", "KIND@FILE:LINE", options.ignore,
            "Silences a known finding; may be repeated");
  add_value(app, "--baseline", "FILE", options.baseline, "Accepts the known findings in this file");
}

Command parse_check(std::vector<std::string> arguments) {
  constexpr int kChipsOfAHost = 4;
  CLI::App app("Says whether a script's kernels will compile on TPUs, and runs none.",
               "drypod check");
  CheckCommand check;
  Options options;
  add_value(app, "--pod", "POD,...", check.pods, "The chips to compile for; one with no size has 4")
      ->delimiter(',');
  add_compiler_options(app, options);
  add_value(app, "--report", "FILE", check.report, "Also write the verdicts here, as JSON");
  app.add_flag("--json", check.prints_json, "Print JSON in place of the table");
  app.footer(help::kCheck);
  try {
    check.script = parse_around_script(app, std::move(arguments));
  } catch (const CLI::Success&) {
    return PrintCommand{app.help()};
  }
  if (check.pods.empty()) validate(check.script, options, app);
  for (std::string& pod : check.pods) {
    if (pod.find_first_of(":-") == std::string::npos) pod += fmt::format(":{}", kChipsOfAHost);
    options.pod = pod;
    validate(check.script, options, app);
    validate_for_jax(options);
  }
  check.forwarded = forwarded_options(app, {"--pod", "--report", "--json"});
  return check;
}

Command parse_predict(std::vector<std::string> arguments) {
  CLI::App app("Predicts a script's time, memory and power from its shapes, with no data.",
               "drypod predict");
  PredictCommand predict;
  Options options;
  std::vector<std::string> pods;
  add_value(app, "--pod", "POD,...", pods, "The pod; several are compared. Join slices with +")
      ->delimiter(',');
  add_compiler_options(app, options);
  add_value(app, "--report", "FILE", options.report, "Also write the prediction here, as JSON");
  add_profile_options(app, options.profile);
  app.footer(help::kPredict);
  try {
    predict.script = parse_around_script(app, std::move(arguments));
  } catch (const CLI::Success&) {
    return PrintCommand{app.help()};
  }
  if (pods.empty()) validate(predict.script, options, app);
  predict.forwarded = forwarded_options(app, {"--pod"});
  for (const std::string& pod : pods) {
    options.pod = pod;
    validate(predict.script, options, app);
    predict.forwarded.push_back("--pod=" + pod);
  }
  if (program::Program::is_program_file(predict.script[0])) {
    throw InputError("a stream program needs its data: use `drypod run --predict`");
  }
  return predict;
}

// It takes the options of `run`, which checks them, and one of its own.
Command parse_debug(std::vector<std::string> arguments) {
  constexpr int kLastPort = 65535;
  CLI::App app("Runs a script or a program under a debugger for its kernels.", "drypod debug");
  DebugCommand debug;
  ProgramCommand given;
  add_value(
      app, "--dap", "PORT|stdio", debug.adapter,
      "Serves the Debug Adapter Protocol to an editor; a port is on 127.0.0.1, and 0 picks one");
  add_options(app, given.options);
  add_program_options(app, given);
  app.footer(help::kDebug);
  std::vector<std::string> script;
  try {
    script = parse_around_script(app, std::move(arguments));
  } catch (const CLI::Success&) {
    return PrintCommand{app.help()};
  }
  if (app.count("--dap") > 0 && debug.adapter != "stdio" &&
      parse_count(debug.adapter).value_or(INT64_MAX) > kLastPort) {
    throw InputError(
        fmt::format("--dap: {} is neither a port nor stdio", in_quotes(debug.adapter)));
  }
  if (given.options.cluster.token_file == "-")
    throw InputError("the debugger reads standard input, so --token-file needs a file");
  if (!script.empty() && script[0].starts_with("--")) refuse_unknown(app, script[0]);

  debug.run = forwarded_options(app, {"--dap"});
  debug.run.insert(debug.run.end(), script.begin(), script.end());
  std::vector<std::string> run{"run"};
  run.insert(run.end(), debug.run.begin(), debug.run.end());
  Command checked = parse_command(std::move(run));
  if (std::holds_alternative<PrintCommand>(checked)) return checked;
  if (script[0] != "-m") debug.main_file = script[0];
  return debug;
}

}  // namespace

Command parse_command(std::vector<std::string> arguments) {
  if (!arguments.empty() && arguments[0] == "debug") return parse_debug(std::move(arguments));
  if (!arguments.empty() && arguments[0] == "check") return parse_check(std::move(arguments));
  if (!arguments.empty() && arguments[0] == "predict") return parse_predict(std::move(arguments));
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
  const std::vector<const CLI::Option*> program_options = add_program_options(run_app, program);

  app.add_subcommand("debug", "Run a script or a program, and stop in its kernels");
  app.add_subcommand("check", "Say whether a script's kernels will compile on TPUs");
  app.add_subcommand("predict", "Predict a script's time, memory and power, with no data");
  PlanCommand plan;
  const CLI::App& plan_app = add_plan(app, plan);
  UpgradeCommand upgrade;
  const CLI::App& upgrade_app = add_upgrade(app, upgrade);

  WorkerOptions worker;
  CLI::App& worker_app =
      *app.add_subcommand("worker", "Host chips for a job")->footer(help::kWorker);
  add_value(worker_app, "--join", "HOST:PORT", worker.address,
            "The address that `drypod run --listen` waits at");
  add_join_options(worker_app, worker.token_file, worker.join_timeout);
  worker_app.add_flag("--no-retry", worker.no_retry, "Fails at once if nothing listens there yet");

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
  for (const CLI::Option* const option : program_options) {
    if (option->count() > 0)
      throw InputError(option->get_name() + " is for a program: a .txtpb, .json or .binpb file");
  }
  validate(run.script, run.options, run_app);
  run.forwarded = forwarded_options(run_app, {"--seed", "--explore"});
  return run;
}

Options parse_options(std::vector<std::string> arguments) {
  CLI::App app;
  app.set_help_flag();
  Options options;
  add_options(app, options);
  parse(app, std::move(arguments));
  validate_for_script(options);
  return options;
}

}  // namespace drypod::launcher
