#pragma once

#include <memory>

#include "base/settings.hpp"
#include "job/bootstrap/process_manager.hpp"

// Start-up without a launcher. One process makes an id, and the program passes it to all PEs.
namespace farside::job {

inline constexpr std::size_t unique_id_bytes = 128;

// A thread of this process then introduces one job's PEs to each other.
Blob make_unique_id(const Settings& settings);

std::unique_ptr<ProcessManager> use_unique_id(ByteView id, int pe, int pes,
                                              const Settings& settings);

}  // namespace farside::job
