#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/core/pod/pod.h"
#include "drypod/core/tensor/tensor.h"
#include "drypod/devices/interface/target.h"
#include "drypod/scheduler/plan/small_vector.h"

// The tensor phase: a program as whole tensors, each with a sharding and an encoding.
namespace drypod::scheduler::plan {

using TensorId = int32_t;
using MeshId = int32_t;
inline constexpr MeshId kUnplaced = -1;
inline constexpr MeshId kHostMesh = 0;
inline constexpr int kNoAxis = -1;

struct Mesh {
  struct Axis {
    std::string name;
    int size = 1;
    int stride = 1;  // in positions
  };

  int size() const { return static_cast<int>(chips.size()); }
  int coordinate(int position, int axis) const {
    return position / axes[axis].stride % axes[axis].size;
  }
  // The empty name is that of the only axis. Throws InputError.
  int axis_named(std::string_view wanted) const;

  std::string name;
  std::vector<ChipId> chips;  // by position
  std::vector<Axis> axes;
  std::unordered_map<ChipId, int> positions;
};

struct Sharding {
  Sharding() : Sharding(kUnplaced) {}
  explicit Sharding(MeshId mesh) : mesh(mesh) { axes.fill(kNoAxis); }

  // The dimension that is split along the axis, if any is.
  std::optional<int> dim_on(int axis) const;

  MeshId mesh;
  std::array<int, kMaxRank> axes{};  // by dimension
  // The chips along this axis hold terms of the tensor, which is their sum.
  int partial_axis = kNoAxis;

  friend auto operator<=>(const Sharding&, const Sharding&) = default;
};

using Encoding = std::variant<Role, Layout>;
std::string_view name_of(const Encoding& encoding);

struct Tensor {
  std::string name;
  TensorType type;
  Sharding sharding;
  Encoding encoding;
  std::optional<Layout> layout;  // once specialized
};

// What the program says of a result.
struct Declaration {
  std::optional<TensorType> type;
  std::vector<std::string> split;
  std::optional<Encoding> encoding;
};

struct Kernel {
  std::string name;
  std::optional<devices::Builtin::Op> builtin;
  KernelSpec source;  // with no arrays
  std::vector<std::optional<Encoding>> operand_encodings;
  std::vector<int> on_core;
  std::vector<int> unused;
  std::vector<int> copied;

  std::optional<Encoding> encoding_for(int operand) const {
    return operand < std::ssize(operand_encodings) ? operand_encodings[operand] : std::nullopt;
  }
  // The role of a built-in kernel's result.
  Role result_role() const {
    return builtin == devices::Builtin::Op::kMatmul ? Role::kMatmulResult : Role::kElementwise;
  }
};

// core/proto/program.proto gives their meaning.
namespace op {

struct Input {
  int index = 0;
};
struct Constant {
  Payload data;
};
struct Fill {
  std::string element;
};
struct Iota {
  int dim = 0;
};
struct Slice {
  std::vector<int64_t> start;
  std::vector<int64_t> size;
};
struct Update {
  std::vector<int64_t> start;
};
struct Transfer {};
struct Collective {
  enum class Kind : uint8_t {
    kAllGather,
    kAllReduce,
    kReduceScatter,
    kAllToAll,
    kBroadcast,
    kPermute
  };

  Kind kind = Kind::kAllGather;
  std::string axis_name;
  int dim = 0;
  devices::Builtin::Op fold = devices::Builtin::Op::kSumRows;
  int root = 0;
  int shift = 0;
  std::vector<std::pair<int, int>> pairs;
  int axis = kNoAxis;  // once placed
};
struct Dispatch {
  struct KernelCall {
    int kernel = 0;
    MeshId mesh = kUnplaced;
    int operands = 0;
    int results = 0;
    // Once specialized. None is needed for a built-in kernel on empty tensors.
    std::optional<int> executable;
  };

  SmallVector<KernelCall, 1> parts;
  bool is_by_chip = false;  // else its one part is for the whole mesh
  int first_position = 0;
  int execution = 0;
};
struct Output {
  int index = 0;
};
struct Expect {
  Payload data;
};

}  // namespace op

struct Op {
  using Action = std::variant<op::Input, op::Constant, op::Fill, op::Iota, op::Slice, op::Update,
                              op::Transfer, op::Collective, op::Dispatch, op::Output, op::Expect>;

  Action action;
  SmallVector<TensorId> operands;
  SmallVector<TensorId> results;
  std::vector<Declaration> declarations;  // by result, until it is placed
  MeshId mesh = kUnplaced;
  int line = 0;
};

// An op makes steps on each of its chips, so a short program can ask for more than fit in memory.
// Throws InputError if there are too many.
void require_plannable(int64_t steps);

// Each op comes after those that give its operands.
struct Graph {
  explicit Graph(const Pod& pod);

  // Finds or adds the mesh of these chips that has the single axis "chips". Throws InputError
  // unless they are of one island.
  MeshId mesh_of(const std::vector<ChipId>& chips);
  MeshId add_mesh(std::string name, std::vector<ChipId> chips, std::vector<Mesh::Axis> axes);

  const Mesh& mesh_of(const Tensor& tensor) const { return meshes[tensor.sharding.mesh]; }
  // The part of a tensor that one chip holds.
  Dims piece_shape(const Tensor& tensor) const;
  Dims piece_start(const Tensor& tensor, int position) const;

  // "all_reduce", "dispatch matmul".
  std::string kind_of(const Op& op) const;
  // The op's file and line, with its result's name as the function.
  Frame place_of(const Op& op) const;
  // Runs `body`, and adds the file, line and op to an InputError from it.
  template <typename Body>
  void within(const Op& op, const Body& body) const {
    try {
      body();
    } catch (const InputError& error) {
      throw_at(op, error.what());
    }
  }
  [[noreturn]] void throw_at(const Op& op, std::string_view cause) const;

  const Pod& pod;
  std::string file;
  std::vector<Mesh> meshes;
  std::vector<Kernel> kernels;
  std::vector<Tensor> tensors;
  std::vector<Op> ops;

 private:
  std::map<std::vector<ChipId>, MeshId> plain_meshes_;
};

}  // namespace drypod::scheduler::plan
