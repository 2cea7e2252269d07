#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "drypod/devices/megacore/tensorcore/program.h"

namespace drypod::megacore {

inline constexpr int64_t kCacheLine = 64;

// Numbers a program's buffers and arrays of semaphores, and adds up what they need.
class Allocations {
 public:
  // Both outlive it.
  Allocations(Executable& executable, Program& program);

  int32_t add_binding(std::string name, ElementType type, const Dims& shape, int binding);
  // `copies` is how many the hardware holds.
  int32_t add_buffer(std::string name, const mosaic::Type& type, int copies = 1);
  int32_t add_semaphores(std::string name, const mosaic::Type& type, devices::Lifetime lifetime);

  // Memory that is added between these two calls stops counting against the budgets at the second.
  Program::Needs enter_scope() const { return in_use_; }
  void leave_scope(Program::Needs entered) { in_use_ = entered; }

  // A DMA that moves `buffer` signals the array `semaphores`.
  void note_dma(int32_t buffer, int32_t semaphores) { dmas_.emplace_back(buffer, semaphores); }

  // Call after the last op. Works out which buffers DMAs expose, and which windows need no copy.
  void finish();

 private:
  Executable& executable_;
  Program& program_;
  Program::Needs in_use_;
  std::vector<std::pair<int32_t, int32_t>> dmas_;
};

}  // namespace drypod::megacore
