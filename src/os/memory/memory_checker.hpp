#pragma once

#include <atomic>

#include "os/memory/mapping.hpp"

// Tells AddressSanitizer or Valgrind's Memcheck about a heap of our own. Without either, these do
// nothing.
namespace farside::os::memory_checker {

bool is_present();
// It is present, and has not been told to ignore them, as by `allow_user_poisoning=0`.
bool watches_heaps();

// For a whole heap, before its first block.
void on_reserved(Bytes heap);
// A block is followed by its margin. It is `ours`, or else another process's that is mapped here.
// Its bytes count as initialised, since the checker cannot see what other processes write.
void on_allocated(Bytes block, Bytes margin, bool ours);
void on_freed(Bytes block, bool ours);
// For a block and its margin, before their addresses are used for anything else.
void on_recycled(Bytes block, Bytes margin);

// A NIC or another process is going to fill it.
void on_filled(Bytes buffer);
// Has the checker report the access with its stack, if the range is forbidden.
void check(const void* address, std::size_t bytes, bool writes);

// A program may send padding, which Valgrind objects to on a socket, and some of libfabric's
// providers leak. So while `muting` is on, a thread that is muted reports only what check() finds.
inline std::atomic<bool> muting = false;
void mute_thread();
void unmute_thread();

}  // namespace farside::os::memory_checker
