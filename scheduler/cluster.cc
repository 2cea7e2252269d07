#include "drypod/scheduler/cluster.h"

#include <fmt/format.h>

#include <future>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <thread>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/scheduler/coordinator/allocator.h"
#include "drypod/scheduler/coordinator/coordinator.h"
#include "drypod/scheduler/coordinator/remote_call_server.h"
#include "drypod/scheduler/coordinator/rendezvous.h"
#include "drypod/scheduler/runtime/kernel_compiler.h"
#include "drypod/scheduler/worker/host.h"

namespace drypod::scheduler {
namespace {

constexpr const char* kClosed = "drypod has shut down";
constexpr std::chrono::milliseconds kPollInterval(1);

}  // namespace

struct Cluster::Parts {
  Parts(Pod given_pod, Options options, std::unique_ptr<transport::Transport> transport,
        Journal& journal)
      : pod(std::move(given_pod)),
        journal(journal),
        on_failure(std::move(options.on_failure)),
        compiler(pod, options.run),
        hosting(pod, transport->hosts(), options.inline_devices),
        host(std::move(transport), options.default_threads,
             {.on_message = [this](HostId from,
                                   Message message) { handle(from, std::move(message)); },
              .on_failure = [this](const std::string& reason) { fail(reason); }}),
        gate(std::make_shared<Gate>(host.executor())),
        allocator(pod, hosting, host, gate),
        coordinator(hosting, host, journal,
                    {std::move(options.print), std::move(options.on_dispatch)}),
        rendezvous(coordinator, host.executor(), journal, options.gang_timeout),
        reception(compiler, hosting, rendezvous, host) {}

  void handle(HostId from, Message message) {
    if (auto* request = std::get_if<Request>(&message)) {
      return reception.handle(from, std::move(*request));
    }
    if (const auto* leave = std::get_if<Leave>(&message)) return reception.handle(*leave);
    coordinator.handle(from, std::move(message));
  }

  void fail(const std::string& reason) {
    const Failure failure = Failure::of_cluster(reason);
    summary.failure = reason;
    gate->close(failure);
    allocator.fail(failure);
    coordinator.fail(failure);
    rendezvous.close(failure);
    if (on_failure) on_failure(reason);
  }

  // Returns false if closed.
  bool post(Executor::Task task) {
    const std::shared_lock lock(mutex);
    if (!is_closed) host.executor().post(std::move(task));
    return !is_closed;
  }

  void run_on_control_loop(const Executor::Task& task) {
    const auto packaged = std::make_shared<std::packaged_task<void()>>(task);
    std::future<void> done = packaged->get_future();
    host.executor().post([packaged] { (*packaged)(); });
    done.get();
  }

  // Asks on the control loop, until it holds or the cluster is closed.
  void wait_until(const std::function<bool()>& condition) {
    for (bool holds = false; !holds;) {
      const std::shared_lock lock(mutex);
      if (is_closed) return;
      run_on_control_loop([&] { holds = condition(); });
      if (!holds) std::this_thread::sleep_for(kPollInterval);
    }
  }

  Completion showing_warnings(Completion completion) {
    return [this, completion = std::move(completion)](const std::optional<Failure>& failure) {
      journal.show_new_warnings();
      completion(failure);
    };
  }

  std::vector<Buffer> bind(const Recording& commands, const std::vector<Buffer>& table) const;
  void start(Work work, const Completion& completion);

  const Pod pod;
  Journal& journal;
  std::function<void(const std::string&)> on_failure;
  const Compiler compiler;
  const Hosting hosting;
  Host host;
  std::shared_ptr<Gate> gate;
  Allocator allocator;
  Coordinator coordinator;
  Rendezvous rendezvous;
  Reception reception;

