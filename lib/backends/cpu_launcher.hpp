#pragma once

#include "backends/launcher.hpp"
#include "kernels/cpu/kernels.hpp"

namespace sdpa {

std::unique_ptr<Launcher> make_cpu_launcher(Backend backend);
kernels::cpu::Workers workers_of(ThreadPool& pool);

}  // namespace sdpa
