#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "drypod/core/base/files.h"
#include "drypod/core/tensor/tensor.h"

// NumPy's file format. The types that NumPy lacks (bf16, fp8, int4) are untyped bytes in it, as
// ml_dtypes saves them; a reader must know which to expect. Everything here throws InputError.
namespace drypod {

struct NpyHeader {
  // Reads any version, and checks that the file holds all of its elements.
  static NpyHeader read(const File& file);
  // For a file that is to be written.
  static NpyHeader of(const TensorType& type);

  // The file's type and shape, or nothing if its dtype cannot be `type`.
  std::optional<TensorType> as(DataType type) const;
  // Throws if `type` is narrower than a byte, and an element of the file does not fit it.
  void require_values_fit(const File& file, DataType type) const;
  // The type that the dtype names, or nothing if it is untyped or one that drypod lacks.
  std::optional<TensorType> type() const;
  // Such as "f64[3,4]", for messages.
  std::string describe() const;
  std::string encode() const;

  int64_t bytes() const { return shape.product() * element_bytes; }
  // Whether the file's bytes are laid out as a tensor's, so that they need no conversion.
  bool is_verbatim(DataType type) const;
  // Convert from the file's layout to a tensor's, and back.
  void unpack(const std::byte* stored, DataType type, std::byte* tensor) const;
  void pack(const std::byte* tensor, DataType type, std::byte* stored) const;

  char kind = 'f';  // as in a dtype
  int element_bytes = 4;
  bool has_byte_order = false;  // the dtype starts with < or >
  bool is_big_endian = false;
  bool is_fortran_order = false;
  Dims shape;
  int64_t offset = 0;  // of the elements
};

// By default, the type is the one that the file gives.
Tensor load_npy(const std::filesystem::path& path, std::optional<DataType> type = std::nullopt);

}  // namespace drypod
