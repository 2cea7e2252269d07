#pragma once

#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/core/proto/finding.pb.h"

// Converts findings to and from their messages. Each `from_proto` throws InputError on a bad value.
namespace drypod {

using Frames = google::protobuf::RepeatedPtrField<proto::Frame>;
using FindingMessages = google::protobuf::RepeatedPtrField<proto::Finding>;
void stack_to_proto(const Stack& stack, Frames& out);
Stack stack_from_proto(const Frames& frames);

void to_proto(CoreId core, proto::Core& out);
CoreId from_proto(const proto::Core& core);

// These leave out the witnesses of sites, which no report has.
void to_proto(const Site& site, proto::Site& out);
Site from_proto(const proto::Site& site);

void to_proto(const Finding& finding, proto::Finding& out);
Finding from_proto(const proto::Finding& finding);

void findings_to_proto(const std::vector<Finding>& findings, FindingMessages& out);
// These keep them, for another host.
void to_proto_with_witness(const Site& site, proto::Site& out);
void findings_to_proto_with_witnesses(const std::vector<Finding>& findings, FindingMessages& out);
std::vector<Finding> findings_from_proto(const FindingMessages& messages);

}  // namespace drypod
