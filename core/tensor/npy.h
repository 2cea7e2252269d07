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

  // Nothing, if the elements are not of that type.
  std::optional<TensorType> as(DataType type) const;
  // Nothing, if they are untyped or of a type that drypod lacks.
  std::optional<TensorType> type() const;
  // "float64[3,4]"
  std::string describe() const;
  std::string encode() const;

  int64_t bytes() const { return shape.product() * element_bytes; }
  // Whether a tensor's memory is just what the file holds.
  bool is_verbatim(DataType type) const;
  // Between the two.
  void unpack(const std::byte* stored, DataType type, std::byte* tensor) const;
  void pack(const std::byte* tensor, DataType type, std::byte* stored) const;

  char kind = 'f';  // as in a dtype
  int element_bytes = 4;
  bool is_big_endian = false;
  bool is_fortran_order = false;
  Dims shape;
  int64_t offset = 0;  // of the elements
};

// By default, the type is the one that the file gives.
Tensor load_npy(const std::filesystem::path& path, std::optional<DataType> type = std::nullopt);

}  // namespace drypod
