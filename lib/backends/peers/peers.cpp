#include "backends/peers/peers.hpp"

#include "backends/plugins/plugin_backend.hpp"
#include "support/errors.hpp"
#include "support/resources.hpp"

namespace sdpa {

const std::vector<std::string>& python_backend_names() {
  static const std::vector<std::string> names{SDPA_PYTHON_PEERS};
  return names;
}

std::shared_ptr<const Implementation> load_onednn(Device& device) {
  const auto library = resource_path("onednn.so");
  if (!library) {
    throw Unsupported(
        {"this build has no oneDNN plugin: install oneDNN 3.9 or later (scripts/setup does) "
         "and build again"});
  }
  try {
    return load_plugin(*library, device);
  } catch (const InputError& error) {
    throw Unsupported({error.what() + std::string("; install oneDNN (conda-forge's `onednn`)")});
  }
}

}  // namespace sdpa
