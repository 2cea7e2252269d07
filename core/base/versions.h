#pragma once

#include <cstdint>

namespace drypod {

// Of the messages between hosts. Raise it whenever core/proto/wire.proto, a schema that it imports
// or the meaning of a message changes. All hosts of a job must have the same.
inline constexpr uint32_t kProtocolVersion = 6;

// Of core/proto/program.proto and what it imports. Raising it takes a rule in
// core/program/upgrade.cc.
inline constexpr uint32_t kProgramVersion = 2;

}  // namespace drypod
