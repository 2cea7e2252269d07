#include "drypod/devices/timing/trace.h"

#include <cstring>
#include <type_traits>

#include "drypod/core/base/error.h"

namespace drypod::timing {
namespace {

void require(bool condition) {
  if (!condition) throw ClusterError("a host sent a malformed trace");
}

// A job's hosts run one build, so tables travel as they lie in memory.
struct Writer {
  std::string& bytes;

  template <typename Value>
  void operator()(const Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      static_assert(std::has_unique_object_representations_v<Value>);
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      (*this)(uint64_t{value.size()});
      if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
        bytes.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof value[0]);
      } else {
        for (const auto& item : value) (*this)(item);
      }
    }
  }
};

struct Reader {
  std::string_view bytes;

  void take(void* into, size_t size) {
    require(size <= bytes.size());
    if (size > 0) std::memcpy(into, bytes.data(), size);
    bytes.remove_prefix(size);
  }

  template <typename Value>
  void operator()(Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      take(&value, sizeof value);
    } else {
      uint64_t size = 0;
      (*this)(size);
      require(size <= bytes.size());
      value.resize(size);
      if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
        take(value.data(), size * sizeof value[0]);
      } else {
        for (auto& item : value) (*this)(item);
      }
    }
  }
};

template <typename Trace, typename Visit>
void for_each_field(Trace& trace, Visit& visit) {
  visit(trace.id);
  visit(trace.steps);
  visit(trace.works);
  visit(trace.signals);
  visit(trace.transfers);
  visit(trace.waits);
  visit(trace.persistent);
  visit(trace.names);
}

void validate(const ProcessorTrace& trace) {
  // By kind of step.
  const size_t sizes[8] = {trace.works.size(), trace.signals.size(), trace.transfers.size(),
                           trace.waits.size(), trace.names.size(),   1};
  for (const Step step : trace.steps) require(step.index < sizes[step.kind]);
  for (const Work& work : trace.works) require(work.cycles > 0);
  for (const Wait& wait : trace.waits) require(wait.name < trace.names.size());
  for (const TracedTransfer& transfer : trace.transfers) {
    require(transfer.name < trace.names.size() && transfer.bytes >= 0);
  }
}

}  // namespace

void encode(const ProcessorTrace& trace, std::string& bytes) {
  Writer writer{bytes};
  for_each_field(trace, writer);
}

std::vector<ProcessorTrace> decode(std::string_view bytes) {
  std::vector<ProcessorTrace> traces;
  for (Reader reader{bytes}; !reader.bytes.empty();) {
    for_each_field(traces.emplace_back(), reader);
    validate(traces.back());
  }
  return traces;
}

}  // namespace drypod::timing
