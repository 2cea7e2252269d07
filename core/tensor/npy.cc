#include "drypod/core/tensor/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"

namespace drypod {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kLongestHeader = 1 << 20;
constexpr int64_t kAlignment = 64;
constexpr int kWidestElement = 32;

void require(bool condition, std::string_view otherwise) {
  if (!condition) throw InputError(std::string(otherwise));
}

std::string read_text(const File& file, int64_t offset, int64_t size) {
  std::string text(std::clamp<int64_t>(file.size() - offset, 0, size), '\0');
  file.read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

// The header is a Python dict. Returns its text from the key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', std::min(header.find(key), header.size()));
  require(colon != std::string_view::npos, fmt::format("its header has no {}", key));
  return trimmed(header.substr(colon + 1));
}

void read_dtype(std::string_view value, NpyHeader& header) {
  require(value.starts_with('\'') || value.starts_with('"'), "its elements are records");
  std::string_view dtype = value.substr(1, value.find(value[0], 1) - 1);
  const std::string complaint = fmt::format("its elements, {}, are not numbers", in_quotes(dtype));
  header.is_big_endian = dtype.starts_with('>');
  header.has_byte_order = dtype.find_first_of("<>") == 0;
  if (dtype.find_first_of("<>|=") == 0) dtype.remove_prefix(1);
  require(dtype.find_first_of("biufcV") == 0, complaint);
  const int64_t bytes = parse_count(dtype.substr(1)).value_or(0);
  require(bytes >= 1 && bytes <= kWidestElement, complaint);
  header.kind = dtype[0];
  header.element_bytes = static_cast<int>(bytes);
}

Dims read_shape(std::string_view value) {
  const size_t end = value.find(')');
  require(value.starts_with('(') && end != std::string_view::npos, "its shape is malformed");
  std::vector<std::string_view> sizes = split(value.substr(1, end - 1), ',');
  if (!sizes.empty() && sizes.back().empty()) sizes.pop_back();
  require(sizes.size() <= kMaxRank, fmt::format("it has over {} dimensions", kMaxRank));
  Dims shape;
  for (const std::string_view size : sizes) {
    shape.push_back(parse_count(size).value_or(-1));
    require(shape.back() >= 0, "its shape is malformed");
  }
  require_sane(shape);
  return shape;
}

NpyHeader read_header(const File& file) {
  const std::string start = read_text(file, 0, 12);
  require(!start.starts_with("PK"), "it is a .npz archive; save the one array with numpy.save");
  require(start.size() == 12 && start.starts_with(kMagic), "it is not a .npy file");
  const int version = static_cast<unsigned char>(start[kMagic.size()]);
  require(version >= 1 && version <= 3, fmt::format("its format is of version {}", version));
  const int length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &start[kMagic.size() + 2], length_bytes);
  require(length <= kLongestHeader, "its header is too long");

  const int64_t first = std::ssize(kMagic) + 2 + length_bytes;
  const std::string text = read_text(file, first, length);
  NpyHeader header{.offset = first + length};
  read_dtype(value_of(text, "descr"), header);
  header.is_fortran_order = value_of(text, "fortran_order").starts_with("True");
  header.shape = read_shape(value_of(text, "shape"));
  require(header.bytes() <= file.size() - header.offset,
          fmt::format("it is too short for {}", header.describe()));
  return header;
}

}  // namespace

NpyHeader NpyHeader::read(const File& file) {
  try {
    return read_header(file);
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot read {}: {}", file.path().string(), error.what()));
  }
}

NpyHeader NpyHeader::of(const TensorType& type) {
  const ElementType element = type.data.element;
  NpyHeader header{.kind = 'V', .element_bytes = storage_bytes(element), .shape = type.shape};
  if (element == ElementType::kI1) {
    header.kind = 'b';
    header.element_bytes = 1;
  } else if (element == ElementType::kF32 || element == ElementType::kF16) {
    header.kind = 'f';
  } else if (!is_float(element) && bit_width(element) >= 8) {
    header.kind = type.data.is_unsigned ? 'u' : 'i';
  }
  header.offset = std::ssize(header.encode());
  return header;
}

std::optional<TensorType> NpyHeader::as(DataType type) const {
  const NpyHeader expected = of({type, {}});
  // ml_dtypes saves this type as '<f1', and all its other one-byte types as '<V1'. We write '|V1',
  // which is NumPy's own raw byte, because NumPy cannot load '<f1'.
  const bool is_kind = type.element == ElementType::kF8E5M2
                           ? kind == 'f' || (kind == 'V' && !has_byte_order)
                           : kind == expected.kind;
  if (!is_kind || element_bytes != expected.element_bytes) return std::nullopt;
  return TensorType{type, shape};
}

