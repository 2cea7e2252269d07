#pragma once

#include <string>

namespace drypod::proto {
class Report;
}  // namespace drypod::proto

namespace drypod::html {

// A report as one page, with the evidence of each finding. It has no script, and its content
// security policy lets it load nothing. Throws InputError if a finding is malformed.
std::string to_page(const proto::Report& report);

}  // namespace drypod::html
