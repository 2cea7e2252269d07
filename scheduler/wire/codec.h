#pragma once

#include <optional>
#include <string_view>

#include "drypod/scheduler/wire/messages.h"
#include "drypod/transport/transport.h"

namespace drypod::scheduler {

// Array data is shared with the result, not copied, but for that of a Submit.
transport::Message encode(const Message& message);

// Throws ClusterError if the header is malformed.
Message decode(const transport::Message& message);

// Returns a packet without its data, or nothing for any other header.
std::optional<Forward> peek_packet(std::string_view header);

}  // namespace drypod::scheduler
