#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "drypod/devices/tile/machine/circular_buffers.h"

namespace drypod::tile {

// What a compute kernel's inits and reconfigurations have set. The chip takes formats and the
// operation from there, and not from the call that starts the work, so a call that disagrees is
// reported. What a kernel never sets is left over from an earlier program, and may be right by
// luck, which makes it a warning. Only the core's thread may call it.
class Configuration {
 public:
  // `buffers` outlives it.
  explicit Configuration(const CircularBuffers& buffers) : buffers_(buffers) {}

  // Follows or checks the caller's part of a compute call. Throws Fault.
  void on_unpack(const Issuer& unpack, abi::Call call, const CallArguments& a);
  void on_math(const Issuer& math, abi::Call call, const CallArguments& a);
  void on_pack(const Issuer& pack, abi::Call call, const CallArguments& a);

 private:
  bool is_set_for(abi::Port port, uint32_t buffer) const;
  void check_format(const Issuer& issuer, abi::Port port, uint32_t buffer) const;
  void check_either_source(const Issuer& unpack, uint32_t buffer) const;

  const CircularBuffers& buffers_;
  std::array<uint32_t, 3> formats_{abi::kNoFormat, abi::kNoFormat, abi::kNoFormat};  // by Port
  std::optional<abi::Operation> operation_;
  std::optional<bool> packs_rows_;
};

}  // namespace drypod::tile
