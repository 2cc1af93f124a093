// Thread pools spin for a while after their work, some for 200 ms, and would slow whatever is timed next.
#pragma once

namespace sdpa {

/// Waits until this process's other threads sleep. False if they are still busy after a second.
bool await_idle_threads();

}  // namespace sdpa
