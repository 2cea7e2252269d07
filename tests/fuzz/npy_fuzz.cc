// A .npy file, read as the type that it gives and as some that NumPy lacks.

#include "drypod/core/base/error.h"
#include "drypod/core/tensor/npy.h"
#include "fuzz.h"

namespace drypod::fuzz {

void run(std::string_view input) {
  const std::filesystem::path file = scratch_file("input.npy", input);
  for (const char* const type : {"", "bf16", "i4", "bool"}) {
    try {
      load_npy(file, *type != '\0' ? std::optional(DataType::parse(type)) : std::nullopt);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
    }
  }
}

std::string mutate(std::string input, Random& random) {
  return pick(random, 4) == 0 ? mutate_number_in(std::move(input), random)
                              : mutate_bytes(std::move(input));
}

}  // namespace drypod::fuzz
