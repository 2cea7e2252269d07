#pragma once

#include <string>

#include "drypod/core/findings/html/markup.h"
#include "drypod/core/proto/evidence.pb.h"

// Each returns a part of a finding's section, or nothing if the evidence lacks it. The evidence may
// come from another process, so an index that is out of range is left out.
namespace drypod::html {

std::string source_listing(const Finding& finding, const SiteNumbers& numbers);
std::string timeline_figure(const proto::evidence::Timeline& timeline, const SiteNumbers& numbers);
std::string buffer_figure(const proto::evidence::Picture& picture, const SiteNumbers& numbers);
std::string wait_figure(const Finding& finding, const proto::evidence::Evidence& evidence);

}  // namespace drypod::html
