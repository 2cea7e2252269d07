#include "drypod/scheduler/debugger/tracee.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "drypod/core/base/text.h"
#include "drypod/core/findings/messages.h"
#include "drypod/core/proto/fields.h"
#include "drypod/devices/history/history.h"

namespace drypod::scheduler {

using State = devices::Inspector::State;

class Tracee::Follower final : public devices::Probe {
 public:
  explicit Follower(Tracee& tracee) : tracee_(tracee) {}

  Granularity granularity() const override { return Granularity::kInstructions; }
  bool watches(int32_t /*buffer*/) const override { return true; }
  void begin(devices::Inspector& stream) override { tracee_.inspector_ = &stream; }
  bool pauses() override { return tracee_.pauses(); }

  void carry(int32_t semaphore, int32_t /*key*/, int64_t count) override {
    tracee_.ledger_.add(stream().own_semaphore(semaphore), count);
  }

  void reach(size_t pc, uint32_t site) override {
    if (std::exchange(tracee_.pc_, pc) > pc) tracee_.spent_.clear();
    tracee_.has_run_ = true;
    tracee_.visits_.reach(pc, site);
  }

  void access(const memory::Ref& ref, bool writes, uint32_t site) override {
    if (tracee_.control_.settings.catches_nans()) tracee_.touched_.push_back({ref, writes, site});
    if (writes) tracee_.note_write(stream().id(), ref, site);
  }

  void fetch_and_add(CoreId owner, const memory::Ref& ref, uint32_t site) override {
    tracee_.note_write(owner, ref, site);
  }

  void transfer(const devices::Dma& dma) override {
    tracee_.spent_.clear();
    tracee_.ledger_.add(dma, stream());
    tracee_.note_write(dma.destination.core, dma.destination.ref, dma.site);
  }

  void signal(devices::Address semaphore, int64_t amount, uint32_t /*site*/) override {
    tracee_.spent_.clear();
    tracee_.ledger_.add(semaphore, amount);
  }

  void wait(const Wait& wait) override {
    tracee_.ledger_.take(stream().own_semaphore(wait.semaphore), wait);
  }

  void copy_block(const BlockCopy& copy) override {
    if (!copy.is_fetch && !copy.is_discarded)
      tracee_.note_write(stream().id(), copy.array, copy.site);
  }

 private:
  devices::Inspector& stream() const { return *tracee_.inspector_; }

