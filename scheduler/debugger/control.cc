#include "drypod/scheduler/debugger/control.h"

#include <algorithm>
#include <filesystem>

#include "drypod/core/base/text.h"

namespace drypod::scheduler {

void Control::pause() {
  is_paused_ = true;
  stepper_ = nullptr;
}

void Control::resume() {
  is_paused_ = false;
  stepper_ = nullptr;
}

void Control::begin_step(const Tracee& stream, const debug::Step& step) {
  is_paused_ = true;
  stepper_ = &stream;
  step_ = step;
}

void Control::stop(debug::Stop why) {
  pause();
  outbox_.send(kCoordinatorHost, std::move(why));
}

// JAX cuts a deep stack short, so frames are told by their places and not by their depths.
bool Control::ends_step(const Stack& stack) const {
  const proto::Frame& start = step_.frame();
  const auto is_in_function = [&](const Frame& frame) {
    return frame.function == start.function() && valid_utf8(frame.file) == start.file();
  };
  const auto is_at_line = [&](const Frame& frame) {
    return frame.line == start.line() && is_in_function(frame);
  };
  const auto is_no_further = [&](const Frame& frame) {
    return frame.line <= start.line() && is_in_function(frame);
  };
  switch (step_.until()) {
    case debug::Step::LINE_LEFT:
      return std::ranges::none_of(stack, is_at_line);
    case debug::Step::LATER_LINE:
      return std::ranges::none_of(stack, is_no_further);
    case debug::Step::FUNCTION_LEFT:
      return std::ranges::none_of(stack, is_in_function);
    default:
      return !is_at_line(stack.front());
  }
}

bool Control::is_at(const debug::Breakpoint& breakpoint, const Stack& stack) {
  const std::string& function = breakpoint.function();
  return std::ranges::any_of(stack, [&](const Frame& frame) {
    if (breakpoint.line() != 0)
      return frame.line == breakpoint.line() && is_file(frame.file, breakpoint.file());
    return function.empty() || frame.function == function ||
           frame.function.ends_with('.' + function);
  });
}

bool Control::is_file(const std::string& file, const std::string& wanted) {
  if (path_ends_with(file, wanted)) return true;
  const auto [real, is_new] = real_paths_.try_emplace(file);
  if (std::error_code ignored; is_new) real->second = std::filesystem::canonical(file, ignored);
  return real->second == wanted;
}

}  // namespace drypod::scheduler
