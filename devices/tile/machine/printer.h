#pragma once

#include <cstdint>
#include <string>

#include "drypod/devices/interface/device.h"
#include "drypod/devices/tile/riscv/hart.h"

namespace drypod::tile {

// Turns one processor's DPRINT calls into whole lines. Only the core's thread may call it.
class Printer {
 public:
  Printer(std::string prefix, devices::Environment& environment)
      : prefix_(std::move(prefix)), environment_(environment) {}

  // Takes the arguments of abi::Call::kPrint, and returns its result.
  uint32_t print(const riscv::AddressSpace& memory, abi::Printed kind, uint32_t low, uint32_t high);
  // Ends an unfinished line.
  void flush();

 private:
  uint32_t copy_text(const riscv::AddressSpace& memory, uint32_t address, bool is_format);
  void take_style(std::string_view field);
  void put(char character);
  void put_padded(const std::string& text);

  std::string prefix_;
  devices::Environment& environment_;
  std::string line_;
  uint32_t base_ = 10;
  uint32_t width_ = 0;
  uint32_t precision_ = 6;
  bool is_fixed_ = false;
  char fill_ = ' ';
};

}  // namespace drypod::tile