  std::shared_mutex mutex;
  bool is_closed = false;
  Summary summary;
};

// Returns the buffer of each slot.
std::vector<Buffer> Cluster::Parts::bind(const Recording& commands,
                                         const std::vector<Buffer>& table) const {
  for (const ChipId device : commands.devices) compiler.require_device(device);
  for (const auto& [id, kernel] : commands.kernels) compiler.require_own(*kernel);
  std::vector<Buffer> buffers;
  buffers.reserve(commands.slots.size());
  for (const Recording::Need& need : commands.slots) {
    if (!need.buffer && need.index >= std::ssize(table)) {
      throw InputError(fmt::format("the binding table has no slot {}", need.index));
    }
    const Buffer& buffer = buffers.emplace_back(need.buffer ? *need.buffer : table[need.index]);
    if (buffer.device() != need.device || buffer.size() < need.size) {
      throw InputError(fmt::format("slot {} needs {} bytes on {}, and has {} on {}", need.index,
                                   need.size, describe_device(need.device), buffer.size(),
                                   describe_device(buffer.device())));
    }
    if (!allocator.may_use(buffer)) throw InputError("a buffer is of another cluster");
  }
  return buffers;
}

void Cluster::Parts::start(Work work, const Completion& completion) {
  for (const Buffer& buffer : work.held) {
    std::optional<Binding> binding = Allocator::binding_of(buffer);
    if (!binding) {
      return completion(Failure::of_input("a buffer is used before it has memory, or after"));
    }
    binding->slot = static_cast<uint32_t>(work.bindings.size());
    work.bindings.push_back(std::move(*binding));
  }
  coordinator.submit(std::move(work), showing_warnings(completion));
}

Cluster::Cluster(Pod pod, Options options, std::unique_ptr<transport::Transport> transport,
                 Journal& journal) {
  Configure configure{pod.name(), options.run, options.threads, {}, options.inline_devices};
  for (const Island& island : pod.islands()) configure.chips.push_back(island.spec.message);
  parts_ =
      std::make_unique<Parts>(std::move(pod), std::move(options), std::move(transport), journal);
  Host& host = parts_->host;
  for (HostId to = 0; to < host.hosts(); ++to) host.send(to, configure);
  host.start();
}

Cluster::~Cluster() { close(); }

const Pod& Cluster::pod() const { return parts_->pod; }

const transport::Transport& Cluster::transport() const { return parts_->host.transport(); }

Journal& Cluster::journal() { return parts_->journal; }

std::shared_ptr<const Kernel> Cluster::compile(KernelSpec spec) const {
  return parts_->compiler.compile(std::move(spec), std::nullopt);
}

std::shared_ptr<const Kernel> Cluster::compile(KernelSpec spec, ChipId like) const {
  return parts_->compiler.compile(std::move(spec), like);
}

Buffer Cluster::allocate(ChipId device, int64_t size, const Fence& waits, Fence signals) {
  parts_->compiler.require_device(device);
  Buffer buffer = parts_->allocator.reserve(device, size);
  parts_->gate->enter(waits, std::move(signals), [this, buffer](const Completion& completion) {
    parts_->allocator.commit(buffer, completion);
  });
  return buffer;
}

void Cluster::deallocate(const Buffer& buffer, const Fence& waits, Fence signals) {
  if (!parts_->allocator.owns(buffer)) throw InputError("this cluster did not allocate the buffer");
  parts_->gate->enter(waits, std::move(signals), [this, buffer](const Completion& completion) {
    parts_->allocator.free(buffer, completion);
  });
}

void Cluster::submit(const std::shared_ptr<const Recording>& commands,
                     const std::vector<Buffer>& table, const Fence& waits, Fence signals) {
  if (!commands) throw InputError("a submission has no command buffer");
  Work work{.recording = commands, .held = parts_->bind(*commands, table), .is_reusable = true};
  if (!waits.empty()) {
    parts_->gate->post([this, commands] { parts_->coordinator.preload(commands); });
  }
  parts_->gate->enter(waits, std::move(signals),
                      [this, work = std::move(work)](const Completion& completion) mutable {
                        parts_->start(std::move(work), completion);
                      });
}

void Cluster::submit(Dispatch dispatch, const Completion& completion) {
  std::vector<ChipId> chips;
  bool communicates = false;
  for (const Part& part : dispatch.parts) {
    parts_->compiler.require_valid(part);
    chips.push_back(part.chip);
    communicates |= part.kernel->spec().has_communication;
  }
  parts_->compiler.require_mesh(std::move(chips), communicates);
  auto task = [this, dispatch = std::move(dispatch), completion]() mutable {
    parts_->coordinator.submit(std::move(dispatch), parts_->showing_warnings(completion));
  };
  if (!parts_->post(std::move(task))) completion(Failure::of_cluster(kClosed));
}

void Cluster::call(Call call) {
  parts_->compiler.require_valid(call);
  const Completion completion = call.completion;
  auto task = [this, call = std::move(call)]() mutable {
    parts_->rendezvous.arrive(std::move(call));
  };
  if (!parts_->post(std::move(task))) completion(Failure::of_cluster(kClosed));
}

void Cluster::observe(Observer observer) {
  parts_->post([this, observer = std::move(observer)] { parts_->coordinator.observe(observer); });
}

Statistics Cluster::statistics() {
  const std::shared_lock lock(parts_->mutex);
  if (parts_->is_closed) return parts_->summary.statistics;
  Statistics statistics;
  parts_->run_on_control_loop([&] { statistics = parts_->coordinator.statistics(); });
  return statistics;
}

Progress Cluster::progress() const { return parts_->coordinator.progress(); }

void Cluster::settle() {
  parts_->wait_until([&] {
    if (parts_->coordinator.is_busy() || parts_->rendezvous.has_waiting_kernels()) return false;
    parts_->coordinator.end_executions();
    return true;
  });
}

int Cluster::await_clients(int count) {
  int status = 0;
  parts_->wait_until([&] {
    status = parts_->reception.status();
    return parts_->reception.departures() >= count || parts_->summary.failure;
  });
  return status;
}

Cluster::Summary Cluster::close() {
  Parts& parts = *parts_;
  const std::unique_lock lock(parts.mutex);
  if (std::exchange(parts.is_closed, true)) return parts.summary;
  parts.run_on_control_loop([&] {
    parts.coordinator.end_executions();
    const std::optional<std::string> failure = parts.summary.failure;
    parts.on_failure = nullptr;
    parts.host.fail(kClosed);
    parts.summary = {.statistics = parts.coordinator.statistics(), .failure = failure};
    for (HostId host = 1; host < parts.host.hosts(); ++host) parts.host.send(host, Shutdown{});
  });
  parts.host.close();
  parts.summary.traffic = parts.host.transport().traffic();
  return parts.summary;
}

}  // namespace drypod::scheduler
