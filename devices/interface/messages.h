#pragma once

#include "drypod/core/proto/device.pb.h"
#include "drypod/devices/interface/device.h"

// Between a device's types and their messages. Each `from_proto` throws InputError on a bad value.
namespace drypod::devices {

// A packet's data travels beside the message, so these two leave it out.
void to_proto(const Packet& packet, proto::device::Packet& out);
Packet from_proto(const proto::device::Packet& in);
void to_proto(const Outcome& outcome, proto::device::Outcome& out);
Outcome from_proto(const proto::device::Outcome& in);

}  // namespace drypod::devices
