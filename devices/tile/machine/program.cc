#include "drypod/devices/tile/machine/program.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "drypod/core/base/error.h"
#include "drypod/core/kernel/messages.h"
#include "drypod/devices/tile/hardware/metalium.h"
#include "drypod/devices/tile/riscv/spin.h"

namespace drypod::tile {
namespace {

void require(bool holds) {
  if (!holds) throw InputError("a compiled tile kernel is damaged, or is for another chip");
}

// `callers` follow the frames of each site.
DecodedBinary load_binary(const proto::tile::Binary& in, const Stack& callers,
                          std::vector<Stack>& sites, std::map<Stack, uint32_t>& numbers) {
  std::vector<uint32_t> words(in.code().size() / sizeof(uint32_t));
  require(!words.empty() && std::ssize(words) == in.place_of_size() &&
          abi::kGlobals + in.globals().size() <= abi::kLocalMemory + abi::kLocalBytes);
  std::memcpy(words.data(), in.code().data(), words.size() * sizeof(uint32_t));
  DecodedBinary binary{.code = riscv::decode(words, abi::kCode, !in.name().empty()),
                       .globals = in.globals()};

  std::vector<uint32_t> site_of_place;
  for (const auto& place : in.places()) {
    Stack stack = stack_from_proto(place.frames());
    const auto [entry, is_new] = numbers.try_emplace(stack, sites.size());
    stack.insert(stack.end(), callers.begin(), callers.end());
    if (is_new) sites.push_back(std::move(stack));
    site_of_place.push_back(entry->second);
  }
  for (const uint32_t place : in.place_of()) {
    require(place < site_of_place.size());
    binary.sites.push_back(site_of_place[place]);
  }
  binary.sites.push_back(0);

  // The compiler may peel a loop's first poll off it, so every load at a poll's site counts as one.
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

void name_operations(const proto::tile::Binary& in, std::set<std::string, std::less<>>& names,
                     DecodedBinary& binary) {
  std::vector<std::string_view> of_place;
  for (const auto& place : in.places())
    of_place.emplace_back(*names.insert(place.operation()).first);
  for (const uint32_t place : in.place_of()) binary.operations.push_back(of_place[place]);
  binary.operations.emplace_back();
}

void check_tensor(const Image::Tensor& tensor, int64_t bytes, const Geometry& geometry) {
  require(tensor.page_bytes() > 0 && tensor.page_stride() >= tensor.page_bytes() &&
          tensor.pages() == divide_up(bytes, tensor.page_bytes()));
  require(tensor.shard_cores().empty() ||
          (tensor.pages_across() > 0 && tensor.shard_rows() > 0 && tensor.shard_columns() > 0));
  for (uint32_t page = 0; !tensor.in_dram() && page < tensor.pages(); ++page) {
    const PagePlace place = place_of_page(tensor, page, geometry);
    require(place.core < geometry.cores() &&
            place.address + tensor.page_bytes() <= geometry.l1_bytes);
  }
}

CorePlan& core_in(std::vector<CorePlan>& cores, uint32_t core) {
  require(core < cores.size());
  return cores[core];
}

bool fits_l1(const RuntimeArguments::Kernel& kernel) {
  return std::all_of(kernel.instances().begin(), kernel.instances().end(), [&](const auto& each) {
    return each.arguments_size() + kernel.common_arguments_size() <= int{abi::kArgumentWords};
  });
}

void load_kernel(const Image::Kernel& in, int index, const std::vector<DecodedBinary>& binaries,
                 const Geometry& geometry, ChipPlan& chip) {
  const bool computes = in.first_processor() == abi::kUnpack;
  require(in.first_processor() <= abi::kUnpack && in.binaries_size() == (computes ? 3 : 1) &&
          in.fidelity_phases() <= 4 && fits_l1(chip.arguments.kernels(index)));
  uint32_t left = geometry.width();
  uint32_t top = geometry.height();
  for (const auto& instance : in.instances()) {
    left = std::min(left, instance.core() % geometry.width());
    top = std::min(top, instance.core() / geometry.width());
  }
  for (int number = 0; number < in.instances_size(); ++number) {
    const Image::Kernel::Instance& instance = in.instances(number);
    CorePlan& core = core_in(chip.cores, instance.core());
    core.is_idle = false;
    for (int i = 0; i < in.binaries_size(); ++i) {
      require(in.binaries(i) < binaries.size());
      core.processors[in.first_processor() + i] = {
          .binary = &binaries[in.binaries(i)],
          .kernel = index,
          .instance = number,
          .relative = {static_cast<uint8_t>(instance.core() % geometry.width() - left),
                       static_cast<uint8_t>(instance.core() / geometry.width() - top)}};
    }
    if (computes) core.compute = &in;
  }
}

ChipPlan load_chip(Image::Chip& in, const std::vector<DecodedBinary>& binaries,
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
    for (const uint32_t core : cb.cores()) core_in(cores, core).buffers.push_back(&cb);
  }
  for (const auto& semaphore : in.semaphores()) {
    require(semaphore.id() < abi::kSemaphoreCount);
    for (const uint32_t core : semaphore.cores()) {
      core_in(cores, core).semaphores[semaphore.id()] = semaphore.initial_value();
    }
  }
  ChipPlan chip{std::move(cores), take_arguments(in)};
  for (int i = 0; i < in.kernels_size(); ++i)
    load_kernel(in.kernels(i), i, binaries, geometry, chip);
  return chip;
}

}  // namespace

RuntimeArguments take_arguments(Image::Chip& chip) {
  RuntimeArguments arguments;
  for (Image::Kernel& kernel : *chip.mutable_kernels()) {
    RuntimeArguments::Kernel& added = *arguments.add_kernels();
    added.mutable_common_arguments()->Swap(kernel.mutable_common_arguments());
    for (Image::Kernel::Instance& instance : *kernel.mutable_instances()) {
      added.add_instances()->mutable_arguments()->Swap(instance.mutable_arguments());
    }
  }
  return arguments;
}

std::optional<RuntimeArguments> ChipPlan::decode_arguments(const std::string& encoded) const {
  if (encoded.empty()) return arguments;
  RuntimeArguments given;
  if (!given.ParseFromString(encoded) || given.kernels_size() != arguments.kernels_size())
    return std::nullopt;
  for (int i = 0; i < given.kernels_size(); ++i) {
    const RuntimeArguments::Kernel& kernel = given.kernels(i);
    if (kernel.instances_size() != arguments.kernels(i).instances_size() || !fits_l1(kernel))
      return std::nullopt;
  }
  return given;
}

Program::Program(KernelSpec kernel, const Geometry& geometry) : kernel_(std::move(kernel)) {
  require(image_.ParseFromString(kernel_.module));
  debug_.kernel = kernel_.name;
  debug_.sites.push_back(kernel_.call_stack);
  if (!shortage().empty()) return;
  std::map<Stack, uint32_t> numbers{{Stack(), 0}};
  for (const auto& binary : image_.binaries()) {
    binaries_.push_back(
        load_binary(binary, is_launch() ? kernel_.call_stack : Stack(), debug_.sites, numbers));
    binaries_.back().is_shipped = binary.is_shipped();
    if (is_launch()) name_operations(binary, operations_, binaries_.back());
  }
  if (is_launch()) {
    require_known_chip(geometry);
    require(kernel_.operands.size() == 1 && kernel_.results.size() <= 1 && kernel_.aliases.empty());
    return;
  }
  require(image_.tensors_size() == kernel_.bindings() && image_.chips_size() > 0);
  for (int i = 0; i < image_.tensors_size(); ++i) {
    check_tensor(tensor(i), kernel_.array(i).bytes(), geometry);
  }
  for (Image::Chip& chip : *image_.mutable_chips())
    chips_.push_back(load_chip(chip, binaries_, geometry));
}

const ChipPlan* Program::plan_for(int position) const {
  if (!image_.is_by_position()) return chips_.data();
  return position < std::ssize(chips_) ? &chips_[position] : nullptr;
}

const DecodedBinary* Program::binary_named(std::string_view name) const {
  for (int i = 0; i < image_.binaries_size(); ++i) {
    if (image_.binaries(i).name() == name) return &binaries_[i];
  }
  return nullptr;
}

std::optional<int> Program::chips() const {
  return image_.is_by_position() ? std::optional<int>(chips_.size()) : std::nullopt;
}

PagePlace place_of_page(const Image::Tensor& tensor, uint32_t page, const Geometry& geometry) {
  const int64_t stride = tensor.page_stride();
  if (tensor.shard_cores().empty()) {
    return {page % geometry.cores(), tensor.address() + page / geometry.cores() * stride};
  }
  const int64_t row = page / tensor.pages_across();
  const int64_t column = page % tensor.pages_across();
  const int64_t shard =
      row / tensor.shard_rows() * divide_up(tensor.pages_across(), tensor.shard_columns()) +
      column / tensor.shard_columns();
  const int64_t within =
      row % tensor.shard_rows() * tensor.shard_columns() + column % tensor.shard_columns();
  require(shard < tensor.shard_cores_size());
  return {tensor.shard_cores(shard), tensor.address() + within * stride};
}

}  // namespace drypod::tile
