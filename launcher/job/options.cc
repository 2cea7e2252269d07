#include "drypod/launcher/job/options.h"

#include "drypod/core/base/files.h"
#include "drypod/core/base/text.h"

namespace drypod::launcher {
namespace {

constexpr int64_t kLargestChipFile = 1 << 20;

}  // namespace

CheckMode Options::check_mode() const {
  if (checks == "off") return CheckMode::kOff;
  return checks == "strict" ? CheckMode::kStrict : CheckMode::kOn;
}

bool Options::has_html_report() const {
  const std::string ending = lower_case(std::filesystem::path(report).extension().string());
  return ending == ".html" || ending == ".htm";
}

Pod Options::parse_pod() const {
  std::vector<ChipSpec> chips;
  chips.reserve(chip_files.size());
  for (const std::string& file : chip_files) {
    chips.push_back(parse_chip(read_text_file(file, kLargestChipFile), file));
  }
  return Pod::parse(pod, chips);
}

}  // namespace drypod::launcher
