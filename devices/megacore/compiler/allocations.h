#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "drypod/devices/megacore/interpreter/program.h"

namespace drypod::megacore {

inline constexpr int64_t kCacheLine = 64;

// Numbers the buffers and arrays of semaphores of an executable.
class Allocations {
 public:
  explicit Allocations(Executable& executable);

  // The calls that follow concern this program, which outlives them all.
  void begin(Program& program);

  Executable& executable() { return executable_; }
  Program& program() { return *programs_.back(); }
  // The kind of core in whose memory a reference of the program is.
  CoreKind owner_of(const mosaic::Type& type) const;

  // With `is_on_core` it is in the memory of its type, and otherwise in HBM.
  int32_t add_binding(std::string name, const mosaic::Type& type, const Dims& shape, int binding,
                      bool is_on_core);
  int32_t add_buffer(std::string name, const mosaic::Type& type);
  int32_t add_semaphores(std::string name, const mosaic::Type& type, devices::Lifetime lifetime);

  // One of the executable's arrays that no op allocates. It is added when first asked for.
  int32_t built_in_semaphore(std::optional<int32_t>& array, const char* name, bool counts_bytes);

  // A DMA that moves `buffer` signals the array `semaphores`.
  void note_dma(int32_t buffer, int32_t semaphores);

  // One reference may point into either of two buffers, or of two arrays of semaphores.
  void link(int32_t first, int32_t second, bool are_semaphores);

  // Call after the last op. Works out which buffers DMAs expose, and which windows need no copy.
  void finish();

 private:
  using Links = std::vector<std::pair<int32_t, int32_t>>;

  devices::BufferInfo describe(std::string name, const mosaic::Type& type) const;
  void finish(Window& window);

  Executable& executable_;
  std::vector<Program*> programs_;
  std::vector<std::pair<int32_t, int32_t>> dmas_;
  Links linked_buffers_;
  Links linked_semaphores_;
};

}  // namespace drypod::megacore
