set(sources)
list_sources(sources base bytes.cpp codec.cpp log.cpp operations.cpp recycled.cpp settings.cpp)
list_sources(sources os cpu_counters.cpp device_map.cpp fd.cpp identity.cpp limits.cpp threads.cpp topology.cpp)
list_sources(sources os/memory mapping.cpp memory_checker.cpp memory_file.cpp page_map.cpp protection.cpp
  unmap_watch.cpp)
list_sources(sources os/net interfaces.cpp ip.cpp message_socket.cpp socket_address.cpp tcp.cpp)
list_sources(sources os/program command.cpp program_image.cpp shared_library.cpp source_line.cpp)
list_sources(sources observe recorder.cpp trace_file.cpp)
list_sources(sources cpu access.cpp reduce_kernels.cpp)
list_sources(sources gpu cuda.cpp cuda_pages.cpp gdrcopy.cpp staging.cpp)
list_sources(sources transport address.cpp rails.cpp)
list_sources(sources transport/ofi address_vector.cpp discovery.cpp domain.cpp efa_queue.cpp endpoint.cpp
  libfabric.cpp port.cpp transfers.cpp)
list_sources(sources transport/shm accumulator.cpp cross_memory.cpp local_endpoint.cpp)
list_sources(sources transport/tcp connections.cpp discovery.cpp endpoint.cpp frames.cpp kernel_sockets.cpp)
list_sources(sources memory device_regions.cpp distances.cpp gpu_mapping.cpp key.cpp nic_groups.cpp
  range_allocator.cpp region.cpp registration.cpp registration_cache.cpp)
list_sources(sources rma context.cpp copy_worker.cpp engine.cpp layout.cpp peer.cpp progress_thread.cpp
  remote_region.cpp runtime.cpp stream.cpp work_list.cpp worker.cpp)
list_sources(sources rma/am event_queue.cpp inbox.cpp)
list_sources(sources rma/initiator batcher.cpp binding.cpp initiator.cpp open_batches.cpp sequence.cpp)
list_sources(sources rma/initiator/connection answers.cpp connection.cpp gpu_copies.cpp leasing.cpp notifying.cpp
  posting.cpp protocols.cpp recovery.cpp signals.cpp transfers.cpp)
list_sources(sources rma/routing lanes.cpp pairing.cpp route.cpp)
list_sources(sources rma/target applier.cpp leases.cpp responder.cpp session.cpp target.cpp)
list_sources(sources rma/wire links.cpp observed_endpoint.cpp packet_text.cpp)
if(NOT SKBUILD)
  list_sources(sources job job.cpp network.cpp)
  list_sources(sources job/bootstrap cluster_bootstrap.cpp config.cpp control_block.cpp invitation.cpp notes.cpp
    oshrun_bootstrap.cpp pmi1.cpp pmix.cpp process_manager.cpp unique_id.cpp)
  list_sources(sources job/collectives collectives.cpp collectives_across.cpp delegates.cpp host_sync.cpp hosts.cpp
    named_teams.cpp reductions.cpp team.cpp)
  list_sources(sources job/health activity.cpp stall_detector.cpp waiter.cpp watchdog.cpp watchdog_messages.cpp)
  list_sources(sources job/races access.cpp advice.cpp detector.cpp inspector.cpp messenger.cpp program.cpp
    reporter.cpp shadow.cpp vector_clock.cpp)
  list_sources(sources job/symmetric channel.cpp globals.cpp heap.cpp heap_guard.cpp heap_keys.cpp key_directory.cpp
    lock.cpp memory_plan.cpp symmetric_memory.cpp sync_area.cpp)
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
set_source_files_properties(cpu/reduce_kernels.cpp job/races/shadow.cpp transport/shm/accumulator.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off")

if(SKBUILD)
  return()
endif()

# Each front end that runs a job links its own copy of these.
set(lifecycle_sources)
list_sources(lifecycle_sources ${CMAKE_CURRENT_SOURCE_DIR}/job/lifecycle call.cpp ending.cpp instance.cpp launcher.cpp)
add_library(farside-lifecycle OBJECT ${lifecycle_sources})
target_link_libraries(farside-lifecycle PUBLIC farside-engine)
set(lifecycle_sources ${lifecycle_sources} PARENT_SCOPE)

add_library(farside-fork SHARED job/lifecycle/first_fork_handlers.c)
target_compile_options(farside-fork PRIVATE -fno-sanitize=all) # it starts before a sanitizer does
target_link_options(farside-fork PRIVATE LINKER:-z,initfirst LINKER:-z,nodelete)
set_target_properties(farside-fork PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
