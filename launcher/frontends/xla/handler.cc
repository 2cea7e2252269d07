#include "drypod/launcher/frontends/xla/handler.h"

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/launcher/frontends/xla/bindings.h"
#include "drypod/launcher/frontends/xla/collective.h"
#include "drypod/launcher/frontends/xla/completion_pool.h"
#include "drypod/launcher/frontends/xla/kernel_cache.h"
#include "drypod/launcher/frontends/xla/run_numbers.h"
#include "xla/ffi/api/ffi.h"

namespace drypod::launcher {
namespace {

namespace ffi = xla::ffi;

struct XlaFrontend {
  std::shared_ptr<Controller> controller;
  KernelCache kernels;
  CompletionPool completions;
  RunNumbers run_numbers;
  std::atomic<int64_t> call_sites = 0;
  std::atomic<int32_t> device_set = 0;  // of the executable being compiled, or 0
};

// XLA's registry of handlers is process-wide and gives them no context, so this must be too. XLA's
// threads may outlive everything, so a frontend is never destroyed.
std::mutex frontends_mutex;
std::vector<XlaFrontend*> frontends;

XlaFrontend& frontend_of(int64_t job) {
  const std::scoped_lock lock(frontends_mutex);
  if (job < 0 || job >= std::ssize(frontends)) throw InputError("a drypod call names no job");
  return *frontends[job];
}

// XLA makes one for each custom call of an executable, and its devices share it.
struct CallSite {
  static inline ffi::TypeId id = {};

  XlaFrontend& frontend;
  std::shared_ptr<const scheduler::Kernel> kernel;
  std::optional<Collective> collective;
  int64_t key;
  int mesh_size;
  bool defers_failure;
  int32_t device_set;
  bool is_certain = false;