  Tracee& tracee_;
};

std::unique_ptr<devices::Probe> Tracee::make_probe() { return std::make_unique<Follower>(*this); }

void Tracee::release() {
  is_muted_ = false;
  hold_.reset();
}

bool Tracee::is_held() const {
  return hold_ && !is_stepping() && inspector_->next_site() == hold_->first &&
         visits_.at(hold_->first) + 1 == hold_->second;
}

void Tracee::end_slice() {
  if (!control_.may_run(*this) || stops_after_instruction()) return;
  if (is_stepping() && inspector_->status().state != State::kPaused) stop({}, "step");
}

void Tracee::describe(debug::Stream& out) const {
  static constexpr std::array kStates{"paused", "waiting", "finished", "halted"};
  const devices::Inspector::Status status = inspector_->status();
  to_proto(inspector_->id(), *out.mutable_core());
  out.set_name(fmt::format("chip {} {}", inspector_->id().chip, inspector_->name()));
  out.set_place(valid_utf8(place_));
  out.set_kernel(valid_utf8(inspector_->kernel().kernel));
  out.set_state(kStates[static_cast<int>(status.state)]);
  out.set_wait(valid_utf8(status.wait));
  if (status.state == State::kFinished) return;
  stack_to_proto(stack_at(status.site, inspector_->call_sites()), *out.mutable_stack());
  add_all(status.grid_index, *out.mutable_grid_index());
}

Stack Tracee::stack_at(uint32_t site, const std::vector<uint32_t>& call_sites) const {
  const std::vector<Stack>& sites = inspector_->kernel().sites;
  Stack stack = sites[site];
  for (const uint32_t call : call_sites)
    stack.insert(stack.end(), sites[call].begin(), sites[call].end());
  return stack;
}

bool Tracee::pauses() {
  if (!is_attached_) return false;
  inspector_->is_stepped = is_stepping();
  return !control_.may_run(*this) || stops_after_instruction() || stops_at_line() || is_held();
}

bool Tracee::stops_after_instruction() {
  if (stops_at_findings()) return true;
  if (write_) {
    auto [why, site] = *std::exchange(write_, std::nullopt);
    stop(std::move(why), "watch", site);
    return true;
  }
  const bool is_new = std::exchange(has_run_, false) || !touched_.empty();
  std::optional<devices::Inspector::Nan> nan;
  if (is_new && control_.settings.catches_nans() && !is_quiet())
    nan = inspector_->find_nan(pc_, touched_);
  touched_.clear();
  if (!nan) return false;
  debug::Stop why;
  why.set_text(valid_utf8(nan->text));
  stop(std::move(why), "nan", nan->site);
  return true;
}

bool Tracee::stops_at_findings() {
  const std::vector<Finding> findings = inspector_->take_findings();
  if (findings.empty() || !control_.settings.catches_findings()) return false;
  debug::Stop why;
  findings_to_proto_with_witnesses(findings, *why.mutable_findings());
  stop(std::move(why), "finding");
  return true;
}

bool Tracee::stops_at_line() {
  const uint32_t site = inspector_->next_site();
  const uint32_t previous = std::exchange(site_, site);
  if (site == previous || site == 0) return false;
  const std::vector<uint32_t> previous_calls = std::exchange(call_sites_, inspector_->call_sites());
  if (is_quiet() || (!is_stepping() && control_.settings.breakpoints().empty())) return false;
  const Stack stack = stack_at(site, call_sites_);
  if (stack.empty()) return false;

  debug::Stop why;
  for (const debug::Breakpoint& breakpoint : control_.settings.breakpoints()) {
    if (breakpoint.variable().empty() && control_.is_at(breakpoint, stack) &&
        (previous == 0 || !control_.is_at(breakpoint, stack_at(previous, previous_calls))) &&
        (!inspector_->has_mixed_lines() || spent_.insert(breakpoint.number()).second)) {
      why.add_breakpoints(breakpoint.number());
    }
  }
  // A new step of the grid starts every line and function afresh.
  const bool ends_step = is_stepping() && (previous == 0 || control_.ends_step(stack));
  if (!ends_step && why.breakpoints().empty()) return false;
  stop(std::move(why), ends_step ? "step" : "breakpoint");
  return true;
}

void Tracee::note_write(CoreId core, const memory::Ref& ref, uint32_t site) {
  if (is_quiet() || write_) return;
  debug::Stop why;
  for (const debug::Breakpoint& breakpoint : control_.settings.breakpoints()) {
    if (!breakpoint.variable().empty() && inspector_->is_part_of(core, ref, breakpoint.variable()))
      why.add_breakpoints(breakpoint.number());
  }
  if (why.breakpoints().empty()) return;
  const auto [buffer, region] = inspector_->locate(core, ref);
  why.set_text(
      valid_utf8("writes " + history::describe_extent({buffer, inspector_->describe_buffer(buffer)},
                                                      region, inspector_->id().chip)));
  write_.emplace(std::move(why), site);
}

void Tracee::stop(debug::Stop why, const char* reason, std::optional<uint32_t> site) {
  why.set_reason(reason);
  debug::Stream& stream = *why.mutable_stream();
  describe(stream);
  if (site) {
    stream.clear_stack();
    stack_to_proto(stack_at(*site, call_sites_), *stream.mutable_stack());
  }
  control_.stop(std::move(why));
}

}  // namespace drypod::scheduler
