#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "drypod/devices/megacore/interpreter/program.h"

namespace drypod::megacore {

inline constexpr int64_t kCacheLine = 64;

// Numbers a program's buffers and arrays of semaphores, and adds up what they need.
class Allocations {
 public:
  // Both outlive it.
  Allocations(Executable& executable, Program& program);

  Executable& executable() { return executable_; }
  Program& program() { return program_; }

  // With `is_per_core`, each core has a copy of its own.
  int32_t add_binding(std::string name, ElementType type, const Dims& shape, int binding,
                      bool is_per_core);
  // `copies` is how many the hardware holds.
  int32_t add_buffer(std::string name, const mosaic::Type& type, int copies = 1);
  int32_t add_semaphores(std::string name, const mosaic::Type& type, devices::Lifetime lifetime);

  // What counts against the budgets at this point of the program. A scope restores it on leaving.
  Program::Needs& in_use() { return in_use_; }

  // A DMA that moves `buffer` signals the array `semaphores`.
  void note_dma(int32_t buffer, int32_t semaphores) { dmas_.emplace_back(buffer, semaphores); }

  // One reference may point into either of two buffers, or of two arrays of semaphores.
  void link(int32_t first, int32_t second, bool are_semaphores);

  // Call after the last op. Works out which buffers DMAs expose, and which windows need no copy.
  void finish();

 private:
  using Links = std::vector<std::pair<int32_t, int32_t>>;

  Executable& executable_;
  Program& program_;
  Program::Needs in_use_;
  std::vector<std::pair<int32_t, int32_t>> dmas_;
  Links linked_buffers_;
  Links linked_semaphores_;
};

}  // namespace drypod::megacore
