#pragma once

#include <string>

#include "drypod/core/findings/finding.h"
#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/core/proto/finding.pb.h"
#include "drypod/core/proto/kernel.pb.h"

// Between core's types and their messages. Each `from_proto` throws InputError on a bad value.
namespace drypod {

using Frames = google::protobuf::RepeatedPtrField<proto::Frame>;
using FindingMessages = google::protobuf::RepeatedPtrField<proto::Finding>;
void stack_to_proto(const Stack& stack, Frames& out);
Stack stack_from_proto(const Frames& frames);

void to_proto(const Site& site, proto::Site& out);
Site from_proto(const proto::Site& site);

void to_proto(const Finding& finding, proto::Finding& out);
Finding from_proto(const proto::Finding& finding);

void findings_to_proto(const std::vector<Finding>& findings, FindingMessages& out);
std::vector<Finding> findings_from_proto(const FindingMessages& messages);
void to_proto(const KernelSpec& kernel, proto::Kernel& out);
KernelSpec from_proto(const proto::Kernel& kernel);

Dims dims_from_proto(const google::protobuf::RepeatedField<int64_t>& values);

// Indented JSON under the schema's own names, with zeros and empty lists written out.
std::string to_json(const google::protobuf::Message& message);

}  // namespace drypod