void NpyHeader::require_values_fit(const File& file, DataType type) const {
  const int bits = bit_width(type.element);
  if (bits >= 8 || kind != 'V') return;
  // A view of an int8 array holds its negative numbers sign-extended.
  const bool is_signed = !is_float(type.element) && !type.is_unsigned;
  const Payload contents = file.map();
  for (int64_t i = 0, end = bytes(); i < end; ++i) {
    const auto byte = static_cast<int>(contents.data()[offset + i]);
    if (byte < 1 << bits || (is_signed && byte >= 256 - (1 << (bits - 1)))) continue;
    throw InputError(
        fmt::format("{} holds another type than {}: its element {} is the byte {:#04x}, which does "
                    "not fit {} bits",
                    file.path().string(), type.name(), i, byte, bits));
  }
}

std::optional<TensorType> NpyHeader::type() const {
  if (kind == 'V') return std::nullopt;
  for (const char* name :
       {"bool", "i8", "u8", "i16", "u16", "i32", "u32", "f8E5M2", "f16", "f32"}) {
    if (std::optional<TensorType> found = as(DataType::parse(name))) return found;
  }
  return std::nullopt;
}

std::string NpyHeader::describe() const {
  if (const std::optional<TensorType> known = type()) return known->name();
  const std::string sizes = fmt::format("[{}]", fmt::join(shape, ","));
  if (kind == 'V' && has_byte_order && element_bytes == 1) {
    return "a 1-byte type of ml_dtypes other than float8_e5m2, of shape " + sizes;
  }
  if (kind == 'V') return fmt::format("untyped {}-byte elements {}", element_bytes, sizes);
  return fmt::format("{}{}{}", kind, 8 * element_bytes, sizes);
}

std::string NpyHeader::encode() const {
  std::string text = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 element_bytes == 1 || kind == 'V' ? '|' : '<', kind, element_bytes,
                                 fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  const int64_t first = std::ssize(kMagic) + 4;
  text.resize(round_up(first + std::ssize(text) + 1, kAlignment) - first - 1, ' ');
  text += '\n';
  const std::array<char, 4> version_and_length{1, 0, static_cast<char>(text.size()),
                                               static_cast<char>(text.size() >> 8)};
  return std::string(kMagic).append(version_and_length.begin(), version_and_length.end()) + text;
}

bool NpyHeader::is_verbatim(DataType type) const {
  return !is_big_endian && !is_fortran_order && bit_width(type.element) >= 8;
}

void NpyHeader::unpack(const std::byte* stored, DataType type, std::byte* tensor) const {
  Dims strides = dense_strides(shape, element_bytes);
  if (is_fortran_order) {
    for (int d = 0; d < shape.size(); ++d)
      strides[d] = d == 0 ? element_bytes : strides[d - 1] * shape[d - 1];
  }
  const int bits = bit_width(type.element);
  const int bytes = storage_bytes(type.element);
  for_each_index(shape, [&](const Dims& index) {
    uint32_t word = 0;
    std::memcpy(&word, stored + dot(index, strides), element_bytes);
    if (is_big_endian) word = __builtin_bswap32(word) >> (32 - 8 * element_bytes);
    if (bits < 8) word = bits == 1 ? static_cast<uint32_t>(word != 0) : word & ((1U << bits) - 1);
    std::memcpy(tensor, &word, bytes);
    tensor += bytes;
  });
}

void NpyHeader::pack(const std::byte* tensor, DataType type, std::byte* stored) const {
  for (int64_t i = 0, end = shape.product(); i < end; ++i) {
    std::memcpy(stored + i * element_bytes, tensor + i * storage_bytes(type.element),
                element_bytes);
  }
}

Tensor load_npy(const std::filesystem::path& path, std::optional<DataType> type) {
  const File file = File::open_to_read(path);
  const NpyHeader header = NpyHeader::read(file);
  const std::optional<TensorType> found = type ? header.as(*type) : header.type();
  if (!found) {
    throw InputError(fmt::format("{} holds {}, where {} is expected", path.string(),
                                 header.describe(),
                                 type ? type->name() : "a type of up to 32 bits"));
  }
  header.require_values_fit(file, found->data);
  const Payload stored = Payload::allocate(header.bytes());
  file.read(header.offset, stored.bytes());
  if (header.is_verbatim(found->data)) return {*found, stored};
  Tensor tensor{*found, Payload::allocate(found->bytes())};
  header.unpack(stored.data(), found->data, tensor.data.data());
  return tensor;
}

}  // namespace drypod
