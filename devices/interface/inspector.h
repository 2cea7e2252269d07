#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/devices/interface/symbolizer.h"

namespace drypod::devices {

// Shows a debugger the state of one instruction stream, and changes none of it. It may be called
// from the stream's probes, and while no core of the run is running. It lives as long as the run.
class Inspector : public Symbolizer {
 public:
  enum class State : uint8_t { kPaused, kWaiting, kFinished, kHalted };

  struct Status {
    State state = State::kPaused;
    uint32_t site = 0;
    std::string wait;  // what it waits for
    Dims grid_index;
  };

  // An array that the user can name.
  struct Variable {
    std::string name;
    ElementType type = ElementType::kF32;
    Dims shape;
    std::string description;
    bool is_unsigned = false;
  };

  struct Count {
    std::string name;
    int64_t count = 0;
    std::string unit;
  };

  // As in `Probe::access`.
  struct Touch {
    memory::Ref ref;
    bool writes = false;
    uint32_t site = 0;
  };

  struct Nan {
    uint32_t site = 0;
    std::string text;
  };

  // Of its core, for `Run::resume`.
  virtual int number() const = 0;
  virtual Status status() const = 0;
  // The site of the next instruction, or 0 between two steps of a grid.
  virtual uint32_t next_site() const = 0;
  // The sites of the calls that have led there and were not inlined, the innermost first.
  virtual std::vector<uint32_t> call_sites() const { return {}; }
  // Whether its compiler has shuffled the instructions of neighbouring lines together.
  virtual bool has_mixed_lines() const = 0;

  // Of several with one name, the last is the one in scope.
  virtual std::vector<Variable> variables() const = 0;
  // Takes an index into `variables`, and some indices of its first dimension. Gives row-major
  // 32-bit lanes: f32 for floats, and i32 for integers. What was never written reads as poison.
  virtual std::vector<uint32_t> read(size_t variable, int64_t first, int64_t rows) const = 0;
  virtual std::vector<Count> semaphores() const = 0;
  // Whether a reference of `core` lies in a variable of this name.
  virtual bool is_part_of(CoreId core, const memory::Ref& ref, std::string_view name) const = 0;

  // Call after the instruction at `pc`, with what it has touched. Undefined values do not count.
  virtual std::optional<Nan> find_nan(size_t pc, std::span<const Touch> touched) = 0;
  // The findings that have come up since the last call, on a device that does not `rewind`.
  virtual std::vector<Finding> take_findings() { return {}; }

  // Set while the stream runs alone. A wait that the checks would hold back for others then passes.
  bool is_stepped = false;
};

}  // namespace drypod::devices
