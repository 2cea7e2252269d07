#pragma once

#include <map>
#include <string>

#include "drypod/core/findings/finding.h"
#include "drypod/scheduler/wire/messages.h"

namespace drypod::scheduler {

class Tracee;

// Says which streams of a host may run, and where they must stop. A debugged host has one thread,
// so nothing in this folder needs a lock.
class Control {
 public:
  // `outbox` outlives it. The host starts out paused, until it has the user's breakpoints.
  explicit Control(Outbox& outbox) : outbox_(outbox) {}

  bool is_paused() const { return is_paused_; }
  bool may_run(const Tracee& stream) const { return !is_paused_ || stepper_ == &stream; }
  const Tracee* stepper() const { return stepper_; }

  void pause();
  void resume();
  // Lets one stream run during a pause.
  void begin_step(const Tracee& stream, const debug::Step& step);
  // Pauses the host, and tells the front end why.
  void stop(debug::Stop why);

  // Whether a stream with this stack has come to the end of the step.
  bool ends_step(const Stack& stack) const;
  // Whether a stack is at the breakpoint's line, or in its function.
  bool is_at(const debug::Breakpoint& breakpoint, const Stack& stack);

  debug::Settings settings;

 private:
  bool is_file(const std::string& file, const std::string& wanted);

  Outbox& outbox_;
  bool is_paused_ = true;
  const Tracee* stepper_ = nullptr;
  debug::Step step_;
  std::map<std::string, std::string> real_paths_;
};

}  // namespace drypod::scheduler
