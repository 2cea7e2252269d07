#include "drypod/devices/timing/task.h"

#include <utility>

#include "drypod/devices/timing/tracer.h"

namespace drypod::timing {
namespace {

constexpr uint32_t kDone = 0;

// The counter that a send raises and its receive awaits. Its key is above any that kernels use.
PersistentCounter mailbox(uint64_t message) {
  constexpr int32_t kFirstKey = 1 << 30;
  return {kDone, kFirstKey + static_cast<int32_t>(message % kFirstKey)};
}

void start_transfer(Tracer& tracer, ChipId to, int64_t bytes, const std::string& name) {
  tracer.transfer({.from = {tracer.id().chip},
                   .to = {to},
                   .bytes = bytes,
                   .landed = {to, 0, kDone},
                   .landed_amount = 1,
                   .name = tracer.name(name)});
}

void await_data(Tracer& tracer) {
  tracer.wait({.amount = 1, .taken = 1, .counter = kDone, .name = tracer.name("its data")});
}

Task make_task(std::string name, Tracer& tracer, std::string trace = {}) {
  tracer.finish(trace);
  return {std::move(name),
          {{tracer.id().chip, nullptr}},
          {std::make_shared<const std::string>(std::move(trace))}};
}

}  // namespace

// A fill only writes, so it loads the memory as much as a copy of half its size.
Task fill_task(std::string name, ChipId chip, int64_t bytes) {
  return copy_task(std::move(name), chip, bytes / 2);
}

Task copy_task(std::string name, ChipId chip, int64_t bytes) {
  Tracer tracer({chip});
  start_transfer(tracer, chip, bytes, name);
  await_data(tracer);
  return make_task(std::move(name), tracer);
}

Task send_task(std::string name, ChipId chip, ChipId peer, int64_t bytes, uint64_t message) {
  Tracer tracer({chip});
  start_transfer(tracer, peer, bytes, name);
  // The peer is not in the mesh, so it does not run: its trace only declares the counter.
  std::string trace;
  encode({.id = {peer}, .persistent = {mailbox(message)}}, trace);
  return make_task(std::move(name), tracer, std::move(trace));
}

Task receive_task(std::string name, ChipId chip, uint64_t message) {
  Tracer tracer({chip});
  tracer.persist(mailbox(message));
  await_data(tracer);
  return make_task(std::move(name), tracer);
}

}  // namespace drypod::timing
