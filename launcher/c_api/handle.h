#pragma once

#include <cstring>
#include <memory>
#include <new>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/launcher/job/controller.h"

// What the C interface's handle points to.
struct DrypodSession {
  std::shared_ptr<drypod::launcher::Controller> controller;
};

namespace drypod::launcher {

// Returns the status that `body` returns. An exception, which must not cross into C, becomes an
// exit status and a message in `*text`.
template <typename Body>
int catch_errors(char** text, const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    *text = strdup("this machine is out of memory");
    return kClusterFailed;
  } catch (const std::exception& error) {
    *text = strdup(printable(error.what()).c_str());
    return dynamic_cast<const InputError*>(&error) != nullptr ? kBadInput : kClusterFailed;
  }
}

// As `catch_errors`, for a `body` that returns the string to put in `*text`.
template <typename Body>
int return_text(char** text, const Body& body) {
  return catch_errors(text, [&] {
    *text = strdup(body().c_str());
    return kFine;
  });
}

}  // namespace drypod::launcher
