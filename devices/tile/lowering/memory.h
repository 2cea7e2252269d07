#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/core/proto/tile_image.pb.h"
#include "drypod/devices/tile/lowering/scope.h"

namespace drypod::tile {

// Thrown if a program does not fit the chip.
struct Shortage {
  std::string reason;
};

// Gives addresses to what a program keeps in DRAM and L1. Tensors and scratch take L1 from the top
// down, on all cores in step; circular buffers take it from the bottom up. Throws InputError and
// Shortage.
class MemoryPlan {
 public:
  // Places the tensors and scratch, and defines their names. The references outlive it.
  MemoryPlan(const proto::tile::Program& program, const KernelSpec& kernel,
             const Geometry& geometry, Definitions& definitions, uint32_t guard_bytes);

  // By binding.
  const std::vector<proto::tile::Image::Tensor>& tensors() const { return tensors_; }
  // Adds the allocations, circular buffers and semaphores.
  void lay_out(const Scope& scope, proto::tile::Image::Chip& chip) const;

 private:
  using Image = proto::tile::Image;

  void place_tensor(int binding);
  void shard(const proto::tile::Tensor::Shards& shards, const ArraySpec& array,
             Image::Tensor& tensor) const;
  void define_tensor(const std::string& name, int binding);
  void define(const std::string& name, const Numbers& value);
  uint32_t take_l1(const std::string& name, int64_t bytes, const Cores& cores);

  int binding_named(const std::string& name) const;
  Image::CircularBuffer describe_buffer(const proto::tile::CircularBuffer& buffer,
                                        const Scope& scope) const;
  void lay_over_tensor(const proto::tile::CircularBuffer& buffer, const Scope& scope,
                       Image::CircularBuffer& out) const;
  void add_buffer(const proto::tile::CircularBuffer& buffer, const Scope& scope,
                  std::vector<int64_t>& ends, Image::Chip& chip) const;

  const proto::tile::Program& program_;
  const KernelSpec& kernel_;
  const Geometry& geometry_;
  Definitions& definitions_;
  Scope scope_;
  uint32_t guard_bytes_;

  std::vector<Image::Tensor> tensors_;
  std::vector<Image::Allocation> allocations_;
  int64_t dram_end_;
  int64_t l1_top_;
  std::vector<int64_t> l1_ceilings_;  // by core
};

// The cores that `ranges` name, or the program's if there are no ranges.
Cores cores_of(const Texts& ranges, const proto::tile::Program& program, const Scope& scope);

}  // namespace drypod::tile
