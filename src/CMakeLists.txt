set(sources
  base/bytes.cpp base/codec.cpp base/log.cpp base/recycled.cpp base/settings.cpp

  os/command.cpp os/cpu_counters.cpp os/cuda.cpp os/cuda_pages.cpp os/device_map.cpp os/fd.cpp os/gdrcopy.cpp
  os/identity.cpp os/interfaces.cpp os/ip.cpp os/limits.cpp os/mapping.cpp os/memory_checker.cpp
  os/memory_file.cpp os/message_socket.cpp os/page_map.cpp os/program_image.cpp os/protection.cpp os/shared_library.cpp os/socket_address.cpp
  os/source_line.cpp os/tcp.cpp os/threads.cpp os/topology.cpp os/unmap_watch.cpp

  observe/recorder.cpp observe/trace_file.cpp

  transport/address.cpp transport/operations.cpp transport/rails.cpp transport/ofi/address_vector.cpp
  transport/ofi/discovery.cpp transport/ofi/domain.cpp transport/ofi/endpoint.cpp transport/ofi/libfabric.cpp
  transport/ofi/efa_queue.cpp transport/ofi/port.cpp transport/ofi/transfers.cpp
  transport/shm/access.cpp transport/shm/accumulator.cpp transport/shm/cross_memory.cpp transport/shm/local_endpoint.cpp
  transport/tcp/connections.cpp transport/tcp/discovery.cpp transport/tcp/endpoint.cpp transport/tcp/frames.cpp
  transport/tcp/kernel_sockets.cpp

  memory/device_regions.cpp memory/distances.cpp memory/gpu_mapping.cpp memory/key.cpp memory/nic_groups.cpp
  memory/range_allocator.cpp memory/region.cpp memory/registration.cpp memory/registration_cache.cpp
  memory/staging.cpp

  rma/context.cpp rma/copy_worker.cpp rma/engine.cpp rma/event_queue.cpp rma/inbox.cpp rma/layout.cpp rma/peer.cpp rma/progress_thread.cpp
  rma/remote_region.cpp rma/runtime.cpp rma/stream.cpp rma/work_list.cpp rma/worker.cpp
  rma/wire/links.cpp rma/wire/observed_endpoint.cpp rma/wire/packet_text.cpp
  rma/routing/lanes.cpp rma/routing/pairing.cpp rma/routing/route.cpp
  rma/initiator/answers.cpp rma/initiator/batcher.cpp rma/initiator/binding.cpp rma/initiator/connection.cpp
  rma/initiator/gpu_copies.cpp rma/initiator/initiator.cpp rma/initiator/leasing.cpp rma/initiator/notifying.cpp
  rma/initiator/open_batches.cpp rma/initiator/posting.cpp rma/initiator/protocols.cpp rma/initiator/recovery.cpp
  rma/initiator/sequence.cpp rma/initiator/signals.cpp rma/initiator/transfers.cpp
  rma/target/applier.cpp rma/target/leases.cpp rma/target/responder.cpp rma/target/session.cpp
  rma/target/target.cpp

  job/activity.cpp job/board.cpp job/config.cpp job/channel.cpp job/cluster_bootstrap.cpp job/collectives.cpp
  job/collectives_across.cpp job/delegates.cpp job/globals.cpp job/heap.cpp job/heap_guard.cpp
  job/heap_keys.cpp job/host_sync.cpp job/hosts.cpp job/invitation.cpp job/job.cpp job/key_directory.cpp job/lock.cpp
  job/memory_plan.cpp job/named_teams.cpp job/network.cpp job/notes.cpp job/notices.cpp
  job/oshrun_bootstrap.cpp job/pmi1.cpp job/pmix.cpp job/process_manager.cpp job/reduce_kernels.cpp
  job/reductions.cpp job/sentinel.cpp job/stall_detector.cpp job/symmetric_memory.cpp
  job/sync_area.cpp job/team.cpp job/unique_id.cpp job/waiter.cpp
  job/races/access.cpp job/races/advice.cpp job/races/detector.cpp job/races/inspector.cpp job/races/messenger.cpp
  job/races/program.cpp job/races/reporter.cpp job/races/shadow.cpp job/races/vector_clock.cpp)
if(SKBUILD)
  list(FILTER sources EXCLUDE REGEX ^job/)
endif()
add_library(farside-engine STATIC ${sources})
target_include_directories(farside-engine PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_include_directories(farside-engine SYSTEM PRIVATE ${LIBFABRIC_INCLUDE_DIR} ${pmix_INCLUDE_DIRS})
target_compile_definitions(farside-engine PUBLIC FARSIDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(farside-engine
  PUBLIC fmt::fmt Threads::Threads ${CMAKE_DL_LIBS} PRIVATE PkgConfig::hwloc)
# The short path. GCC would stop inlining it once these files had grown by some part, and sooner in a unity build.
set_source_files_properties(rma/stream.cpp rma/worker.cpp transport/ofi/endpoint.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=200>)
# Vectorised in every build type, and never fused, so that all processors give the same bits.
set_source_files_properties(job/reduce_kernels.cpp job/races/shadow.cpp transport/shm/accumulator.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off")
