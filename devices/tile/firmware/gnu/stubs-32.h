#pragma once

// The host's C library includes this for a 32-bit target, and a 64-bit host does not have it.
