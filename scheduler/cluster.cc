#include "drypod/scheduler/cluster.h"

#include <fmt/format.h>

#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/base/versions.h"
#include "drypod/core/proto/fields.h"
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

struct Cluster::Impl {
  Impl(Pod given_pod, Options options, std::unique_ptr<transport::Transport> transport,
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
        coordinator(hosting, host.executor(), host, journal,
                    {std::move(options.print), std::move(options.on_dispatch),
                     std::move(options.on_debug)}),
        rendezvous(coordinator, host.executor(), journal, options.gang_timeout),
        remote_calls(compiler, hosting, rendezvous, host.executor(), host) {}

  void handle(HostId from, Message message) {
    if (auto* request = std::get_if<wire::Request>(&message)) {
      return remote_calls.handle(from, std::move(*request));
    }
    if (const auto* leave = std::get_if<wire::Leave>(&message)) return remote_calls.handle(*leave);
    coordinator.handle(from, std::move(message));
  }

  void fail(const std::string& reason) {
    const Failure failure = Failure::of_cluster(reason);
    summary.failure = reason;
    remote_calls.cancel();
    gate->close(failure);
    allocator.fail(failure);
    coordinator.fail(failure);
    rendezvous.close(failure);
    if (on_failure) on_failure(reason);
  }

  // Returns false, and drops the task, once `close` has begun. Any task that it accepts is ahead of
  // the one that ends the job, and so will run.
  bool post(Executor::Task task) {
    const std::scoped_lock lock(mutex);
    if (!is_closed) host.executor().post(std::move(task));
    return !is_closed;
  }

  // The same, but blocks until the task has run.
  bool run_on_control_loop(const Executor::Task& task) {
    const auto packaged = std::make_shared<std::packaged_task<void()>>(task);
    std::future<void> done = packaged->get_future();
    if (!post([packaged] { (*packaged)(); })) return false;
    done.get();
    return true;
  }

  // Tests `condition` on the control loop, until it holds or the cluster is closed.
  void wait_until(const std::function<bool()>& condition) {
    for (bool holds = false; run_on_control_loop([&] { holds = condition(); }) && !holds;) {
      std::this_thread::sleep_for(kPollInterval);
    }
  }

  void require_outside_thread(std::string_view method) {
    if (host.executor().owns_this_thread()) {
      throw InputError(fmt::format(
          "Cluster::{} waits for the cluster, so a completion, hook or host call cannot use it",
          method));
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
  void close();

  const Pod pod;
  Journal& journal;
  std::function<void(const std::string&)> on_failure;
  const KernelCompiler compiler;
  const Hosting hosting;
  Host host;
  std::shared_ptr<Gate> gate;
  Allocator allocator;
  Coordinator coordinator;
  Rendezvous rendezvous;
  RemoteCallServer remote_calls;

  // Completions run on the control loop and may call `post`. So no thread may wait for that loop
  // while it holds this.
  std::mutex mutex;
  bool is_closed = false;
  std::mutex closing;  // makes a second `close` wait for the first
  Summary summary;
};

// Returns the buffer of each slot.
std::vector<Buffer> Cluster::Impl::bind(const Recording& commands,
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

void Cluster::Impl::start(Work work, const Completion& completion) {
  if (!Allocator::bind(work)) {
    return completion(Failure::of_input("a buffer is used before it has memory, or after"));
  }
  coordinator.submit(std::move(work), showing_warnings(completion));
}

void Cluster::Impl::close() {
  std::packaged_task<void()> end_job([this] {
    coordinator.end_executions();
    const std::optional<std::string> failure = summary.failure;
    on_failure = nullptr;
    host.fail(kClosed);
    summary = {.statistics = coordinator.statistics(), .failure = failure};
    for (HostId to = 1; to < host.hosts(); ++to) host.send(to, wire::Shutdown());
  });
  std::future<void> ended = end_job.get_future();
  {
    const std::scoped_lock lock(mutex);
    if (std::exchange(is_closed, true)) return;
    host.executor().post(std::ref(end_job));
  }
  ended.wait();
  host.close();
  summary.traffic = host.transport().traffic();
  ended.get();
}

Cluster::Cluster(Pod pod, Options options, std::unique_ptr<transport::Transport> transport,
                 Journal& journal) {
  wire::Configure configure;
  configure.set_protocol(kProtocolVersion);
  configure.set_pod(pod.name());
  configure.set_checks(static_cast<uint32_t>(options.run.checks));
  if (options.run.seed) configure.set_seed(*options.run.seed);
  if (options.run.is_debugged != (options.on_debug != nullptr))
    throw InputError("`run.is_debugged` and `on_debug` go together");
  configure.set_keeps_history(options.run.keeps_history || options.run.is_debugged);
  configure.set_is_debugged(options.run.is_debugged);
  configure.set_threads(options.threads);
  for (const Island& island : pod.islands()) configure.add_chips(island.spec.message);
  add_all(options.inline_devices, *configure.mutable_inline_devices());
  impl_ = std::make_unique<Impl>(std::move(pod), std::move(options), std::move(transport), journal);
  Host& host = impl_->host;
  for (HostId to = 0; to < host.hosts(); ++to) host.send(to, configure);
  host.start();
}

Cluster::~Cluster() { close(); }

const Pod& Cluster::pod() const { return impl_->pod; }

const transport::Transport& Cluster::transport() const { return impl_->host.transport(); }

Journal& Cluster::journal() { return impl_->journal; }

std::shared_ptr<const Kernel> Cluster::compile(KernelSpec spec) const {
  return impl_->compiler.compile(std::move(spec), std::nullopt);
}

std::shared_ptr<const Kernel> Cluster::compile(KernelSpec spec, ChipId like) const {
  return impl_->compiler.compile(std::move(spec), like);
}

Buffer Cluster::allocate(ChipId device, int64_t size, const Fence& waits, Fence signals) {
  impl_->compiler.require_device(device);
  Buffer buffer = impl_->allocator.reserve(device, size);
  impl_->gate->enter(waits, std::move(signals), [this, buffer](const Completion& completion) {
    impl_->allocator.commit(buffer, completion);
  });
  return buffer;
}

void Cluster::deallocate(const Buffer& buffer, const Fence& waits, Fence signals) {
  if (!impl_->allocator.owns(buffer)) throw InputError("this cluster did not allocate the buffer");
  impl_->gate->enter(waits, std::move(signals), [this, buffer](const Completion& completion) {
    impl_->allocator.free(buffer, completion);
  });
}

void Cluster::submit(const std::shared_ptr<const Recording>& commands,
                     const std::vector<Buffer>& table, const Fence& waits, Fence signals) {
  if (!commands) throw InputError("a submission has no command buffer");
  Work work{.recording = commands, .buffers = impl_->bind(*commands, table), .is_reusable = true};
  if (!waits.empty()) {
    impl_->gate->post([this, commands] { impl_->coordinator.preload(commands); });
  }
  impl_->gate->enter(waits, std::move(signals),
                     [this, work = std::move(work)](const Completion& completion) mutable {
                       impl_->start(std::move(work), completion);
                     });
}

void Cluster::submit(Dispatch dispatch, const Completion& completion) {
  std::vector<ChipId> chips;
  bool communicates = false;
  for (const Part& part : dispatch.parts) {
    impl_->compiler.require_valid(part);
    chips.push_back(part.chip);
    communicates |= part.kernel->spec().has_communication;
  }
  impl_->compiler.require_mesh(std::move(chips), communicates);
  auto task = [this, dispatch = std::move(dispatch), completion]() mutable {
    impl_->coordinator.submit(std::move(dispatch), impl_->showing_warnings(completion));
  };
  if (!impl_->post(std::move(task))) completion(Failure::of_cluster(kClosed));
}

void Cluster::call(Call call) {
  impl_->compiler.require_valid(call);
  const Completion completion = call.completion;
  auto task = [this, call = std::move(call)]() mutable {
    impl_->rendezvous.arrive(std::move(call));
  };
  if (!impl_->post(std::move(task))) completion(Failure::of_cluster(kClosed));
}

void Cluster::interrupt() {
  impl_->post([this] { impl_->rendezvous.interrupt(); });
}

void Cluster::debug(const proto::debug::Request& request) {
  impl_->post([this, request] { impl_->coordinator.ask_debugger(request); });
}

void Cluster::observe(Observer observer) {
  impl_->post([this, observer = std::move(observer)] { impl_->coordinator.observe(observer); });
}

Statistics Cluster::statistics() {
  // Lets the caller's own submissions reach the coordinator first.
  if (!impl_->host.executor().owns_this_thread()) impl_->run_on_control_loop([] {});
  return impl_->coordinator.statistics();
}

Progress Cluster::progress() const { return impl_->coordinator.progress(); }

void Cluster::settle() {
  impl_->require_outside_thread("settle");
  impl_->wait_until([&] {
    if (impl_->coordinator.is_busy() || impl_->rendezvous.has_waiting_kernels()) return false;
    impl_->coordinator.end_executions();
    return true;
  });
}

int Cluster::await_clients(int count) {
  impl_->require_outside_thread("await_clients");
  int status = 0;
  impl_->wait_until([&] {
    status = impl_->remote_calls.status();
    return impl_->remote_calls.departures() >= count || impl_->summary.failure;
  });
  return status;
}

Cluster::Summary Cluster::close() {
  impl_->require_outside_thread("close");
  const std::scoped_lock lock(impl_->closing);
  impl_->close();
  return impl_->summary;
}

}  // namespace drypod::scheduler