  int64_t execution_of(ffi::RunId run) const {
    return device_set == 0 ? run.run_id : frontend.run_numbers.number_of(device_set, run.run_id);
  }
};

template <typename T>
T attribute(const ffi::Dictionary& attributes, const char* name) {
  ffi::ErrorOr<T> value = attributes.get<T>(name);
  if (value.has_error()) throw InputError(std::string("a drypod call lacks its ") + name);
  return *value;
}

ffi::ErrorOr<std::unique_ptr<CallSite>> instantiate(ffi::Dictionary attributes) {
  try {
    XlaFrontend& frontend = frontend_of(attribute<int64_t>(attributes, "job"));
    const scheduler::CallSink& calls = frontend.controller->calls();
    const std::string json(attribute<std::string_view>(attributes, "kernel"));
    const auto shared_key = attribute<int64_t>(attributes, "shared_key");
    auto site = std::make_unique<CallSite>(
        frontend, nullptr, std::nullopt, shared_key < 0 ? shared_key : frontend.call_sites++,
        static_cast<int>(attribute<int64_t>(attributes, "mesh_size")),
        attribute<int64_t>(attributes, "defers_failure") != 0, frontend.device_set.load());
    if (attributes.contains("collective")) {
      site->collective.emplace(calls, parse_kernel(json),
                               attribute<std::string_view>(attributes, "collective"));
      // Other controllers may be running another program.
      site->is_certain = attribute<int64_t>(attributes, "all_reach") != 0 &&
                         !frontend.controller->hosts().controllers();
    } else if (!json.empty()) {
      site->kernel = frontend.kernels.get(calls, json);
    }
    return site;
  } catch (const std::exception& error) {
    return ffi::Unexpected(ffi::Error::InvalidArgument(error.what()));
  }
}

std::shared_ptr<Bindings> bind(const KernelSpec& kernel, const ffi::RemainingArgs& operands,
                               const ffi::RemainingRets& results) {
  if (operands.size() != kernel.operands.size() + 1 || results.size() != kernel.results.size()) {
    throw InputError("a drypod call has the wrong number of arrays");
  }
  std::vector<std::byte*> buffers;
  const auto add = [&](const ffi::AnyBuffer& buffer, const ArraySpec& array) {
    if (std::cmp_not_equal(buffer.size_bytes(), array.bytes())) {
      throw InputError("an array of a drypod call has the wrong size");
    }
    buffers.push_back(static_cast<std::byte*>(buffer.untyped_data()));
  };
  for (size_t i = 0; i < kernel.operands.size(); ++i) {
    add(operands.get<ffi::AnyBuffer>(i).value(), kernel.operands[i]);
  }
  for (size_t i = 0; i < kernel.results.size(); ++i) {
    add(*results.get<ffi::AnyBuffer>(i).value(), kernel.results[i]);
  }
  return std::make_shared<Bindings>(kernel, buffers);
}

// Turns a partition's call into one of its group. Returns what to do once the kernel has run.
std::function<void()> join_group(const Collective& collective, const ffi::RemainingArgs& operands,
                                 const ffi::RemainingRets& results, scheduler::Call& call) {
  const auto borrow = [](const ffi::AnyBuffer& buffer) {
    return Payload::borrow({static_cast<std::byte*>(buffer.untyped_data()), buffer.size_bytes()});
  };
  std::vector<Payload> inputs;
  std::vector<Payload> outputs;
  for (size_t i = 0; i + 1 < operands.size(); ++i) {
    inputs.push_back(borrow(operands.get<ffi::AnyBuffer>(i).value()));
  }
  outputs.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    outputs.push_back(borrow(*results.get<ffi::AnyBuffer>(i).value()));
  }
  constexpr int64_t kKeysOfGroup = int64_t{1} << 40;
  const Collective::Member& member = collective.member(call.position);
  call.key += member.group * kKeysOfGroup;
  call.position = member.position;
  call.mesh_size = collective.group_size();
  call.part.kernel = collective.kernel();
  call.part.bindings = collective.bind(member, inputs, outputs);
  return
      [result = call.part.bindings.back(), outputs] { Collective::write_results(result, outputs); };
}

// JAX looks for signals five times a second while it waits. It must see Ctrl-C before it sees the
// failure, or the script gets that in place of its KeyboardInterrupt.
constexpr std::chrono::milliseconds kSignalGrace(600);

bool is_interruption(const scheduler::Failure& failure) {
  return std::ranges::count(failure.errors, FindingKind::kInterrupted, &Finding::kind) > 0;
}

ffi::Error to_error(const scheduler::Failure& failure) {
  if (failure.is_of_cluster()) {
    return {ffi::ErrorCode::kUnavailable, "drypod's cluster failed: " + failure.report()};
  }
  // The code tells Python that the journal holds this report.
  const std::string code = failure.errors.empty() ? "" : std::string(kFaultCode) + ' ';
  return {ffi::ErrorCode::kFailedPrecondition, code + "drypod found a fault:\n" + failure.report()};
}

// Never blocks: devices may reach independent kernels in different orders.
ffi::Future execute(CallSite* site, ffi::RunId run, int32_t device, ffi::RemainingArgs operands,
                    ffi::RemainingRets results, ffi::Dictionary /*attributes*/) {
  ffi::Promise promise;
  ffi::Future future(promise);
  try {
    const ffi::ErrorOr<ffi::BufferR0<ffi::U32>> partition =
        operands.get<ffi::BufferR0<ffi::U32>>(operands.size() - 1);
    if (partition.has_error()) throw InputError("a drypod call lacks its partition id");
    Controller& controller = *site->frontend.controller;
    scheduler::Call call{.execution = site->execution_of(run),
                         .key = site->key,
                         .position = static_cast<int>(*partition->typed_data()),
                         .mesh_size = site->mesh_size,
                         .defers_failure = site->defers_failure,
                         .part = {controller.hosts().chip_of(device), site->kernel},
                         .is_certain = site->is_certain};
    std::function<void()> write_results = [] {};
    if (site->collective) {
      write_results = join_group(*site->collective, operands, results, call);
    } else if (site->kernel) {
      const std::shared_ptr<Bindings> bindings = bind(site->kernel->spec(), operands, results);
      call.part.bindings = bindings->payloads();
      write_results = [bindings] { bindings->write_results(); };
    }
    call.completion = [&pool = site->frontend.completions, write_results,
                       promise](const std::optional<scheduler::Failure>& failure) {
      pool.run([write_results, promise = promise, failure]() mutable {
        if (failure && is_interruption(*failure)) std::this_thread::sleep_for(kSignalGrace);
        if (failure) return promise.SetError(to_error(*failure));
        write_results();
        promise.SetAvailable();
      });
    };
    controller.calls().call(std::move(call));
  } catch (const std::exception& error) {
    promise.SetError(ffi::Error::InvalidArgument(error.what()));
  }
  return future;
}

XLA_FFI_DEFINE_HANDLER(kInstantiate, instantiate, ffi::Ffi::BindInstantiate().Attrs());
XLA_FFI_DEFINE_HANDLER(kExecute, execute,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::State<CallSite>>()
                           .Ctx<ffi::RunId>()
                           .Ctx<ffi::DeviceOrdinal>()
                           .RemainingArgs()
                           .RemainingRets()
                           .Attrs());

}  // namespace

XlaTarget connect_xla(std::shared_ptr<Controller> controller) {
  static constexpr auto kStateInfo = ffi::MakeTypeInfo<CallSite>();
  const std::scoped_lock lock(frontends_mutex);
  frontends.push_back(new XlaFrontend{std::move(controller)});
  return {reinterpret_cast<void*>(kInstantiate), reinterpret_cast<void*>(kExecute), &CallSite::id,
          &kStateInfo, static_cast<int>(frontends.size()) - 1};
}

void begin_xla_executable(int32_t device_set) {
  XlaFrontend& frontend = frontend_of(0);
  frontend.device_set = device_set;
  frontend.call_sites = 0;
}

}  // namespace drypod::launcher
