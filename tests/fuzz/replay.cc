// Stands in for libFuzzer in other builds: it runs a target on each file of a folder.

#include <cstdio>

#include "drypod/core/base/files.h"
#include "fuzz.h"

std::string drypod::fuzz::mutate_bytes(std::string input) { return input; }

int main(int argc, char** argv) {
  int inputs = 0;
  for (const auto& file : std::filesystem::directory_iterator(argv[argc - 1])) {
    std::fprintf(stderr, "%s\n", file.path().c_str());
    drypod::fuzz::run(drypod::read_file(file, 1 << 20));
    ++inputs;
  }
  return inputs > 0 ? 0 : 1;
}
