#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "drypod/devices/tile/machine/handoffs.h"
#include "drypod/devices/tile/machine/stream_registers.h"
#include "drypod/devices/tile/tensix/coprocessor.h"

namespace drypod::tile {

// Joins a core's coprocessor to its L1, its counters and the checks. Only the core's thread may
// call it. Its functions throw Fault.
class CoprocessorPort final : private tensix::Surroundings {
 public:
  // The references outlive it.
  CoprocessorPort(const Geometry& geometry, const CorePlan& plan, L1& l1, StreamRegisters& streams,
                  Handoffs& handoffs);

  // What the coprocessor does from now on, it does for this compute processor. Its functions throw
  // tensix::Unsupported.
  tensix::Coprocessor& for_issuer(Issuer& issuer) {
    issuer_ = &issuer;
    return coprocessor_;
  }
  const tensix::Coprocessor& coprocessor() const { return coprocessor_; }

  // Records the accesses and the work so far. Call it before the issuer's clock changes or is
  // handed out, and before another processor runs.
  void flush() {
    if (has_work_) flush_work();
  }
  void forget_accesses() { range_count_ = 0; }
  void declare_format(uint32_t buffer, uint32_t format);
  uint32_t declared_format(uint32_t buffer) const { return formats_[buffer]; }

 private:
  // Adjacent accesses are recorded as one.
  struct Range {
    uint32_t begin = 0;
    uint32_t end = 0;
    uint32_t site = 0;
    Access::Kind kind = Access::Kind::kUnpack;
  };

  Bytes read(uint32_t address, uint32_t bytes, tensix::DataFormat format) override;
  std::byte* write(uint32_t address, uint32_t bytes, tensix::DataFormat format,
                   bool is_undefined) override;
  void store(uint32_t address, uint32_t value) override;
  void signal(uint32_t event) override;
  void await(uint32_t event, uint32_t spare) override;
  void miss_constant() override;

  std::byte* touch(uint32_t address, uint32_t bytes, Access::Kind kind, tensix::DataFormat format);
  void check_format(uint32_t address, Access::Kind kind, tensix::DataFormat format) const;
  void flush_work();
  void report_usage();

  const CorePlan& plan_;
  L1& l1_;
  StreamRegisters& streams_;
  Handoffs& handoffs_;
  Issuer* issuer_ = nullptr;

  std::array<Range, 8> ranges_;
  uint32_t range_count_ = 0;
  bool has_work_ = false;
  std::array<uint8_t, abi::kMostCircularBuffers> formats_;
  tensix::Coprocessor coprocessor_;
};

}  // namespace drypod::tile
