#include "launcher/options.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "core/error.h"
#include "core/pod.h"

namespace drypod::launcher {
namespace {

constexpr int kMostHostsOrThreads = 1024;
constexpr double kLongestTimeout = 1e7;

void add_options(CLI::App& app, Options& options) {
  app.add_option("--pod", options.pod, "The pod to emulate: v5p:8, v5p:2x2x2 or v5p-16")
      ->type_name("POD");
  app.add_option("--hosts", options.hosts, "Processes to spread the chips over, joined by TCP")
      ->check(CLI::Range(1, kMostHostsOrThreads).description(""));
  app.add_option("--checks", options.checks, "Default on; strict makes warnings errors")
      ->check(CLI::IsMember({"on", "off", "strict"}));
  app.add_option("--threads", options.threads, "Threads a host; default, its share of the machine")
      ->check(CLI::Range(1, kMostHostsOrThreads).description(""));
  app.add_option("--seed", options.seed, "Varies the order of cores and DMAs, repeatably");
  app.add_option("--report", options.report, "Also write the findings here, as JSON")
      ->type_name("FILE");
  app.add_option("--ignore", options.ignore, "Silences a known finding; may be repeated")
      ->type_name("KIND@FILE:LINE")
      ->allow_extra_args(false);
  app.add_option("--gang-timeout", options.gang_timeout,
                 "How long chips wait for the rest of their mesh to call a kernel; default 30")
      ->type_name("SECONDS")
      ->check(CLI::Range(1e-3, kLongestTimeout).description(""));
}

void validate(const Options& options) {
  if (options.pod.empty()) throw InputError("name a pod with --pod\n\n" + describe_pods());
  Pod::parse(options.pod);
  for (const std::string& rule : options.ignore) Suppression::parse(rule);
}

void validate(const RunCommand& run) {
  const std::vector<std::string>& script = run.script;
  if (!script.empty() && script[0].starts_with('-') && script[0] != "-m") {
    throw InputError(fmt::format("unknown option {}; see drypod run --help", script[0]));
  }
  validate(run.options);
  if (script.size() < (!script.empty() && script[0] == "-m" ? 2U : 1U)) {
    throw InputError("name a script to run, or a module with -m");
  }
}

// CLI11 would take a "--" before the script for the end of `run`. Each option has one value.
void drop_separator(std::vector<std::string>& arguments) {
  for (size_t i = 1; i < arguments.size() && arguments[i].starts_with("--");
       i += arguments[i].find('=') == std::string::npos ? 2 : 1) {
    if (arguments[i] != "--") continue;
    arguments.erase(arguments.begin() + static_cast<std::ptrdiff_t>(i));
    return;
  }
}

void parse(CLI::App& app, std::vector<std::string> arguments) {
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::Success&) {
    throw;
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what());
  }
}

}  // namespace

CheckMode Options::check_mode() const {
  if (checks == "off") return CheckMode::kOff;
  return checks == "strict" ? CheckMode::kStrict : CheckMode::kOn;
}

std::vector<std::string> Options::to_arguments() const {
  std::vector<std::string> arguments{"--pod=" + pod, fmt::format("--hosts={}", hosts),
                                     "--checks=" + checks,
                                     fmt::format("--gang-timeout={}", gang_timeout)};
  if (threads > 0) arguments.push_back(fmt::format("--threads={}", threads));
  if (seed) arguments.push_back(fmt::format("--seed={}", *seed));
  if (!report.empty()) arguments.push_back("--report=" + report);
  for (const std::string& rule : ignore) arguments.push_back("--ignore=" + rule);
  return arguments;
}

Command parse_command(std::vector<std::string> arguments) {
  CLI::App app("Runs programs for a pod of accelerators on ordinary CPU hosts.", "drypod");
  app.set_version_flag("--version", DRYPOD_VERSION);

  RunCommand run;
  CLI::App& run_app =
      *app.add_subcommand("run", "Run a JAX script: run [OPTIONS] SCRIPT.py|-m MODULE [ARGS...]");
  run_app.prefix_command();
  add_options(run_app, run.options);
  run_app
      .add_option("--explore", run.explore, "Runs the script with this many seeds, until one fails")
      ->check(CLI::Range(1, INT32_MAX).description(""));

  WorkerCommand worker;
  CLI::App& worker_app =
      *app.add_subcommand("worker", "Host chips for a job; --hosts starts these");
  worker_app.add_option("--join", worker.address, "The job's address")
      ->type_name("HOST:PORT")
      ->required();
  worker_app.add_option("--hosts-on-machine", worker.hosts_on_machine, "How many share its cores")
      ->check(CLI::Range(1, kMostHostsOrThreads).description(""));

  const CLI::App& pods_app = *app.add_subcommand("pods", "List the chips and topologies");
  drop_separator(arguments);
  try {
    parse(app, std::move(arguments));
  } catch (const CLI::CallForVersion& version) {
    return PrintCommand{fmt::format("drypod {}\n", version.what())};
  } catch (const CLI::Success&) {
    return PrintCommand{app.help()};
  }
  if (worker_app.parsed()) return worker;
  if (pods_app.parsed()) return PrintCommand{describe_pods() + '\n'};
  if (!run_app.parsed()) throw InputError("name a command\n\n" + app.help());
  run.script = run_app.remaining();
  validate(run);
  return run;
}

Options parse_options(std::vector<std::string> arguments) {
  CLI::App app;
  app.set_help_flag();
  Options options;
  add_options(app, options);
  parse(app, std::move(arguments));
  validate(options);
  return options;
}

}  // namespace drypod::launcher
