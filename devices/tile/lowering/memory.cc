#include "drypod/devices/tile/lowering/memory.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <set>

#include "drypod/core/base/text.h"
#include "drypod/devices/tile/api/drypod/abi.h"
#include "drypod/devices/tile/hardware/format.h"

namespace drypod::tile {
namespace {

namespace schema = proto::tile;
using schema::Image;

// Well above L1's addresses, so that one taken for the other is caught.
constexpr int64_t kFirstDramAddress = 1 << 24;
constexpr int64_t kDramGuardBytes = 1 << 16;
constexpr int64_t kL1Step = 64;
constexpr int64_t kMostPages = 0xFFFF;  // the counters have 16 bits

// In the order of schema::DataFormat, from its second.
constexpr std::array kFormats{Format::kFloat32,     Format::kBFloat16,    Format::kFloat16,
                              Format::kBlockFloat8, Format::kBlockFloat4, Format::kInt32,
                              Format::kUInt32,      Format::kUInt16,      Format::kUInt8};

std::optional<Format> format_named(schema::DataFormat format) {
  if (format < 1 || format > std::ssize(kFormats)) return std::nullopt;
  return kFormats[format - 1];
}

// The format of an array's pages, if the compute processors know one.
std::optional<Format> format_of(const ArraySpec& array) {
  if (array.layout == Layout::kBlockFloat8) return Format::kBlockFloat8;
  if (array.layout == Layout::kBlockFloat4) return Format::kBlockFloat4;
  switch (array.type) {
    case ElementType::kF32:
      return Format::kFloat32;
    case ElementType::kBF16:
      return Format::kBFloat16;
    case ElementType::kF16:
      return Format::kFloat16;
    case ElementType::kI1:
    case ElementType::kI32:
      return Format::kInt32;
    case ElementType::kI16:
      return Format::kUInt16;
    case ElementType::kI8:
      return Format::kUInt8;
    default:
      return std::nullopt;
  }
}

// An array as one matrix, whose rows are those of all its leading dimensions.
struct MatrixShape {
  explicit MatrixShape(const ArraySpec& array) : is_tiled(array.layout != Layout::kRowMajor) {
    const Dims& shape = array.shape;
    if (!shape.empty()) columns = shape.back();
    for (int d = 0; d + 1 < shape.size(); ++d) {
      rows *= shape[d];
      tile_rows *= d + 2 == shape.size() ? divide_up(shape[d], kTileSide) : shape[d];
    }
    tile_columns = divide_up(columns, kTileSide);
  }

