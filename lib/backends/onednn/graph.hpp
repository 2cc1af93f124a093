// A oneDNN graph written as expressions, which must compile to one fused partition.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <oneapi/dnnl/dnnl_graph.hpp>
#include <optional>
#include <stdexcept>

namespace sdpa::onednn {

using Value = dnnl::graph::logical_tensor;
using Type = Value::data_type;
using Dims = Value::dims;
using Operation = dnnl::graph::op;

struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Graph {
 public:
  /// Asked at the first run, since tensors have no data before that.
  using Address = std::function<void*()>;
  using Configure = std::function<void(Operation&)>;

  explicit Graph(const dnnl::engine& engine) : engine_(engine), graph_(engine.get_kind()) {}

  /// Memory of the caller's, to read or to write.
  Value tensor(Type type, const Dims& dims, const Dims& strides, Address address);
  Value scalar(float value);
  /// A result that stays inside the partition.
  Value temporary(Type type, const Dims& dims);

  void add(Operation::kind kind, const std::vector<Value>& inputs, const std::vector<Value>& outputs,
           const Configure& configure = {});
  /// The result is shaped and typed like `like`.
  Value apply(Operation::kind kind, const std::vector<Value>& inputs, const Value& like,
              const Configure& configure = {});

  /// Throws a Refusal unless oneDNN takes the whole graph as one partition.
  void fuse();
  /// Also allocates the scratchpad, which oneDNN would otherwise map and unmap in every call.
  void compile();
  void run(dnnl::stream& stream);

 private:
  dnnl::engine engine_;
  dnnl::graph::graph graph_;
  std::size_t next_id_ = 0;
  std::map<std::size_t, Address> addresses_;
  std::list<float> scalars_;
  std::optional<dnnl::graph::partition> partition_;
  dnnl::graph::compiled_partition compiled_;
  std::vector<dnnl::graph::tensor> inputs_;
  std::vector<dnnl::graph::tensor> outputs_;
  std::vector<std::byte> scratch_;
  dnnl::graph::tensor scratchpad_;
};

}  // namespace sdpa::onednn
