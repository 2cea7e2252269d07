#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>

#include "drypod/devices/tile/machine/configuration.h"
#include "drypod/devices/tile/machine/dst.h"
#include "drypod/devices/tile/machine/matrix_unit.h"
#include "drypod/devices/tile/machine/unpacker.h"
#include "drypod/devices/tile/machine/vector_unit.h"

namespace drypod::tile {

// The unpacker, math units and packer, which a core's three compute processors drive. Unpack runs
// at most two operations ahead of math, and math and pack hand Dst back and forth; nothing else
// orders them. Only the core's thread may call it.
class TileEngine {
 public:
  // The references outlive it.
  TileEngine(const Image::Kernel& config, CircularBuffers& buffers, L1& l1);

  // Does the caller's part of a compute call, and returns its result; or else returns nothing, and
  // does nothing, if the caller must wait. Throws Fault.
  std::optional<uint32_t> call(Issuer& issuer, abi::Call call, const CallArguments& arguments);

 private:
  static constexpr uint32_t kSourceBanks = 2;

  struct Mailbox {
    SlotQueue slots;
    std::deque<uint32_t> values;
  };

  bool unpack(Issuer& issuer, abi::Call call, const CallArguments& a);
  std::optional<uint32_t> math(Issuer& issuer, abi::Call call, const CallArguments& a);
  bool pack(Issuer& issuer, abi::Call call, const CallArguments& a);

  void compute(Issuer& issuer, abi::Call call, const CallArguments& a, Operands& in);
  void multiply(Issuer& issuer, const CallArguments& a, Operands& in, Precision precision);
  std::optional<uint32_t> use_mailbox(Issuer& issuer, bool posts, uint32_t peer, uint32_t value);

  TileMemory memory_;
  Configuration configuration_;
  SlotQueue sources_;
  std::array<Operands, kSourceBanks> banks_;
  Dst dst_;
  VectorUnit vector_unit_;
  std::array<std::optional<Mailbox>, abi::kProcessors * abi::kProcessors> mailboxes_;
};

}  // namespace drypod::tile
