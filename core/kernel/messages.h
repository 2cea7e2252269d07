#pragma once

#include "drypod/core/findings/messages.h"
#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/core/proto/kernel.pb.h"

// Converts kernels to and from their messages. Each `from_proto` throws InputError on a bad value.
namespace drypod {

void to_proto(const KernelSpec& kernel, proto::Kernel& out);
KernelSpec from_proto(const proto::Kernel& kernel);

Dims dims_from_proto(const google::protobuf::RepeatedField<int64_t>& values);

}  // namespace drypod
