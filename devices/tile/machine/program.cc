#include "drypod/devices/tile/machine/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "drypod/core/base/error.h"
#include "drypod/core/kernel/messages.h"
#include "drypod/core/proto/tile_image.pb.h"
#include "drypod/devices/tile/riscv/spin.h"

namespace drypod::tile {
namespace {

using proto::tile::Image;

void require(bool holds) {
  if (!holds) throw InputError("a compiled tile kernel is damaged, or is for another chip");
}

Binary load_binary(const proto::tile::Binary& in, std::vector<Stack>& sites,
                   std::map<Stack, uint32_t>& numbers) {
  std::vector<uint32_t> words(in.code().size() / sizeof(uint32_t));
  require(!words.empty() && std::ssize(words) == in.place_of_size() &&
          abi::kGlobals + in.globals().size() <= abi::kLocalMemory + abi::kLocalBytes);
  std::memcpy(words.data(), in.code().data(), words.size() * sizeof(uint32_t));
  Binary binary{.code = riscv::decode(words, abi::kCode), .globals = in.globals()};

  std::vector<uint32_t> site_of_place;
  for (const auto& place : in.places()) {
    Stack stack = stack_from_proto(place.frames());
    const auto [entry, is_new] = numbers.try_emplace(stack, sites.size());
    if (is_new) sites.push_back(std::move(stack));
    site_of_place.push_back(entry->second);
  }
  for (const uint32_t place : in.place_of()) {
    require(place < site_of_place.size());
    binary.sites.push_back(site_of_place[place]);
  }
  binary.sites.push_back(0);

  // The compiler may copy a loop's first poll out of it.
  binary.polls = riscv::find_polls(binary.code);
  std::set<uint32_t> polling;
  for (size_t i = 0; i < words.size(); ++i) {
    if (binary.polls[i] && binary.sites[i] != 0) polling.insert(binary.sites[i]);
  }
  for (size_t i = 0; i < words.size(); ++i) {
    if (riscv::is_load(binary.code[i].op) && polling.contains(binary.sites[i])) {
      binary.polls[i] = true;
    }
  }
  return binary;
}

Tensor load_tensor(const Image::Tensor& in, int64_t bytes, const Geometry& geometry) {
  Tensor tensor{.name = in.name(),
                .in_dram = in.in_dram(),
                .address = in.address(),
                .page_bytes = in.page_bytes(),
                .page_stride = in.page_stride(),
                .pages = in.pages(),
                .shard_cores = {in.shard_cores().begin(), in.shard_cores().end()},
                .pages_across = in.pages_across(),
                .shard_rows = in.shard_rows(),
                .shard_columns = in.shard_columns()};
  require(tensor.page_bytes > 0 && tensor.page_stride >= tensor.page_bytes &&
          tensor.pages == divide_up(bytes, tensor.page_bytes));
  require(tensor.shard_cores.empty() ||
          (tensor.pages_across > 0 && tensor.shard_rows > 0 && tensor.shard_columns > 0));
  for (uint32_t page = 0; !tensor.in_dram && page < tensor.pages; ++page) {
    const PagePlace place = place_of_page(tensor, page, geometry);
    require(place.core < geometry.cores() &&
            place.address + tensor.page_bytes <= geometry.l1_bytes);
  }
  return tensor;
}

CorePlan& core_in(std::vector<CorePlan>& cores, uint32_t core) {
  require(core < cores.size());
  return cores[core];
}

// From a kernel of an Image or of RuntimeArguments. Returns nothing if L1 has no room for them.
template <typename Kernel>
std::optional<KernelArguments> load_arguments(const Kernel& in) {
  KernelArguments arguments{{in.common_arguments().begin(), in.common_arguments().end()}};
  for (const auto& instance : in.instances()) {
    if (instance.arguments_size() + arguments.common.size() > abi::kArgumentWords)
      return std::nullopt;
    arguments.by_instance.emplace_back(instance.arguments().begin(), instance.arguments().end());
  }
  return arguments;
}

void load_kernel(const Image::Kernel& in, const std::vector<Binary>& binaries,
                 const Geometry& geometry, ChipPlan& chip) {
  require(in.first_processor() < abi::kProcessors &&
          in.binaries_size() == (in.first_processor() == abi::kUnpack ? 3 : 1) &&
          in.first_processor() <= abi::kUnpack && in.fidelity_phases() <= 4);
  uint32_t left = geometry.width();
  uint32_t top = geometry.height();
  for (const auto& instance : in.instances()) {
    left = std::min(left, instance.core() % geometry.width());
    top = std::min(top, instance.core() / geometry.width());
  }
  std::optional<KernelArguments> arguments = load_arguments(in);
  require(arguments.has_value());
  chip.arguments.push_back(std::move(*arguments));
  for (int number = 0; number < in.instances_size(); ++number) {
    const Image::Kernel::Instance& instance = in.instances(number);
    CorePlan& core = core_in(chip.cores, instance.core());
    core.is_idle = false;
    for (int i = 0; i < in.binaries_size(); ++i) {
      require(in.binaries(i) < binaries.size());
      core.processors[in.first_processor() + i] = {
          .binary = &binaries[in.binaries(i)],
          .kernel = static_cast<int>(chip.arguments.size()) - 1,
          .instance = number,
          .relative = {static_cast<uint8_t>(instance.core() % geometry.width() - left),
                       static_cast<uint8_t>(instance.core() / geometry.width() - top)}};
    }
    if (in.first_processor() != abi::kUnpack) continue;
    core.compute = {static_cast<int>(in.fidelity_phases()), in.wide_dst(), in.full_sync(),
                    in.precise_block_floats(), in.lossless_buffers()};
  }
}

ChipPlan load_chip(const Image::Chip& in, const std::vector<Binary>& binaries,
                   const Geometry& geometry) {
  std::vector<CorePlan> cores(geometry.cores());
  for (const auto& range : in.allocations()) {
    for (const uint32_t core : range.cores()) {
      core_in(cores, core)
          .allocations.push_back({range.name(), range.address(), range.address() + range.bytes(),
                                  range.is_circular()});
    }
  }
  for (CorePlan& core : cores) std::ranges::sort(core.allocations, {}, &Allocation::begin);
  for (const auto& cb : in.circular_buffers()) {
    require(cb.index() < geometry.circular_buffers && cb.pages() > 0 && cb.page_bytes() > 0 &&
            cb.address() + uint64_t{cb.pages()} * cb.page_bytes() <= geometry.l1_bytes);
    for (const uint32_t core : cb.cores()) {
      core_in(cores, core)
          .buffers.push_back({cb.index(), cb.address(), cb.page_bytes(), cb.pages(),
                              static_cast<Format>(cb.format()), cb.tensor(), cb.tensor_width(),
                              cb.tensor_is_tiled()});
    }
  }
  for (const auto& semaphore : in.semaphores()) {
    require(semaphore.id() < abi::kSemaphoreCount);
    for (const uint32_t core : semaphore.cores()) {
      core_in(cores, core).semaphores[semaphore.id()] = semaphore.initial_value();
    }
  }
  ChipPlan chip{std::move(cores)};
  for (const auto& kernel : in.kernels()) load_kernel(kernel, binaries, geometry, chip);
  return chip;
}

}  // namespace

std::optional<std::vector<KernelArguments>> ChipPlan::decode_arguments(
    const std::string& encoded) const {
  if (encoded.empty()) return arguments;
  proto::tile::RuntimeArguments message;
  if (!message.ParseFromString(encoded) || message.kernels_size() != std::ssize(arguments))
    return std::nullopt;
  std::vector<KernelArguments> decoded;
  for (const auto& kernel : message.kernels()) {
    std::optional<KernelArguments> given = load_arguments(kernel);
    if (!given || given->by_instance.size() != arguments[decoded.size()].by_instance.size())
      return std::nullopt;
    decoded.push_back(std::move(*given));
  }
  return decoded;
}

Program::Program(KernelSpec kernel, const Geometry& geometry) : kernel_(std::move(kernel)) {
  Image image;
  require(image.ParseFromString(kernel_.module));
  debug_.kernel = kernel_.name;
  debug_.sites.push_back(kernel_.call_stack);
  shortage_ = image.shortage();
  if (!shortage_.empty()) return;
  require(image.tensors_size() == kernel_.bindings() && image.chips_size() > 0);
  std::map<Stack, uint32_t> numbers{{Stack(), 0}};
  for (const auto& binary : image.binaries()) {
    binaries_.push_back(load_binary(binary, debug_.sites, numbers));
  }
  for (int i = 0; i < image.tensors_size(); ++i) {
    tensors_.push_back(load_tensor(image.tensors(i), kernel_.array(i).bytes(), geometry));
  }
  for (const auto& chip : image.chips()) chips_.push_back(load_chip(chip, binaries_, geometry));
  is_by_position_ = image.is_by_position();
}

const ChipPlan* Program::plan_for(int position) const {
  if (!is_by_position_) return chips_.data();
  return position < std::ssize(chips_) ? &chips_[position] : nullptr;
}

std::optional<int> Program::chips() const {
  return is_by_position_ ? std::optional<int>(chips_.size()) : std::nullopt;
}

PagePlace place_of_page(const Tensor& tensor, uint32_t page, const Geometry& geometry) {
  const int64_t stride = tensor.page_stride;
  if (tensor.shard_cores.empty()) {
    return {page % geometry.cores(), tensor.address + page / geometry.cores() * stride};
  }
  const int64_t row = page / tensor.pages_across;
  const int64_t column = page % tensor.pages_across;
  const int64_t shard =
      row / tensor.shard_rows * divide_up(tensor.pages_across, tensor.shard_columns) +
      column / tensor.shard_columns;
  const int64_t within =
      row % tensor.shard_rows * tensor.shard_columns + column % tensor.shard_columns;
  require(shard < std::ssize(tensor.shard_cores));
  return {tensor.shard_cores[shard], tensor.address + within * stride};
}

}  // namespace drypod::tile
