#pragma once

#include <stdexcept>

namespace drypod {

// The user gave something that cannot be run: a bad option, pod name or kernel. Exit status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A host could not be started or reached. Exit status 3.
class ClusterError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// XLA passes only an error's text on to Python, so a fault carries this code in it.
// python/drypod/_library.py has the same.
inline constexpr const char* kFaultCode = "[drypod:fault]";

}  // namespace drypod
