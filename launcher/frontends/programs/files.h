#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "drypod/core/program/program.h"
#include "drypod/core/tensor/npy.h"
#include "drypod/scheduler/plan/plan.h"

// A program's .npy files, which the host device reads and writes. Both classes take "NAME=FILE"
// options, throw InputError, and are for one thread at a time.
namespace drypod::launcher {

class InputFiles {
 public:
  InputFiles(const program::Program& program, const std::vector<std::string>& options,
             bool needs_all);

  const std::map<std::string, TensorType>& types() const { return types_; }
  // Submits the reads, and does not block. The buffers hold the inputs once `signals` are reached.
  std::vector<scheduler::Buffer> read(scheduler::Cluster& cluster, const scheduler::Plan& plan,
                                      scheduler::Fence signals) const;

 private:
  struct Opened {
    std::shared_ptr<const File> file;
    NpyHeader header;
  };

  std::map<std::string, Opened> files_;
  std::map<std::string, TensorType> types_;
};

// No file changes before `commit`.
class OutputFiles {
 public:
  OutputFiles(const program::Program& program, const std::vector<std::string>& options);

  bool has(const std::string& output) const { return files_.contains(output); }
  // Submits the writes of the plan's outputs, and does not block.
  void write(scheduler::Cluster& cluster, const scheduler::Plan& plan,
             const std::vector<scheduler::Buffer>& buffers, const scheduler::Fence& waits,
             scheduler::Fence signals) const;
  void commit() const;

 private:
  std::map<std::string, std::shared_ptr<File>> files_;
};

}  // namespace drypod::launcher
