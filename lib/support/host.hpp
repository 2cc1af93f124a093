// What Linux says of this machine, and of this process's share of it.
#pragma once

#include <cstdint>
#include <string>

namespace sdpa {

std::string processor_name();
/// Its family and model numbers, since a virtual machine may give every generation the same name. Empty where
/// the name is made of such numbers.
std::string processor_generation();
std::string operating_system();
/// Physical cores that this process may run on, within its container's CPU quota.
int usable_cores();
/// The data caches, at every level, of the processors that this process may run on.
std::int64_t total_cache_bytes();
/// What can be allocated without swapping, within the container's limits.
std::int64_t free_machine_memory();
/// The same, within this process's limit on address space too.
std::int64_t free_host_memory();
/// What the memory limits of one control group, of version 1 or 2, leave. Negative if it is over them.
std::int64_t free_in_control_group(const std::string& folder);

}  // namespace sdpa
