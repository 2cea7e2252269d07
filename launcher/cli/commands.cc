#include "drypod/launcher/cli/commands.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/process.h"
#include "drypod/launcher/cli/command_line.h"
#include "drypod/launcher/frontends/programs/commands.h"
#include "drypod/launcher/job/session.h"
#include "drypod/transport/mpi/factory.h"

namespace drypod::launcher {
namespace {

// Process 1 of a container gets no signal that it does not handle. This makes Ctrl-C and SIGTERM
// end it, as they would any other process.
void exit_on_signals_if_init() {
  if (getpid() != 1) return;
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int number) { _exit(128 + number); });
  }
}

std::vector<std::string> python_command(const char* module, const std::vector<std::string>& options,
                                        const std::vector<std::string>& script) {
  const char* const python = std::getenv("DRYPOD_PYTHON");
  // The working folder must not hide a module, and Python 3.10 has no option for that.
  std::vector<std::string> command{
      python != nullptr ? python : "python3", "-c",
      fmt::format("import sys; sys.path[:] = filter(None, sys.path); from {} import main; "
                  "sys.exit(main(sys.argv[1:]))",
                  module)};
  command.insert(command.end(), options.begin(), options.end());
  command.emplace_back("--");
  command.insert(command.end(), script.begin(), script.end());
  return command;
}

std::vector<std::string> script_command(const char* module, const std::vector<std::string>& options,
                                        const std::vector<std::string>& script) {
  if (std::error_code ignored; script[0] != "-m" && !std::filesystem::exists(script[0], ignored)) {
    throw InputError("there is no script " + script[0]);
  }
  return python_command(module, options, script);
}

std::vector<std::string> python_command(RunCommand run) {
  if (run.options.seed) run.forwarded.push_back(fmt::format("--seed={}", *run.options.seed));
  return script_command("drypod._runner", run.forwarded, run.script);
}

[[noreturn]] void check_script(CheckCommand check) {
  for (const std::string& pod : check.pods) check.forwarded.push_back("--pod=" + pod);
  if (!check.report.empty()) check.forwarded.push_back("--report=" + check.report);
  if (check.prints_json) check.forwarded.emplace_back("--json");
  exec_command(script_command("drypod._check", check.forwarded, check.script));
}

// The front end starts the job as a process of its own. Under mpirun, only the first rank has one.
int debug_script(DebugCommand debug) {
  if (is_worker_rank()) {
    debug.run.insert(debug.run.begin(), "run");
    return run_command(std::move(debug.run));
  }
  if (std::error_code ignored;
      !debug.main_file.empty() && !std::filesystem::exists(debug.main_file, ignored))
    throw InputError("there is no file " + debug.main_file);
  exec_command(python_command("drypod._debugger", {debug.adapter, debug.main_file}, debug.run));
}

// Calls `attempt(run)` with one seed after another, until it returns an exit status other than 0.
template <typename Run, typename Attempt>
int explore(Run run, const Attempt& attempt) {
  if (transport::launched_mpi_size() > 1) {
    throw InputError("--explore starts a job for each seed, so it cannot run under mpirun or srun");
  }
  const uint32_t first = run.options.seed.value_or(0);
  for (uint32_t i = 0; i < run.explore; ++i) {
    run.options.seed = first + i;
    if (const int status = attempt(run); status != kFine) {
      fmt::print(stderr, "drypod: seed {0} failed; repeat it with --seed {0}\n", first + i);
      return status;
    }
  }
  fmt::print(stderr, "drypod: seeds {} to {} passed\n", first, *run.options.seed);
  return kFine;
}

int run_script(const RunCommand& run) {
  if (is_worker_rank() && run.explore == 0 && !run.options.cluster.multi_controller) {
    serve_as_rank();
    return kFine;
  }
  if (run.explore > 0) {
    return explore(run,
                   [](const RunCommand& seeded) { return Process(python_command(seeded)).wait(); });
  }
  exec_command(python_command(run));
}

int run_or_serve(const ProgramCommand& run) {
  if (run.explore > 0) return explore(run, run_program);
  if (!is_worker_rank()) return run_program(run);
  serve_as_rank();
  return kFine;
}

}  // namespace

int run_command(std::vector<std::string> arguments) {
  exit_on_signals_if_init();
  const Command command = parse_command(std::move(arguments));
  if (const auto* run = std::get_if<RunCommand>(&command)) return run_script(*run);
  if (const auto* run = std::get_if<ProgramCommand>(&command)) return run_or_serve(*run);
  if (const auto* debug = std::get_if<DebugCommand>(&command)) return debug_script(*debug);
  if (const auto* check = std::get_if<CheckCommand>(&command)) check_script(*check);
  if (const auto* predict = std::get_if<PredictCommand>(&command)) {
    exec_command(script_command("drypod._predict", predict->forwarded, predict->script));
  }
  if (const auto* plan = std::get_if<PlanCommand>(&command)) print_plan(*plan);
  if (const auto* upgrade = std::get_if<UpgradeCommand>(&command)) upgrade_program(*upgrade);
  if (const auto* worker = std::get_if<WorkerOptions>(&command)) serve_over_tcp(*worker);
  if (const auto* print = std::get_if<PrintCommand>(&command)) fmt::print("{}", print->text);
  return kFine;
}

}  // namespace drypod::launcher
