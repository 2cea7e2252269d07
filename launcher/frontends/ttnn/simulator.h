#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "drypod/scheduler/cluster.h"

// ttnn can load a simulator in place of Tenstorrent's driver. These functions make a pod that
// simulator, for the whole process. Any thread may call them.
namespace drypod::launcher::ttnn {

// `cluster` must last until `disconnect`. Returns JSON with the stand-in compiler's folder, the
// chips' architecture and the descriptions of the cluster and of the mesh. Throws InputError.
std::string connect(scheduler::Cluster& cluster);
// From now on, if that is the cluster, writes are lost and reads give zeros.
void disconnect(const scheduler::Cluster& cluster);

// What follows is on behalf of this op, which `callers` in the script have called.
void begin_operation(std::string name, Stack callers);
// `action` is "begin", "end", "execute" or "release".
void use_trace(std::string_view action, int number);
// Waits for what has been launched, and returns the first failure since the last call.
std::optional<scheduler::Failure> finish_operation();

// For the driver. A failure is kept for `finish_operation`.
uint32_t read_configuration(uint32_t device, uint32_t offset);
void write(uint64_t address, std::span<const std::byte> data);
void read(uint64_t address, std::span<std::byte> data);

}  // namespace drypod::launcher::ttnn
