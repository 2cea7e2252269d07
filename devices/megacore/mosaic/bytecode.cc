#include "drypod/devices/megacore/mosaic/bytecode.h"

#include "drypod/core/base/error.h"
#include "drypod/core/base/process.h"

// The executable of bytecode_reader/. It is embedded, so there is no file to find, wherever this
// library is linked or moved to.
asm(".pushsection .rodata\n"
    ".hidden drypod_reader_begin, drypod_reader_end\n"
    "drypod_reader_begin: .incbin \"" DRYPOD_BYTECODE_READER
    "\"\n"
    "drypod_reader_end:\n"
    ".popsection");
extern "C" const char drypod_reader_begin[], drypod_reader_end[];

namespace drypod::megacore::mosaic {

std::string bytecode_as_text(std::string_view bytecode) {
  const File reader = File::in_memory({drypod_reader_begin, drypod_reader_end});
  std::string answer =
      Process({reader.open_path()}, {.input = bytecode, .captures_output = true}).output();
  const auto strip = [&](std::string_view trailer) {
    if (!answer.ends_with(trailer)) return false;
    answer.resize(answer.size() - trailer.size());
    return true;
  };
  if (strip(kTextTrailer)) return answer;
  if (strip(kErrorTrailer)) throw InputError(answer);
  // A crash is silent, so any output is the system's own error, as about a missing library.
  if (!answer.empty()) throw ClusterError("cannot run the reader of Mosaic bytecode: " + answer);
  throw InputError("cannot read the Mosaic module: its bytecode is damaged");
}

}  // namespace drypod::megacore::mosaic
