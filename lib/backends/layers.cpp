#include "backends/layers.hpp"

#include <algorithm>

#include "backends/kernel_params.hpp"
#include "backends/launcher.hpp"
#include "backends/own_backends.hpp"
#include "core/layer.hpp"
#include "core/placement.hpp"
#include "core/work.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

using kernels::DenseMatrix;
using kernels::MatrixProduct;

/// The products around the attention. `inner` is in bshd, so each of its tensors is a matrix of tokens.
struct Projections {
  std::vector<MatrixProduct> to_qkv, to_out, to_grad_out, to_gradients;

  /// `weight_gradients` has room for the largest one, which nothing reads.
  Projections(const Problem& layer, const Tensors& outer, const Tensors& inner, void* weight_gradients) {
    const std::int64_t width = layer.embed_dim.value();
    const auto tokens = [&](const TensorView& view, std::int64_t columns) {
      return DenseMatrix{view.data, layer.batch * layer.seq_len, columns};
    };
    const auto product = [&](DenseMatrix result, DenseMatrix left, DenseMatrix right,
                             bool accumulate = false) {
      return MatrixProduct{element_of(layer.dtype), result, left, right, accumulate};
    };
    const auto add_weight_gradient = [&](DenseMatrix of_output, DenseMatrix input) {
      to_gradients.push_back(
          product({weight_gradients, of_output.columns, input.columns}, of_output.transpose(), input));
    };
    const DenseMatrix x = tokens(outer.x, width);
    const auto add_input = [&](const TensorView& weight, const TensorView& projected,
                               const TensorView& gradient, std::int64_t features) {
      const DenseMatrix matrix{weight.data, features, width};
      to_gradients.push_back(
          product(tokens(outer.dx, width), tokens(gradient, features), matrix, !to_qkv.empty()));
      add_weight_gradient(tokens(gradient, features), x);
      to_qkv.push_back(product(tokens(projected, features), x, matrix.transpose()));
    };
    add_input(outer.w_q, inner.q, inner.dq, layer.heads * layer.head_dim);
    add_input(outer.w_k, inner.k, inner.dk, layer.kv_heads * layer.head_dim);
    add_input(outer.w_v, inner.v, inner.dv, layer.kv_heads * layer.value_dim);

    const std::int64_t features = layer.heads * layer.value_dim;
    const DenseMatrix back{outer.w_out.data, width, features};
    to_out.push_back(product(tokens(outer.out, width), tokens(inner.out, features), back.transpose()));
    to_grad_out.push_back(product(tokens(inner.grad_out, features), tokens(outer.grad_out, width), back));
    add_weight_gradient(tokens(outer.grad_out, width), tokens(inner.out, features));
    if (!layer.has_backward()) to_grad_out = to_gradients = {};
  }
};

std::unique_ptr<Launcher> multiplier_on(const Device& device) {
  return launcher_of(implementation_of(Backend::math), device);
}

bool lies_between_projections(const TensorSpec& spec) {
  return spec.is_output ||
         std::ranges::count(std::array{&Tensors::q, &Tensors::k, &Tensors::v, &Tensors::grad_out},
                            spec.member) > 0;
}

struct LayerMemory {
  std::int64_t scratch = 0;
  std::int64_t weight_gradients = 0;
  std::int64_t tensors = 0;

  LayerMemory(const Problem& layer, const Problem& attention, const Device& device) {
    const Projections all(layer, {}, {}, nullptr);
    const std::unique_ptr<Launcher> multiplier = multiplier_on(device);
    for (const auto& products : {all.to_qkv, all.to_out, all.to_grad_out, all.to_gradients}) {
      for (const MatrixProduct& product : products)
        scratch = std::max(scratch, multiplier->product_workspace(product, device));
    }
    for (const TensorSpec& spec : layer_specs(layer)) {
      if (layer.has_backward() && is_weight(spec.member))
        weight_gradients = std::max(weight_gradients, byte_size(spec.view));
    }
    for (const TensorSpec& spec : tensor_specs(attention)) {
      if (lies_between_projections(spec))
        tensors += byte_size(spec.view) * (attention.layout == Layout::bshd ? 1 : 2);
    }
  }

  std::int64_t total() const { return scratch + weight_gradients + tensors; }
};

class LayerPlan final : public Plan {
 public:
  LayerPlan(const Problem& layer, const Problem& attention, const Implementation& backend, Device& device)
      : layer_(layer),
        device_(device),
        multiplier_(multiplier_on(device)),
        memory_(layer, attention, device),
        specs_(tensor_specs(attention)),
        is_transposed_(attention.layout != Layout::bshd),
        scratch_(allocate(memory_.scratch)),
        weight_gradients_(allocate(memory_.weight_gradients)) {
    place(tensor_specs(attention_of(layer)), projected_);
    is_transposed_ ? place(specs_, given_) : void(given_ = projected_);
    attention_ = backend.prepare(attention, device);
  }

  void prepare_backward(const Tensors& tensors) override {
    bind(tensors);
    multiply(projections_->to_qkv);
    hand_over();
    attention_->prepare_backward(given_);
  }

  void run(const Tensors& tensors) override {
    bind(tensors);
    const bool has_forward = layer_.pass != Pass::backward;
    if (has_forward) multiply(projections_->to_qkv);
    multiply(projections_->to_grad_out);
    hand_over(!has_forward);
    attention_->run(given_);
    attention_->collect(given_);
    for (const TensorSpec& spec : specs_) {
      if (is_transposed_ && spec.is_output)
        copy_tensor(given_.*spec.member, projected_.*spec.member, device_.host_threads());
    }
    if (has_forward) multiply(projections_->to_out);
    multiply(projections_->to_gradients);
  }

