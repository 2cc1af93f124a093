// Which backend the library takes, given the calling thread's switches and order.
#pragma once

#include "core/implementation.hpp"
#include "sdpa/sdpa.hpp"

namespace sdpa {

struct Selection {
  std::optional<Backend> backend;
  std::vector<std::string> refusals;  ///< "name: reason", for those that were passed over.
};

Selection select_backend(const Problem& problem, const Device& device,
                         const Implementation& (*lookup)(Backend));

}  // namespace sdpa
