#include "drypod/scheduler/client.h"

#include <fmt/format.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/kernel/messages.h"
#include "drypod/core/proto/fields.h"
#include "drypod/scheduler/runtime/kernel_compiler.h"
#include "drypod/scheduler/worker/host.h"

namespace drypod::scheduler {
namespace {

// Far above the buffers that the coordinator numbers.
constexpr BufferId kFirstLentBuffer = BufferId{1} << 62;

}  // namespace

struct Client::Impl {
  struct Pending {
    Completion completion;
    size_t buffers = 0;
  };

  Impl(std::unique_ptr<transport::Transport> transport, int default_threads)
      : host(std::move(transport), default_threads,
             {.on_message = [this](HostId, const Message& message) { handle(message); },
              .on_failure = [this](const std::string& reason) { end(reason); },
              .on_configured = [this](const Worker& worker) { configure(worker); }}) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { host.executor().stop(); }

  void configure(const Worker& worker) {
    const std::scoped_lock lock(mutex);
    pod = worker.pod();
    hosting = worker.hosting();
    compiler.emplace(*pod, devices::RunOptions());
    changed.notify_all();
  }

  void handle(const Message& message) {
    if (std::holds_alternative<wire::Shutdown>(message)) {
      host.abandon();
      return end(std::nullopt);
    }
    const auto* const reply = std::get_if<wire::Reply>(&message);
    if (reply == nullptr) throw ClusterError("a worker got a message for the coordinator");
    std::optional<Failure> outcome;
    if (reply->has_failure()) {
      outcome = {enum_from_proto(reply->failure(), Failure::Kind::kCluster),
                 findings_from_proto(reply->errors()), reply->reason()};
    }
    std::unique_lock lock(mutex);
    const auto call = pending.extract(reply->id());
    lock.unlock();
    if (!call) throw ClusterError("a reply is to no call");
    for (size_t i = 0; i < call.mapped().buffers; ++i) {
      host.worker()->handle(with_id<wire::Free>(reply->id() + i));
    }
    call.mapped().completion(outcome);
  }

  // The worker has stopped, so the callers may have their memory back.
  void end(const std::optional<std::string>& reason) {
    std::unique_lock lock(mutex);
    if (std::exchange(has_ended, true)) return;
    failure = reason;
    const std::map<uint64_t, Pending> calls = std::exchange(pending, {});
    changed.notify_all();
    lock.unlock();
    for (const auto& [id, call] : calls) call.completion(ending());
    if (reason && on_failure) on_failure(*reason);
  }

  Failure ending() const { return Failure::of_cluster(failure.value_or("the job has ended")); }

  void send(uint64_t id, const Call& call) {
    if (host.worker() == nullptr) return;
    const Part& part = call.part;
    for (size_t i = 0; i < part.bindings.size(); ++i) host.worker()->lend(id + i, part.bindings[i]);
    auto request = with_id<wire::Request>(id);
    request.set_execution(call.execution);
    request.set_key(call.key);
    request.set_position(call.position);
    request.set_mesh_size(call.mesh_size);
    request.set_defers_failure(call.defers_failure);
    request.set_chip(part.chip);
    if (part.kernel) {
      request.set_kernel(part.kernel->id);
      if (sent_kernels.insert(part.kernel->id).second) {
        to_proto(part.kernel->spec(), *request.mutable_spec());
      }
    }
    host.send(kCoordinatorHost, std::move(request));
  }

  Host host;
  std::function<void(const std::string&)> on_failure;
  std::set<ExecutableId> sent_kernels;  // on the control loop

  std::mutex mutex;
  std::condition_variable changed;
  std::optional<Pod> pod;
  std::optional<Hosting> hosting;
  std::optional<KernelCompiler> compiler;
  std::map<uint64_t, Pending> pending;  // by id, which is also that of its first buffer
  uint64_t next_id = kFirstLentBuffer;
  bool has_ended = false;
  std::optional<std::string> failure;
};

Client::Client(std::unique_ptr<transport::Transport> transport, int default_threads,
               std::function<void(const std::string& reason)> on_failure)
    : impl_(std::make_unique<Impl>(std::move(transport), default_threads)) {
  impl_->on_failure = std::move(on_failure);
  impl_->host.start();
  std::unique_lock lock(impl_->mutex);
  impl_->changed.wait(lock, [&] { return impl_->compiler || impl_->has_ended; });
  if (!impl_->compiler) throw ClusterError(impl_->ending().reason);
}

Client::~Client() = default;

// NOLINTBEGIN(bugprone-unchecked-optional-access): the constructor has waited for them.
const Pod& Client::pod() const { return *impl_->pod; }

const transport::Transport& Client::transport() const { return impl_->host.transport(); }

std::shared_ptr<const Kernel> Client::compile(KernelSpec spec) const {
  return impl_->compiler->compile(std::move(spec), std::nullopt);
}

void Client::call(Call call) {
  impl_->compiler->require_valid(call);
  if (impl_->hosting->host_of(call.part.chip) != impl_->host.self()) {
    throw InputError(fmt::format("{} is on another host", describe_device(call.part.chip)));
  }
  std::unique_lock lock(impl_->mutex);
  if (impl_->has_ended) {
    lock.unlock();
    return call.completion(impl_->ending());
  }
  const size_t buffers = call.part.bindings.size();
  const uint64_t id = std::exchange(impl_->next_id, impl_->next_id + buffers + 1);
  impl_->pending[id] = {std::move(call.completion), buffers};
  impl_->host.executor().post([this, id, call = std::move(call)] { impl_->send(id, call); });
}
// NOLINTEND(bugprone-unchecked-optional-access)

std::optional<std::string> Client::serve() {
  std::unique_lock lock(impl_->mutex);
  impl_->changed.wait(lock, [&] { return impl_->has_ended; });
  lock.unlock();
  if (!impl_->failure) impl_->host.close();
  return impl_->failure;
}

std::optional<std::string> Client::leave(int status) {
  Host& host = impl_->host;
  wire::Leave message;
  message.set_status(status);
  host.executor().post([&host, message] { host.send(kCoordinatorHost, message); });
  return serve();
}

void serve(std::unique_ptr<transport::Transport> transport, int default_threads) {
  Client client(std::move(transport), default_threads);
  if (const std::optional<std::string> failure = client.serve()) throw ClusterError(*failure);
}

}  // namespace drypod::scheduler
