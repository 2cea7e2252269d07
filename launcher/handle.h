#pragma once

#include <memory>

#include "launcher/session.h"

// What the C interface's handle points to.
struct DrypodSession {
  std::shared_ptr<drypod::launcher::Session> session;
};
