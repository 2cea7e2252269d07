#pragma once

#include <optional>
#include <string>

#include "drypod/devices/megacore/chip/fabric.h"
#include "drypod/devices/memory/taint.h"

// Words the findings about undefined values that turn out to matter.
namespace drypod::megacore {

// The finding for a value from `origin`, which is no race. It `decides` something, such as "a
// branch", at `use`.
Finding describe_decision(const Fabric& fabric, const memory::Origin& origin,
                          std::string_view decides, Site use);

// The finding for such values in `part` of an output. With no origin, `chip` never wrote them.
Finding describe_output(const Fabric& fabric, const std::optional<memory::Origin>& origin,
                        ChipId chip, const std::string& part);

// The read that gave a value.
Site describe_origin(const Fabric& fabric, const memory::Origin& origin);

// `verb` is what the core does to `name`, such as "reads". `site` lacks its action.
Finding describe_out_of_bounds(const memory::Violation& violation, std::string_view verb,
                               std::string_view name, Site site);

}  // namespace drypod::megacore
