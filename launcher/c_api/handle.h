#pragma once

#include <memory>

#include "drypod/launcher/job/controller.h"

// What the C interface's handle points to.
struct DrypodSession {
  std::shared_ptr<drypod::launcher::Controller> controller;
};
