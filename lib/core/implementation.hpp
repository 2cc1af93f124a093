// What every backend provides, ours or not.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/device.hpp"
#include "core/tensors.hpp"

namespace sdpa {

/// Asks a layer with weights of its own for its results in float64, as reference/layer/exact_layer.hpp has
/// them.
struct OwnReferenceRequest {
  const std::int64_t* entries;  ///< Of the batch.
  std::int64_t count;
  double noise;  ///< The relative error of one operator.
  double* out;
  double* dx;  ///< Null without a backward pass.
};
using OwnReference = std::function<void(const OwnReferenceRequest&)>;

/// A backend made ready for one problem. Any call may throw the exceptions of support/errors.hpp.
class Plan {
 public:
  virtual ~Plan() = default;

  /// Untimed, whenever the inputs have changed: a library that cannot read their layout gets its copies.
  virtual void refresh_inputs() {}
  /// Untimed, for Pass::backward only: the forward pass, called whenever the inputs have changed.
  virtual void prepare_backward(const Tensors& /*tensors*/) {}
  /// Timed: the problem's pass, on the device's stream. The addresses are the same in every call.
  virtual void run(const Tensors& tensors) = 0;
  /// Untimed: for libraries that return tensors of their own, copies the last run's into the outputs.
  virtual void collect(const Tensors& /*tensors*/) {}
  /// Whether `collect` has work to do.
  virtual bool returns_own_tensors() const { return false; }
  /// Empty, unless it is a layer that is not given our weights.
  virtual OwnReference own_reference() { return {}; }

  /// As Timer::Capture.
  virtual Timer::Call capture(int /*calls*/) { return {}; }

  /// On a GPU, before the last call, whose memory is measured: gives back what set-up has left in a cache,
  /// and any graph. False if what it then holds says nothing of a call's needs.
  virtual bool release_cache() { return true; }
  /// Memory used besides the inputs and outputs, where that is known.
  virtual std::optional<std::int64_t> workspace_bytes() const { return std::nullopt; }
  /// How long its untimed work on the inputs' values takes, if it has any.
  virtual std::optional<double> prepare_ms() const { return std::nullopt; }
  /// What it has to say in its row. Asked once, after the last call.
  virtual std::vector<std::string> warnings() const { return {}; }
};

class Implementation {
 public:
  virtual ~Implementation() = default;

  virtual std::string name() const = 0;
  /// Whose kernel it is, its version and its instruction set.
  virtual std::string description(const Device& device) const = 0;
  /// Every reason why it cannot run, each with the value given and the values accepted. Empty if it can.
  virtual std::vector<std::string> supports(const Problem& problem, const Device& device) const = 0;
  /// Untimed. It sees shapes and never data, so packing cannot hide from the timer.
  virtual std::unique_ptr<Plan> prepare(const Problem& problem, Device& device) const = 0;

  /// The memory that it will need besides the tensors, asked before anything is allocated. Zero if unknown.
  virtual std::int64_t expected_workspace(const Problem& /*problem*/, const Device& /*device*/) const {
    return 0;
  }
  /// For a backend that chooses among others, the one that would run a problem that it supports.
  virtual std::optional<std::string> selected(const Problem& /*problem*/, const Device& /*device*/) const {
    return std::nullopt;
  }
  /// For a kernel that is approximate on purpose, the relative error that it allows itself.
  virtual std::optional<double> tolerance() const { return std::nullopt; }
  /// False for a library that draws its own dropout mask, which must then be read from its output.
  virtual bool shares_dropout_mask() const { return false; }
  /// False if it is not told the seed, so that each call must draw a new mask.
  virtual bool is_given_dropout_seed() const { return true; }
  /// True if it does a layer's projections itself.
  virtual bool is_layer() const { return false; }
};

}  // namespace sdpa
