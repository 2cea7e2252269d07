// The custom call that stands in for a TPU's. Its last operand is the device's partition id.
//
//   kernel          a drypod.proto.Kernel as JSON; empty for a checkpoint
//   mesh_size       the number of partitions
//   shared_key      if negative, calls with this key pair up; else only those of one call site
//   defers_failure  see scheduler::Call

#include <atomic>
#include <cstring>
#include <mutex>

#include "drypod.h"
#include "drypod/core/base/error.h"
#include "drypod/launcher/frontends/xla/bindings.h"
#include "drypod/launcher/frontends/xla/completion_pool.h"
#include "drypod/launcher/frontends/xla/executions.h"
#include "drypod/launcher/frontends/xla/kernel_cache.h"
#include "handle.h"
#include "xla/ffi/api/ffi.h"

namespace drypod::launcher {
namespace {

namespace ffi = xla::ffi;

struct Bridge {
  std::shared_ptr<Controller> controller;
  KernelCache kernels;
  CompletionPool completions;
  Executions executions;
  std::atomic<int64_t> call_sites = 0;
  std::atomic<int32_t> device_set = 0;  // of the executable that is being compiled, if it was told
};

// XLA's registry of handlers is process-wide and gives them no context, so this must be too. XLA's
// threads may outlive everything, so a bridge is never destroyed.
std::atomic<Bridge*> connected_bridge = nullptr;

// XLA makes one for each custom call of an executable, and its devices share it.
struct CallSite {
  static inline ffi::TypeId id = {};

  Bridge& bridge;
  std::shared_ptr<const scheduler::Kernel> kernel;
  int64_t key;
  int mesh_size;
  bool defers_failure;
  int32_t device_set;

  int64_t execution_of(ffi::RunId run) const {
    return device_set == 0 ? run.run_id : bridge.executions.number_of(device_set, run.run_id);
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
    Bridge& bridge = *connected_bridge;
    const std::string json(attribute<std::string_view>(attributes, "kernel"));
    const auto shared_key = attribute<int64_t>(attributes, "shared_key");
    return std::make_unique<CallSite>(
        bridge, json.empty() ? nullptr : bridge.kernels.get(bridge.controller->calls(), json),
        shared_key < 0 ? shared_key : bridge.call_sites++,
        static_cast<int>(attribute<int64_t>(attributes, "mesh_size")),
        attribute<int64_t>(attributes, "defers_failure") != 0, bridge.device_set.load());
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

ffi::Error to_error(const scheduler::Failure& failure) {
  if (failure.is_of_cluster()) {
    return {ffi::ErrorCode::kUnavailable, "drypod's cluster failed: " + failure.report()};
  }
  return {ffi::ErrorCode::kFailedPrecondition, "drypod found a fault:\n" + failure.report()};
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
    const std::shared_ptr<Bindings> bindings =
        site->kernel ? bind(site->kernel->executable->spec(), operands, results) : nullptr;
    const auto complete = [&pool = site->bridge.completions, bindings,
                           promise](const std::optional<scheduler::Failure>& failure) {
      pool.run([bindings, promise = promise, failure]() mutable {
        if (failure) return promise.SetError(to_error(*failure));
        if (bindings) bindings->write_results();
        promise.SetAvailable();
      });
    };
    Controller& controller = *site->bridge.controller;
    controller.calls().call({.execution = site->execution_of(run),
                             .key = site->key,
                             .position = static_cast<int>(*partition->typed_data()),
                             .mesh_size = site->mesh_size,
                             .defers_failure = site->defers_failure,
                             .part = {controller.hosts().chip_of(device), site->kernel,
                                      bindings ? bindings->payloads() : std::vector<Payload>()},
                             .completion = complete});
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
}  // namespace drypod::launcher

DrypodXlaTarget drypod_connect_xla(DrypodSession* session) {
  namespace launcher = drypod::launcher;
  static constexpr auto kStateInfo = xla::ffi::MakeTypeInfo<launcher::CallSite>();
  launcher::connected_bridge = new launcher::Bridge{session->controller};
  return {reinterpret_cast<void*>(launcher::kInstantiate),
          reinterpret_cast<void*>(launcher::kExecute), &launcher::CallSite::id, &kStateInfo};
}

void drypod_begin_executable(int32_t device_set) {
  drypod::launcher::Bridge& bridge = *drypod::launcher::connected_bridge;
  bridge.device_set = device_set;
  bridge.call_sites = 0;
}