  /// A library's forward pass gives its result up only with those of the backward pass.
  void collect(const Tensors& /*tensors*/) override {
    if (layer_.pass == Pass::backward) multiply(projections_->to_out);
  }

  Timer::Call capture(int /*calls*/) override {
    if (!attention_->returns_own_tensors()) return {};
    throw Unsupported(
        {"its library must capture a graph itself, and the layer's projections are not its calls"});
  }

  bool release_cache() override { return attention_->release_cache(); }

  std::optional<std::int64_t> workspace_bytes() const override {
    const std::optional<std::int64_t> own = attention_->workspace_bytes();
    return own ? std::optional(*own + memory_.total()) : std::nullopt;
  }

  std::vector<std::string> warnings() const override {
    std::vector<std::string> warnings = attention_->warnings();
    // In a layer q, k and v are new in each call, so all work on them is timed.
    std::erase_if(warnings, [](const std::string& warning) { return warning.ends_with("is not timed"); });
    if (attention_->returns_own_tensors())
      warnings.emplace_back("its results are copied to the projections, inside the timer");
    if (is_transposed_)
      warnings.emplace_back("it takes no bshd, so q, k, v and its results are transposed, inside the timer");
    return warnings;
  }

 private:
  void* allocate(std::int64_t bytes) {
    return bytes == 0 ? nullptr : buffers_.emplace_back(device_.allocate(bytes)).get();
  }

  void place(const std::vector<TensorSpec>& specs, Tensors& tensors) {
    for (const TensorSpec& spec : specs) {
      if (!lies_between_projections(spec)) continue;
      TensorView& view = tensors.*spec.member = spec.view;
      view.data = allocate(byte_size(view));
      view.device = device_.id();
      device_.fill(view.data, 0, byte_size(view));
    }
  }

  void bind(const Tensors& outer) {
    if (projections_) return;
    projections_.emplace(layer_, outer, projected_, weight_gradients_);
    for (const TensorSpec& spec : specs_) {
      if (!lies_between_projections(spec)) given_.*spec.member = outer.*spec.member;
    }
  }

  void multiply(const std::vector<MatrixProduct>& products) {
    for (const MatrixProduct& product : products) multiplier_->multiply(product, scratch_, device_);
  }

  void hand_over(bool only_grad_out = false) {
    for (const TensorSpec& spec : specs_) {
      const bool is_new = only_grad_out ? spec.member == &Tensors::grad_out
                                        : !spec.is_output && lies_between_projections(spec);
      if (is_transposed_ && is_new)
        copy_tensor(projected_.*spec.member, given_.*spec.member, device_.host_threads());
    }
    attention_->refresh_inputs();
  }

  Problem layer_;
  Device& device_;
  std::unique_ptr<Launcher> multiplier_;
  LayerMemory memory_;
  std::vector<TensorSpec> specs_;
  bool is_transposed_;
  std::vector<Buffer> buffers_;
  void* scratch_;
  void* weight_gradients_;
  Tensors projected_;
  Tensors given_;  ///< To the attention. The same memory, unless it is transposed.
  std::optional<Projections> projections_;
  std::unique_ptr<Plan> attention_;
};

class LayeredBackend final : public Implementation {
 public:
  explicit LayeredBackend(std::shared_ptr<const Implementation> attention)
      : attention_(std::move(attention)) {}

  std::string name() const override { return attention_->name(); }
  std::string description(const Device& device) const override { return attention_->description(device); }
  std::optional<double> tolerance() const override { return attention_->tolerance(); }
  bool shares_dropout_mask() const override { return attention_->shares_dropout_mask(); }
  bool is_given_dropout_seed() const override { return attention_->is_given_dropout_seed(); }

  std::vector<std::string> supports(const Problem& problem, const Device& device) const override {
    std::vector<std::string> reasons = attention_->supports(inner_problem(problem, device), device);
    if (!problem.embed_dim || !reasons.empty()) return reasons;
    for (const std::string& reason : implementation_of(Backend::math).supports({}, device))
      reasons.push_back("the layer's projections cannot run: " + reason);
    return reasons;
  }

  std::unique_ptr<Plan> prepare(const Problem& problem, Device& device) const override {
    if (!problem.embed_dim) return attention_->prepare(problem, device);
    return std::make_unique<LayerPlan>(problem, inner_problem(problem, device), *attention_, device);
  }

  std::int64_t expected_workspace(const Problem& problem, const Device& device) const override {
    const Problem inner = inner_problem(problem, device);
    const std::int64_t around = problem.embed_dim ? LayerMemory(problem, inner, device).total() : 0;
    return std::min(attention_->expected_workspace(inner, device), INT64_MAX - around) + around;
  }

  std::optional<std::string> selected(const Problem& problem, const Device& device) const override {
    // Asking a library again would make it forget what it has picked.
    return attention_->selected(problem.embed_dim ? attention_of(problem) : problem, device);
  }

 private:
  Problem inner_problem(const Problem& problem, const Device& device) const {
    if (!problem.embed_dim) return problem;
    Problem natural = attention_of(problem);
    if (device.id().kind != DeviceKind::cpu || attention_->supports(natural, device).empty()) return natural;
    Problem transposed = natural;
    transposed.layout = Layout::bhsd;
    return attention_->supports(transposed, device).empty() ? transposed : natural;
  }

  std::shared_ptr<const Implementation> attention_;
};

}  // namespace

std::shared_ptr<const Implementation> with_projections(std::shared_ptr<const Implementation> attention) {
  return attention->is_layer() ? attention : std::make_shared<LayeredBackend>(std::move(attention));
}

}  // namespace sdpa
