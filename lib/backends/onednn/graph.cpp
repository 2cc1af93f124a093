#include "graph.hpp"

#include <memory>

namespace sdpa::onednn {

Value Graph::tensor(Type type, const Dims& dims, const Dims& strides, Address address) {
  addresses_.emplace(next_id_, std::move(address));
  return {next_id_++, type, dims, strides};
}

Value Graph::scalar(float value) {
  return tensor(Type::f32, {1}, {1}, [held = &scalars_.emplace_back(value)] { return held; });
}

Value Graph::temporary(Type type, const Dims& dims) {
  return {next_id_++, type, dims, Value::layout_type::strided};
}

void Graph::add(Operation::kind kind, const std::vector<Value>& inputs, const std::vector<Value>& outputs,
                const Configure& configure) {
  Operation operation(next_id_++, kind, inputs, outputs);
  if (configure) configure(operation);
  graph_.add_op(operation);
}

Value Graph::apply(Operation::kind kind, const std::vector<Value>& inputs, const Value& like,
                   const Configure& configure) {
  Value result = temporary(like.get_data_type(), like.get_dims());
  add(kind, inputs, {result}, configure);
  return result;
}

void Graph::fuse() {
  graph_.finalize();
  const std::vector<dnnl::graph::partition> partitions = graph_.get_partitions();
  if (partitions.size() != 1 || !partitions[0].is_supported()) {
    throw Refusal("oneDNN does not fuse this case: it makes " + std::to_string(partitions.size()) +
                  " partitions of the graph");
  }
  partition_ = partitions[0];
}

void Graph::compile() {
  compiled_ = partition_->compile(partition_->get_input_ports(), partition_->get_output_ports(), engine_);
#if SDPA_ONEDNN_TAKES_SCRATCHPAD
  const Value needed = compiled_.get_scratchpad_logical_tensor();
  if (needed.get_mem_size() == 0) return;
  constexpr std::size_t page = 4096;
  scratch_.resize(needed.get_mem_size() + page);
  void* start = scratch_.data();
  std::size_t room = scratch_.size();
  scratchpad_ = {needed, engine_, std::align(page, needed.get_mem_size(), start, room)};
#endif
}

void Graph::run(dnnl::stream& stream) {
  if (inputs_.empty()) {
    for (const Value& port : partition_->get_input_ports())
      inputs_.emplace_back(port, engine_, addresses_.at(port.get_id())());
    for (const Value& port : partition_->get_output_ports())
      outputs_.emplace_back(port, engine_, addresses_.at(port.get_id())());
  }
#if SDPA_ONEDNN_TAKES_SCRATCHPAD
  compiled_.execute(stream, inputs_, outputs_, scratchpad_);
#else
  compiled_.execute(stream, inputs_, outputs_);
#endif
  stream.wait();
}

}  // namespace sdpa::onednn
