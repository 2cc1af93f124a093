// Any attention backend as a whole layer. All get the same projections, so their times differ only by the
// attention.
#pragma once

#include "core/implementation.hpp"

namespace sdpa {

/// It runs a case without embed_dim just as `attention` does.
std::shared_ptr<const Implementation> with_projections(std::shared_ptr<const Implementation> attention);

}  // namespace sdpa