  bool is_tiled;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t tile_rows = 1;
  int64_t tile_columns = 1;
};

int64_t shard_bytes(const Image::Tensor& tensor) {
  return int64_t{tensor.shard_rows()} * tensor.shard_columns() * tensor.page_stride();
}

// In elements.
int64_t shard_width(const Image::Tensor& tensor, const ArraySpec& array) {
  return MatrixShape(array).is_tiled ? tensor.shard_columns() * kTileSide
                                     : tensor.page_bytes() / storage_bytes(array.type);
}

// The compile-time arguments of a TensorAccessor.
Numbers accessor_of(const Image::Tensor& tensor, const Geometry& geometry) {
  if (tensor.shard_cores().empty()) return {tensor.in_dram() ? 2 : 0, tensor.page_stride()};
  Numbers words{1,
                tensor.page_stride(),
                2,
                tensor.shard_cores_size(),
                tensor.pages() / tensor.pages_across(),
                tensor.pages_across(),
                tensor.shard_rows(),
                tensor.shard_columns()};
  for (int i = 0; i < tensor.shard_cores_size(); ++i) {
    if (i % 2 == 0) words.push_back(0);
    const uint32_t core = tensor.shard_cores(i);
    words.back() |= (geometry.noc_x(core) << 8 | geometry.noc_y(core)) << i % 2 * 16;
  }
  return words;
}

Cores all_cores(const Geometry& geometry) {
  Cores cores(geometry.cores());
  std::iota(cores.begin(), cores.end(), 0);
  return cores;
}

Image::Allocation allocation(const std::string& name, int64_t address, int64_t bytes,
                             const Cores& cores) {
  Image::Allocation out;
  out.set_name(name);
  out.set_address(address);
  out.set_bytes(bytes);
  out.mutable_cores()->Add(cores.begin(), cores.end());
  return out;
}

template <typename Entries, typename Number>
void require_unique(const Entries& entries, Number number, std::string_view kind,
                    const Geometry& geometry) {
  std::set<std::pair<uint32_t, uint32_t>> seen;
  for (const auto& entry : entries) {
    for (const uint32_t core : entry.cores()) {
      if (seen.emplace((entry.*number)(), core).second) continue;
      throw InputError(fmt::format("core {} has {} {} twice", geometry.core_name(core), kind,
                                   (entry.*number)()));
    }
  }
}

}  // namespace

Cores cores_of(const Texts& ranges, const schema::Program& program, const Scope& scope) {
  if (!ranges.empty()) return scope.cores(ranges);
  return program.core_ranges().empty() ? Cores{0} : scope.cores(program.core_ranges());
}

MemoryPlan::MemoryPlan(const schema::Program& program, const KernelSpec& kernel,
                       const Geometry& geometry, Definitions& definitions, uint32_t guard_bytes)
    : program_(program),
      kernel_(kernel),
      geometry_(geometry),
      definitions_(definitions),
      scope_(geometry, definitions),
      guard_bytes_(guard_bytes),
      dram_end_(kFirstDramAddress),
      l1_top_(geometry.l1_bytes),
      l1_ceilings_(geometry.cores(), geometry.l1_bytes) {
  if (program.tensors_size() != kernel.bindings()) {
    throw InputError(fmt::format(
        "it lists {} tensor(s), and needs one for each of its {} operand(s) and {} result(s)",
        program.tensors_size(), kernel.operands.size(), kernel.results.size()));
  }
  // Shapes come first, since one tensor's shards may depend on another's shape.
  for (int binding = 0; binding < kernel.bindings(); ++binding) {
    const std::string& name = program.tensors(binding).name();
    require_identifier(name);
    const ArraySpec& array = kernel.array(binding);
    const MatrixShape matrix(array);
    define(name + ".shape", {array.shape.begin(), array.shape.end()});
    define(name + ".elements", {array.shape.product()});
    define(name + ".element_size", {storage_bytes(array.type)});
    define(name + ".bytes", {array.bytes()});
    define(name + ".rows", {matrix.rows});
    define(name + ".columns", {matrix.columns});
    define(name + ".tile_rows", {matrix.tile_rows});
    define(name + ".tile_columns", {matrix.tile_columns});
    define(name + ".tiles", {matrix.tile_rows * matrix.tile_columns});
  }
  for (int binding = 0; binding < kernel.bindings(); ++binding) {
    const std::string& name = program.tensors(binding).name();
    within("tensor " + in_quotes(name), [&] { place_tensor(binding); });
    define_tensor(name, binding);
  }
  for (const schema::Scratch& scratch : program.scratch()) {
    const std::string& name = scratch.name();
    require_identifier(name);
    const int64_t bytes = within("scratch " + in_quotes(name),
                                 [&] { return scope_.number(scratch.size(), 1, UINT32_MAX); });
    define(name + ".address", {take_l1(in_quotes(name), bytes, all_cores(geometry))});
    define(name + ".bytes", {bytes});
  }
}

void MemoryPlan::define(const std::string& name, const Numbers& value) {
  if (!definitions_.values.try_emplace(name, value).second) {
    throw InputError(in_quotes(name.substr(0, name.find('.'))) + " is defined twice");
  }
}

void MemoryPlan::place_tensor(int binding) {
  const schema::Tensor& given = program_.tensors(binding);
  const ArraySpec& array = kernel_.array(binding);
  if (const int owner = kernel_.owner_of(binding); owner != binding) {
    tensors_.push_back(Image::Tensor(tensors_[owner]));
    return;
  }
  const MatrixShape matrix(array);
  int64_t page_bytes = matrix.is_tiled
                           ? bytes_in(array.layout, array.type, {kTileSide, kTileSide})
                           : std::max<int64_t>(matrix.columns, 1) * storage_bytes(array.type);
  if (!given.page_size().empty()) {
    if (matrix.is_tiled || given.has_shards()) {
      throw InputError("only an interleaved row-major tensor takes a page_size");
    }
    page_bytes = scope_.number(given.page_size(), 1, UINT32_MAX);
  }
  const bool in_dram = given.memory() == schema::Tensor::DRAM && !given.has_shards();
  const int64_t stride =
      round_up(page_bytes, in_dram ? geometry_.dram_alignment : abi::kL1Alignment);
  const int64_t pages = divide_up(array.bytes(), page_bytes);
  const std::string name = in_quotes(given.name());
  if (stride > geometry_.bank_bytes || pages > UINT32_MAX) {
    throw Shortage{fmt::format("{} has too large a page, or too many", name)};
  }

  Image::Tensor& tensor = tensors_.emplace_back();
  tensor.set_name(given.name());
  tensor.set_in_dram(in_dram);
  tensor.set_page_bytes(page_bytes);
  tensor.set_page_stride(stride);
  tensor.set_pages(pages);
  if (given.has_shards()) {
    shard(given.shards(), array, tensor);
    const Cores cores(tensor.shard_cores().begin(), tensor.shard_cores().end());
    tensor.set_address(take_l1(name, shard_bytes(tensor), cores));
  } else if (!in_dram) {
    tensor.set_address(
        take_l1(name, divide_up(pages, geometry_.cores()) * stride, all_cores(geometry_)));
  } else {
    tensor.set_address(dram_end_);
    dram_end_ += divide_up(pages, std::ssize(geometry_.banks)) * stride;
    if (dram_end_ > geometry_.bank_bytes) {
      throw Shortage{fmt::format("with {}, a DRAM bank needs {} and has {}", name,
                                 describe_bytes(dram_end_), describe_bytes(geometry_.bank_bytes))};
    }
    dram_end_ += kDramGuardBytes;
  }
}

void MemoryPlan::shard(const schema::Tensor::Shards& shards, const ArraySpec& array,
                       Image::Tensor& tensor) const {
  const MatrixShape matrix(array);
  const Texts& ranges =
      shards.core_ranges().empty() ? program_.core_ranges() : shards.core_ranges();
  const Cores cores = ranges.empty() ? Cores{0} : scope_.cores(ranges, shards.column_major());
  if (cores.empty() || tensor.pages() == 0) throw InputError("it has no cores, or no elements");
  const int64_t unit = matrix.is_tiled ? kTileSide : 1;
  const int64_t rows = matrix.is_tiled ? matrix.tile_rows * kTileSide : matrix.rows;
  const int64_t columns = round_up(matrix.columns, unit);
  const Numbers shape = shards.shape().empty()
                            ? Numbers{round_up(divide_up(rows, std::ssize(cores)), unit), columns}
                            : evaluate(shards.shape(), scope_);
  const auto is_size = [&](int64_t size) {
    return size > 0 && size <= INT32_MAX && size % unit == 0;
  };
  if (shape.size() != 2 || !std::ranges::all_of(shape, is_size) ||
      (!matrix.is_tiled && columns % shape[1] != 0)) {
    throw InputError(fmt::format(
        "a shard of [{}] does not suit it: give \"ROWS, COLUMNS\", {}", fmt::join(shape, ", "),
        matrix.is_tiled ? "both multiples of 32"
                        : fmt::format("where COLUMNS divides {}", columns)));
  }
  const int64_t count = divide_up(rows, shape[0]) * divide_up(columns, shape[1]);
  if (count > std::ssize(cores)) {
    throw InputError(fmt::format("it has {} shards, and {} core(s)", count, cores.size()));
  }
  if (shape[0] * shape[1] / 2 > geometry_.l1_bytes) {
    throw Shortage{fmt::format("a shard of {} is larger than L1", in_quotes(tensor.name()))};
  }

  const int64_t page_width = matrix.is_tiled ? kTileSide : shape[1];
  if (!matrix.is_tiled) {
    tensor.set_page_bytes(page_width * storage_bytes(array.type));
    tensor.set_page_stride(round_up(tensor.page_bytes(), abi::kL1Alignment));
    tensor.set_pages(array.bytes() / tensor.page_bytes());
  }
  tensor.set_pages_across(columns / page_width);
  tensor.set_shard_rows(shape[0] / unit);
  tensor.set_shard_columns(shape[1] / page_width);
  tensor.mutable_shard_cores()->Add(cores.begin(), cores.end());
}

void MemoryPlan::define_tensor(const std::string& name, int binding) {
  const Image::Tensor& tensor = tensors_[binding];
  define(name + ".address", {tensor.address()});
  define(name + ".is_dram", {tensor.in_dram() ? 1 : 0});
  define(name + ".pages", {tensor.pages()});
  define(name + ".page_size", {tensor.page_bytes()});
  define(name + ".aligned_page_size", {tensor.page_stride()});
  define(name + ".accessor", accessor_of(tensor, geometry_));
  if (tensor.shard_cores().empty()) return;
  const ArraySpec& array = kernel_.array(binding);
  define(name + ".shard_rows",
         {tensor.shard_rows() * (MatrixShape(array).is_tiled ? kTileSide : 1)});
  define(name + ".shard_columns", {shard_width(tensor, array)});
  define(name + ".shard_pages", {tensor.shard_rows() * tensor.shard_columns()});
}

uint32_t MemoryPlan::take_l1(const std::string& name, int64_t bytes, const Cores& cores) {
  l1_top_ -= round_up(bytes, kL1Step) + guard_bytes_;
  if (l1_top_ < abi::kL1Allocatable) {
    throw Shortage{fmt::format("with {}, L1 needs {} and has {}", name,
                               describe_bytes(geometry_.l1_bytes - l1_top_),
                               describe_bytes(geometry_.l1_bytes - abi::kL1Allocatable))};
  }
  for (const uint32_t core : cores) l1_ceilings_[core] = l1_top_;
  allocations_.push_back(allocation(name, l1_top_, bytes, cores));
  return l1_top_;
}

int MemoryPlan::binding_named(const std::string& name) const {
  const auto& tensors = program_.tensors();
  const auto found = std::find_if(tensors.begin(), tensors.end(),
                                  [&](const schema::Tensor& each) { return each.name() == name; });
  if (found == tensors.end()) throw InputError("there is no tensor " + in_quotes(name));
  return static_cast<int>(found - tensors.begin());
}

Image::CircularBuffer MemoryPlan::describe_buffer(const schema::CircularBuffer& buffer,
                                                  const Scope& scope) const {
  const std::string& model = buffer.like().empty() ? buffer.tensor() : buffer.like();
  std::optional<Format> format = format_named(buffer.data_format());
  if (!format && !model.empty()) format = format_of(kernel_.array(binding_named(model)));
  if (!format) throw InputError("it needs a data_format, or to be `like` a tensor that has one");

  int64_t page_bytes = tile_bytes(*format);
  if (!buffer.like().empty()) page_bytes = tensors_[binding_named(buffer.like())].page_stride();
  if (!buffer.page_size().empty()) page_bytes = scope.number(buffer.page_size(), 1, UINT32_MAX);

  int64_t pages = 0;
  if (!buffer.pages().empty() && !buffer.total_size().empty()) {
    throw InputError("give only one of pages and total_size");
  }
  if (!buffer.pages().empty()) {
    pages = scope.number(buffer.pages(), 1, kMostPages);
  } else if (!buffer.total_size().empty()) {
    const int64_t bytes = scope.number(buffer.total_size(), 1, kMostPages * page_bytes);
    if (bytes % page_bytes != 0) {
      throw InputError(fmt::format("{} bytes are not whole pages of {}", bytes, page_bytes));
    }
    pages = bytes / page_bytes;
  } else if (buffer.tensor().empty()) {
    throw InputError("it needs pages, a total_size or a tensor");
  }

  Image::CircularBuffer out;
  out.set_index(buffer.index());
  out.set_format(static_cast<uint32_t>(*format));
  out.set_page_bytes(page_bytes);
  out.set_pages(pages);
  return out;
}

void MemoryPlan::lay_over_tensor(const schema::CircularBuffer& buffer, const Scope& scope,
                                 Image::CircularBuffer& out) const {
  const int binding = binding_named(buffer.tensor());
  const Image::Tensor& tensor = tensors_[binding];
  const ArraySpec& array = kernel_.array(binding);
  if (tensor.shard_cores().empty()) throw InputError(in_quotes(tensor.name()) + " has no shards");
  const int64_t offset = buffer.address_offset().empty()
                             ? 0
                             : scope.number(buffer.address_offset(), 0, shard_bytes(tensor));
  const int64_t room = (shard_bytes(tensor) - offset) / out.page_bytes();
  if (out.pages() == 0) out.set_pages(std::min(room, kMostPages));
  if (room == 0 || out.pages() > room || offset % abi::kL1Alignment != 0) {
    throw InputError(fmt::format(
        "{} page(s) of {} bytes from byte {} are not aligned, or not within a shard of {} bytes",
        std::max(out.pages(), 1U), out.page_bytes(), offset, shard_bytes(tensor)));
  }
  out.set_address(tensor.address() + offset);
  out.set_tensor(tensor.name());
  if (array.shape.size() >= 2) {
    out.set_tensor_width(shard_width(tensor, array));
    out.set_tensor_is_tiled(MatrixShape(array).is_tiled);
  }
  if (buffer.core_ranges().empty()) *out.mutable_cores() = tensor.shard_cores();
}

// `ends` says how far each core's circular buffers reach.
void MemoryPlan::add_buffer(const schema::CircularBuffer& buffer, const Scope& scope,
                            std::vector<int64_t>& ends, Image::Chip& chip) const {
  Image::CircularBuffer out = describe_buffer(buffer, scope);
  const Cores cores = cores_of(buffer.core_ranges(), program_, scope);
  out.mutable_cores()->Add(cores.begin(), cores.end());
  if (!buffer.tensor().empty()) lay_over_tensor(buffer, scope, out);
  const int64_t bytes = int64_t{out.pages()} * out.page_bytes();
  if (buffer.tensor().empty()) {
    // It has one address on all its cores, which multicasts count on.
    int64_t address = abi::kL1Allocatable;
    for (const uint32_t core : cores) address = std::max(address, ends[core]);
    for (const uint32_t core : cores) {
      ends[core] = address + round_up(bytes, kL1Step) + guard_bytes_;
      if (ends[core] <= l1_ceilings_[core]) continue;
      throw Shortage{fmt::format("with circular buffer {}, L1 needs {} and has {}", buffer.index(),
                                 describe_bytes(ends[core] - abi::kL1Allocatable +
                                                geometry_.l1_bytes - l1_ceilings_[core]),
                                 describe_bytes(geometry_.l1_bytes - abi::kL1Allocatable))};
    }
    out.set_address(address);
    Image::Allocation& range = *chip.add_allocations() =
        allocation(fmt::format("circular buffer {}", buffer.index()), address, bytes, cores);
    range.set_is_circular(true);
  }

  *chip.add_circular_buffers() = out;
  for (const schema::CircularBuffer::Alias& alias : buffer.aliases()) {
    Image::CircularBuffer& other = *chip.add_circular_buffers() = out;
    other.set_index(alias.index());
    if (const std::optional<Format> format = format_named(alias.data_format())) {
      other.set_format(static_cast<uint32_t>(*format));
      other.set_page_bytes(tile_bytes(*format));
    }
    if (!alias.page_size().empty()) other.set_page_bytes(scope.number(alias.page_size(), 1, bytes));
    if (bytes % other.page_bytes() != 0 || bytes / other.page_bytes() > kMostPages) {
      throw InputError(
          fmt::format("its {} bytes do not suit the pages of its alias {}", bytes, alias.index()));
    }
    other.set_pages(bytes / other.page_bytes());
  }
}

void MemoryPlan::lay_out(const Scope& scope, Image::Chip& chip) const {
  chip.mutable_allocations()->Add(allocations_.begin(), allocations_.end());
  std::vector<int64_t> ends(geometry_.cores());
  for (const schema::CircularBuffer& buffer : program_.cbs()) {
    within(fmt::format("circular buffer {}", buffer.index()),
           [&] { add_buffer(buffer, scope, ends, chip); });
  }
  for (const Image::CircularBuffer& buffer : chip.circular_buffers()) {
    if (buffer.index() < geometry_.circular_buffers) continue;
    throw InputError(fmt::format("there is no circular buffer {}: a core has {}", buffer.index(),
                                 geometry_.circular_buffers));
  }
  require_unique(chip.circular_buffers(), &Image::CircularBuffer::index, "circular buffer",
                 geometry_);

  for (const schema::Semaphore& given : program_.semaphores()) {
    within(fmt::format("semaphore {}", given.id()), [&] {
      if (given.id() >= abi::kSemaphoreCount) {
        throw InputError(fmt::format("a core has {} semaphores", abi::kSemaphoreCount));
      }
      Image::Semaphore& semaphore = *chip.add_semaphores();
      semaphore.set_id(given.id());
      if (!given.initial_value().empty()) {
        semaphore.set_initial_value(scope.number(given.initial_value(), 0, UINT32_MAX));
      }
      const Cores cores = cores_of(given.core_ranges(), program_, scope);
      semaphore.mutable_cores()->Add(cores.begin(), cores.end());
    });
  }
  require_unique(chip.semaphores(), &Image::Semaphore::id, "semaphore", geometry_);
}

}  // namespace drypod::tile
