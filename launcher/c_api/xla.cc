#include "drypod.h"
#include "drypod/launcher/frontends/xla/handler.h"
#include "handle.h"

DrypodXlaTarget drypod_connect_xla(DrypodSession* session) {
  const drypod::launcher::XlaTarget target = drypod::launcher::connect_xla(session->controller);
  return {target.instantiate, target.execute, target.state_id, target.state_info};
}

void drypod_begin_executable(int32_t device_set) {
  drypod::launcher::begin_xla_executable(device_set);
}
