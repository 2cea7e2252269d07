#include "drypod/scheduler/debugger/ledger.h"

#include <fmt/format.h>

#include <algorithm>

#include "drypod/core/base/text.h"
#include "drypod/core/findings/messages.h"
#include "drypod/devices/history/history.h"

namespace drypod::scheduler {
namespace {

constexpr size_t kMostDmas = 256;

}  // namespace

void Ledger::add(const devices::Dma& dma, const devices::Symbolizer& stream) {
  Dma entry{++dmas_, stream.locate(dma.source.core, dma.source.ref),
            stream.locate(dma.destination.core, dma.destination.ref), dma.site, Witness::now()};
  // A TPU must wait for each departure. A tile chip counts them too, but need never look.
  const bool must_await_departure = dma.departure && stream.counts_bytes(dma.departure->semaphore);
  for (const devices::Completion& end :
       {dma.arrival, must_await_departure ? *dma.departure : devices::Completion()}) {
    if (end.amount == 0) continue;
    Account& account = accounts_[end.semaphore];
    account.added += entry.amount = end.amount;
    if (account.latest.size() == kMostDmas) account.latest.pop_front();
    account.latest.push_back(entry);
  }
}

void Ledger::take(devices::Address semaphore, const devices::Probe::Wait& wait) {
  Account& account = accounts_[semaphore];
  if (wait.amount > 0) account.seen = std::max(account.seen, account.taken + wait.amount);
  account.taken += wait.taken.value_or(0);
}

void Ledger::report(const devices::Symbolizer& stream, debug::Reply& out) const {
  const ChipId chip = stream.id().chip;
  const auto describe = [&](const devices::Extent& end) {
    return history::describe_extent({end.buffer, stream.describe_buffer(end.buffer)}, end.region,
                                    chip);
  };
  for (const auto& [semaphore, account] : accounts_) {
    debug::Account& added = *out.add_accounts();
    added.set_stream(fmt::format("chip {} {}", chip, stream.name()));
    to_proto(semaphore.owner, *added.mutable_owner());
    added.set_index(semaphore.index);
    added.set_semaphore(valid_utf8(stream.semaphore_name(semaphore)));
    added.set_added(account.added);
    added.set_taken(std::max(account.taken, account.seen));
    for (const Dma& dma : account.latest) {
      debug::Account::Dma& listed = *added.add_latest();
      listed.set_number(dma.number);
      listed.set_text(valid_utf8(describe(dma.source) + " -> " + describe(dma.target)));
      listed.set_amount(dma.amount);
      listed.set_time(dma.time);
      if (const Stack& stack = stream.kernel().sites[dma.site]; !stack.empty()) {
        listed.mutable_frame()->set_file(valid_utf8(stack[0].file));
        listed.mutable_frame()->set_line(stack[0].line);
      }
    }
  }
}

}  // namespace drypod::scheduler
