#pragma once

#include <mlir/IR/AsmState.h>
#include <mlir/IR/Block.h>
#include <mlir/IR/MLIRContext.h>

#include <string>

namespace drypod::megacore::mosaic {

// A module in MLIR's own form, with a context of its own. For one thread at a time. Only the
// importer's files include this.
class ParsedModule {
 public:
  // From text or bytecode. Throws InputError, but MLIR can also crash on what is malformed.
  explicit ParsedModule(const std::string& serialized,
                        void (*configure)(mlir::BytecodeReaderConfig&) = nullptr);

  mlir::Operation& top() { return block_.front(); }
  int version() const { return version_; }

 private:
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::Block block_;
  int version_ = 0;
};

}  // namespace drypod::megacore::mosaic
