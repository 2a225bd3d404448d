#pragma once

#include "job/bootstrap/bootstrap.hpp"
#include "job/lifecycle/call.hpp"
#include "job/lifecycle/instance.hpp"
#include "job/lifecycle/launcher.hpp"
#include "job/symmetric/globals.hpp"

// What lasts as long as the process, however often the library is initialised. None of it is ever
// destroyed, because exit handlers and other threads may still call us.
namespace farside::shmem {

using namespace lifecycle;

job::Globals& globals();

}  // namespace farside::shmem
