#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sdpa {

struct Clocks {
  double sm_mhz = 0;
  std::optional<double> memory_mhz;
  std::vector<std::string> throttled_by;
};

/// Reads one GPU's state through the driver's management library, and changes nothing. The library is loaded
/// at run time; whatever it lacks or refuses, as in some containers and virtual machines, is absent.
class Nvml {
 public:
  /// `index` is CUDA's, which need not be NVML's.
  explicit Nvml(int index);

  std::optional<std::string> driver_version() const;
  std::optional<double> power_limit_watts() const;
  std::optional<Clocks> clocks() const;

 private:
  void* device_ = nullptr;
};

}  // namespace sdpa
