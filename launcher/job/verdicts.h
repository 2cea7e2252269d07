#pragma once

#include <string>

#include "drypod/scheduler/journal.h"

// What a TPU's compiler would say of a kernel, for Python. All strings are JSON, and bad ones throw
// InputError.
namespace drypod::launcher {

// Takes a drypod.proto.Compilation, and returns a drypod.proto.Verdict. It needs no job.
std::string verify(const std::string& compilation);

// Takes a verdict's findings as a report, and returns the errors that the journal does not silence.
std::string record_verdict(const std::string& report, CheckMode checks,
                           scheduler::Journal& journal);

}  // namespace drypod::launcher
