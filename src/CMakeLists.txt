add_library(farside-engine STATIC
  base/bytes.cpp base/log.cpp base/settings.cpp
  os/fd.cpp os/limits.cpp os/mapping.cpp os/memory_file.cpp os/message_socket.cpp os/page_map.cpp
  os/program_image.cpp os/threads.cpp
  transport/operations.cpp transport/shm/access.cpp
  memory/range_allocator.cpp
  job/board.cpp job/bootstrap.cpp job/collectives.cpp job/globals.cpp job/heap.cpp
  job/invitation.cpp job/job.cpp job/lock.cpp job/memory_plan.cpp job/named_teams.cpp
  job/reduce_kernels.cpp job/reductions.cpp job/stall_detector.cpp job/symmetric_memory.cpp
  job/sync_area.cpp job/team.cpp job/waiter.cpp)
target_include_directories(farside-engine PUBLIC .)
target_compile_definitions(farside-engine PUBLIC FARSIDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(farside-engine PUBLIC fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
# Vectorised in every build type, and never fused, so that all processors give the same bits.
set_source_files_properties(job/reduce_kernels.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off")

# Apart, so that PEs do not load hwloc.
add_library(farside-topology STATIC os/topology.cpp)
target_link_libraries(farside-topology PUBLIC farside-engine PRIVATE PkgConfig::hwloc)
