#pragma once

#include <fmt/format.h>

#include <fstream>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/base/payload.h"
#include "drypod/core/kernel/kernel_spec.h"

// Kernels for tests that have no JAX.
namespace drypod::testing_kernels {

using Words = std::vector<int32_t>;

inline Payload bytes_of(Words& words) {
  return Payload::borrow(std::as_writable_bytes(std::span(words)));
}

// Each of four chips sends its tile to the next.
inline KernelSpec ppermute(int version) {
  std::ifstream file(fmt::format("{}/ppermute-v{}.mlirbc", DRYPOD_VERSIONS_DIR, version));
  const ArraySpec tile{ElementType::kF32, {8, 128}};
  return {.name = "ppermute",
          .module = {std::istreambuf_iterator<char>(file), {}},
          .operands = {tile},
          .results = {tile},
          .has_communication = true,
          .collective_id = 0};
}

inline void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

// A kernel from `%in` to `%out`, two i32 arrays of type ARRAY, with `%sent` and `%landed` of type
// SEM. In `body`, an op's name starts with `@` in place of its prefix.
inline KernelSpec from_text(std::string_view body, int64_t length, std::string_view space = "any",
                            int version = 15) {
  std::string text = fmt::format(
      R"("builtin.module"() ({{ "@func.func"() ({{
         ^bb0(%in: ARRAY, %out: ARRAY, %sent: SEM, %landed: SEM):
           {}
           "@func.return"() : () -> ()
         }}) {{dimension_semantics = [], scratch_operands = 2}} : () -> ()
         }}) {{stable_mosaic.version = {}}} : () -> ())",
      body, version);
  replace_all(text, "\"@", "\"stable_mosaic.");
  replace_all(text, "ARRAY", fmt::format("memref<{}xi32, #tpu.memory_space<{}>>", length, space));
  replace_all(text, "SEM", "memref<!tpu.dma_semaphore, #tpu.memory_space<semaphore_mem>>");
  const ArraySpec array{ElementType::kI32, {length}};
  return {.name = "test", .module = text, .operands = {array}, .results = {array}};
}

}  // namespace drypod::testing_kernels
