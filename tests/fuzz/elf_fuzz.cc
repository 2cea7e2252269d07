// RISC-V code for a tile chip, which is loaded and run for a while. The input is a linked ELF file,
// or else a serialized drypod.proto.Kernel with such code in it, as a worker gets one.

#include <cstring>

#include "drypod/core/base/error.h"
#include "drypod/core/kernel/messages.h"
#include "drypod/core/pod/pod.h"
#include "drypod/core/proto/compatibility.h"
#include "drypod/core/proto/tile_image.pb.h"
#include "drypod/devices/tile/compiler/linking.h"
#include "drypod/devices/tile/factory.h"
#include "execution.h"
#include "messages.h"

namespace drypod::fuzz {
namespace {

using proto::tile::Image;

constexpr std::string_view kElfMagic = "\177ELF";

KernelSpec kernel_of_elf(std::string_view file) {
  Image image;
  proto::tile::Binary& binary = *image.add_binaries();
  binary.set_code(tile::elf_section(file, ".text"));
  binary.set_globals(tile::elf_section(file, ".globals"));
  binary.add_places();
  binary.mutable_place_of()->Resize(static_cast<int>(binary.code().size() / 4), 0);
  Image::Kernel& kernel = *image.add_chips()->add_kernels();
  kernel.add_binaries(0);
  kernel.add_instances();
  return {.family = Family::kTile, .module = image.SerializeAsString()};
}

KernelSpec parse_kernel(std::string_view input) {
  proto::Kernel message;
  if (!message.ParseFromString(std::string(input))) throw InputError("it is no kernel");
  return from_proto(message);
}

// Most often its immediate, since that makes the arguments of calls to the emulator.
void mutate_instruction(std::string& code, Random& random) {
  constexpr int kImmediateShift = 20;
  uint32_t word = 0;
  if (code.size() < sizeof word) return;
  char* const place = code.data() + pick(random, code.size() / sizeof word) * sizeof word;
  std::memcpy(&word, place, sizeof word);
  if (pick(random, 4) == 0) {
    word ^= 1U << pick(random, 32);
  } else {
    const auto immediate = static_cast<uint32_t>(awkward_number(word >> kImmediateShift, random));
    word = immediate << kImmediateShift | word % (1U << kImmediateShift);
  }
  std::memcpy(place, &word, sizeof word);
}

}  // namespace

void run(std::string_view input) {
  static const Pod kPod = Pod::parse("wormhole:2x4");
  const QuietProtobuf quiet;
  const std::unique_ptr<devices::Device> device = tile::make_device(kPod.spec(), {});
  std::shared_ptr<const devices::Executable> kernel;
  try {
    kernel =
        device->compile(input.starts_with(kElfMagic) ? kernel_of_elf(input) : parse_kernel(input));
  } catch (const InputError&) {
    return;
  }
  execute(*device, kernel);
}

std::string mutate(std::string input, Random& random) {
  const QuietProtobuf quiet;
  proto::Kernel kernel;
  Image image;
  if (!kernel.ParseFromString(input) || !image.ParseFromString(kernel.module())) {
    return mutate_bytes(std::move(input));
  }
  if (image.binaries().empty() || pick(random, 3) == 0) {
    mutate_message(image, random);
  } else {
    const auto binary = static_cast<int>(pick(random, image.binaries_size()));
    mutate_instruction(*image.mutable_binaries(binary)->mutable_code(), random);
  }
  kernel.set_module(image.SerializeAsString());
  return kernel.SerializeAsString();
}

}  // namespace drypod::fuzz
