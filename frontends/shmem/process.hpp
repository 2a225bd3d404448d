#pragma once

#include "common/call.hpp"
#include "common/launcher.hpp"
#include "common/process.hpp"
#include "job/bootstrap.hpp"
#include "job/globals.hpp"

// What lasts as long as the process, however often the library is initialised. None of it is ever
// destroyed, because exit handlers and other threads may still call us.
namespace farside::shmem {

using namespace front;

job::Globals& globals();

}  // namespace farside::shmem
