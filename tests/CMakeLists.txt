set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_compile_definitions(SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}")
include_directories(.)
set(script ${CMAKE_CURRENT_SOURCE_DIR}/scripts)

# The test programs are not part of the default build, so the first test builds them.
add_custom_target(test-programs)
add_dependencies(test-programs farside farside-bench heat cache_pages)
if(NOT FARSIDE_SANITIZE)
  add_dependencies(test-programs farside-races bench-sources nccl-bench transfers-bench workers-bench)
endif()
add_test(NAME build COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target test-programs)
set_tests_properties(build PROPERTIES FIXTURES_SETUP built RUN_SERIAL ON TIMEOUT 1500)

function(add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LINK;DEFINE")
  add_executable(${name} EXCLUDE_FROM_ALL ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  target_compile_definitions(${name} PRIVATE ${arg_DEFINE})
  # The preset tsan runs none of these.
  if(NOT (FARSIDE_SANITIZE STREQUAL thread AND name MATCHES "^(simulate|job-tests|typed|generics|overloads|armci|global)"))
    add_dependencies(test-programs ${name})
  endif()
endfunction()

function(add_check name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "WITH")
  add_test(NAME ${name} COMMAND ${arg_UNPARSED_ARGUMENTS})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED built SKIP_RETURN_CODE 77 PROCESSORS 3)
  # The presets have room for six, so three of those that mostly wait for timeouts run at once.
  if(name MATCHES "api|^faults|^jobs.(Armci|Ending|Hosts|Network|Processes)|^nccl.(cxi|verbs)|endings")
    set_tests_properties(${name} PROPERTIES PROCESSORS 2)
  endif()
  set_property(TEST ${name} PROPERTY ENVIRONMENT RC_PARAMS=seed=1 ${arg_WITH}
    "LSAN_OPTIONS=print_suppressions=0:suppressions='${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp'"
    "TSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/races.supp'")
endfunction()

function(add_job name pes)
  add_check(${name}.${pes} ${PROJECT_BINARY_DIR}/bin/oshrun -n ${pes} ${ARGN})
endfunction()

# The engine's parts, in one process.
add_test_program(unit-tests
  transport/accumulator_test.cpp base/base_test.cpp base/codec_test.cpp cpu/copy_test.cpp
  transport/cross_memory_test.cpp rma/event_queue_test.cpp rma/lane_load_test.cpp
  tools/line_merger_test.cpp observe/observe_test.cpp rma/pairing_test.cpp job/pe_range_test.cpp
  os/protection_test.cpp memory/range_allocator_test.cpp cpu/reduce_kernels_test.cpp job/start_up_test.cpp
  rma/stream_test.cpp rma/target_test.cpp transport/tcp_test.cpp os/threads_test.cpp os/unmap_watch_test.cpp
  frontends/nccl/topology_test.cpp ../frontends/nccl/topology.cpp
  LINK farside-launcher GTest::gmock_main ${RAPIDCHECK_LIBRARY})
target_include_directories(unit-tests PRIVATE ../frontends)
add_check(unit unit-tests)

# The engine under a simulated clock and network.
add_test_program(simulate
  rma/sim/faults.cpp rma/sim/kernel.cpp rma/sim/main.cpp rma/sim/network.cpp rma/sim/operation.cpp rma/sim/process.cpp
  rma/sim/program.cpp rma/sim/rdma.cpp rma/sim/scenarios.cpp rma/sim/sockets.cpp
  LINK farside-engine CLI11::CLI11)
add_check(sim.chaos simulate --count 500)
# An early signal is lost with its data, and the window fills up behind it.
add_check(sim.lost-signal simulate --first 23032 --count 1)
add_check(sim.crowd simulate --scenario crowd --first 1 --count 2)
add_check(sim.slow-links simulate --scenario slow-links --count 10)
add_check(sim.flood simulate --scenario flood --count 6)
add_check(sim.faulty-nic simulate --scenario faulty-nic --count 100)
add_check(sim.idle-cut simulate --scenario idle-cut --count 100)

# The rails. Those with sockets are pinned to loopback.
set(on_tcp FARSIDE_TRANSPORT=tcp FARSIDE_RAILS=lo)
set(on_net FARSIDE_TRANSPORT=ofi FARSIDE_RAILS=lo FI_PROVIDER=tcp,net)
set(on_rxm FARSIDE_TRANSPORT=ofi FARSIDE_RAILS=lo FI_PROVIDER=tcp)
set(on_udp FARSIDE_TRANSPORT=ofi FARSIDE_RAILS=lo FI_PROVIDER=udp)
set(on_strict FARSIDE_TRANSPORT=ofi FARSIDE_LIBFABRIC=$<TARGET_FILE:strict>)

add_library(strict SHARED EXCLUDE_FROM_ALL doubles/strict/endpoint.cpp doubles/strict/fabric.cpp doubles/strict/memory.cpp doubles/strict/wire.cpp)
target_include_directories(strict PRIVATE ${PROJECT_SOURCE_DIR}/src INTERFACE .)
target_include_directories(strict SYSTEM PRIVATE ${LIBFABRIC_INCLUDE_DIR})
set_target_properties(strict PROPERTIES CXX_VISIBILITY_PRESET default UNITY_BUILD OFF
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# A program that links these finds them in place of NVIDIA's, since they have the same names.
add_library(driver-double SHARED EXCLUDE_FROM_ALL doubles/cuda/driver.cpp doubles/cuda/pages.cpp doubles/cuda/work.cpp)
add_library(gpu-double SHARED EXCLUDE_FROM_ALL doubles/cuda/gdrcopy.cpp)
target_link_libraries(gpu-double PUBLIC driver-double)
target_link_options(gpu-double INTERFACE LINKER:--no-as-needed)
target_include_directories(gpu-double INTERFACE .)
set_target_properties(driver-double PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
set_target_properties(gpu-double PROPERTIES OUTPUT_NAME gdrapi SOVERSION 2)
set_target_properties(driver-double gpu-double PROPERTIES CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/double)

# The C++ API: one contract, on every kind of rail.
add_library(contract OBJECT EXCLUDE_FROM_ALL
  frontends/cxx/events_test.cpp frontends/cxx/gpu_test.cpp frontends/cxx/main.cpp frontends/cxx/model_test.cpp
  frontends/cxx/other_process.cpp frontends/cxx/pages_test.cpp frontends/cxx/peers_test.cpp
  frontends/cxx/promise_test.cpp frontends/cxx/rails_test.cpp frontends/cxx/refusals_test.cpp
  frontends/cxx/strangers_test.cpp frontends/cxx/tcp_test.cpp frontends/cxx/transfers_test.cpp)
target_include_directories(contract SYSTEM PRIVATE ${LIBFABRIC_INCLUDE_DIR})
target_link_libraries(contract PUBLIC farside-cxx farside-engine gpu-double GTest::gmock)
add_test_program(api-tests LINK contract)
add_test_program(outage-tests frontends/cxx/outages_test.cpp LINK farside-cxx farside-engine GTest::gmock_main)
add_test_program(strict-tests frontends/cxx/lost_rails_test.cpp frontends/cxx/strict_test.cpp LINK contract strict)
add_check(api.shm api-tests WITH FARSIDE_TRANSPORT=shm EXPECT_LARGE=cross_memory)
add_check(api.shm-software api-tests WITH FARSIDE_TRANSPORT=shm EXPECT_LARGE=software)
add_check(api.auto api-tests WITH FARSIDE_RAILS=lo EXPECT_LARGE=cross_memory)
add_check(api.tcp api-tests WITH ${on_tcp} EXPECT_LARGE=software)
add_check(api.outages ${script}/isolated ./outage-tests WITH FARSIDE_TRANSPORT=tcp)
add_check(api.net api-tests WITH ${on_net} EXPECT_LARGE=software)
add_check(api.rxm api-tests WITH ${on_rxm} EXPECT_LARGE=software DOUBLE_WITH_GDRCOPY=1)
add_check(api.udp api-tests WITH ${on_udp} EXPECT_LARGE=software)
foreach(rules verbs cxi prefix)
  add_check(api.${rules} strict-tests WITH ${on_strict} STRICT_RULES=${rules})
endforeach()

find_path(VALGRIND_INCLUDE_DIR valgrind/callgrind.h)
if(VALGRIND_INCLUDE_DIR AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT FARSIDE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test_program(small-gets rma/cost/small_gets.cpp ../frontends/cxx/recording.cpp ../frontends/cxx/stream.cpp
    LINK farside-engine)
  target_include_directories(small-gets PRIVATE ../frontends)
  add_check(cost ${CMAKE_CURRENT_SOURCE_DIR}/scripts/count-instructions ./small-gets 1500 WITH ${on_net})
else()
  add_check(cost sh -c "echo skipped: it needs Valgrind, and a release build for this machine && exit 77")
endif()

# OpenSHMEM, on every PE of a job.
add_test_program(shmem-tests
  frontends/shmem/active_sets_test.cpp frontends/shmem/atomics_test.cpp frontends/shmem/collectives_test.cpp
  frontends/shmem/contexts_test.cpp frontends/shmem/heap_test.cpp frontends/shmem/main.cpp
  frontends/shmem/memory_test.cpp frontends/shmem/model_test.cpp frontends/shmem/rma_test.cpp
  frontends/shmem/setup_test.cpp frontends/shmem/teams_test.cpp frontends/shmem/threads_test.cpp
  frontends/shmem/waits_test.cpp
  LINK farside-shmem GTest::gtest)
add_test_program(typed-inline frontends/shmem/every_routine.c LINK farside-shmem)
add_test_program(typed-calls frontends/shmem/every_routine.c LINK farside-shmem DEFINE FARSIDE_SHMEM_NO_INLINE)
add_test_program(generics frontends/shmem/every_routine.c LINK farside-shmem DEFINE GENERIC FARSIDE_SHMEM_NO_INLINE)
add_test_program(overloads frontends/shmem/every_routine_overloads.cpp LINK farside-shmem
  DEFINE GENERIC FARSIDE_SHMEM_NO_INLINE)

foreach(pes 1 2 3 8)
  add_job(shmem ${pes} ./shmem-tests --gtest_filter=-Threads.*)
  add_job(threads ${pes} ./shmem-tests threaded --gtest_filter=Threads.*:ActiveSets.*:Setup.*)
  foreach(program typed-inline typed-calls generics overloads)
    add_job(${program} ${pes} ./${program})
  endforeach()
  add_job(example ${pes} $<TARGET_FILE:heat>)
endforeach()
# With a core for each of more than 8 PEs, a sync has several rounds.
add_job(sync-in-rounds 11 -x FARSIDE_WAIT=spin ./shmem-tests --gtest_filter=Collectives.*:Reductions.*:Teams.Reused*)
add_job(sync-in-rounds 66 -x FARSIDE_WAIT=spin ./shmem-tests --gtest_filter=Collectives.Nobody*)

add_job(checked.shmem 3 ./shmem-tests --gtest_filter=-Threads.* WITH FARSIDE_CHECK=1)

# The same over the network: between all PEs, and then between hosts of two PEs each.
set(unthreaded ./shmem-tests --gtest_filter=-Threads.*)
set(threaded ./shmem-tests threaded --gtest_filter=Threads.*:ActiveSets.*:Setup.*)
add_job(tcp.shmem 3 ${unthreaded} WITH ${on_tcp} EXPECT_SHARING=1)
add_job(tcp.threads 2 ${threaded} WITH ${on_tcp} EXPECT_SHARING=1)
add_job(tcp.typed 2 ./typed-inline WITH ${on_tcp})
add_job(net.shmem 3 ${unthreaded} WITH ${on_net} EXPECT_SHARING=1)
add_job(udp.example 3 $<TARGET_FILE:heat> WITH ${on_udp})
add_job(cxi.typed 2 ./typed-calls WITH ${on_strict} STRICT_RULES=cxi)
add_check(two-hosts.shmem ${script}/isolated ${script}/two-hosts ${script}/across aabb ${unthreaded}
  WITH EXPECT_SHARING=2)
# To Hydra these are five nodes, over which it deals the PEs unevenly, and then starts again.
add_check(five-nodes.collectives ${script}/isolated mpiexec.hydra -launcher fork -iface lo
  -hosts a:1,b:2,c:1,d:1,e:2 -n 9 ./shmem-tests --gtest_filter=Collectives.*:Reductions.*:ActiveSets.*)

# Whole jobs and the commands, as a user sees them.
add_test_program(scenarios job/scenarios.c LINK farside-shmem Threads::Threads DEFINE _GNU_SOURCE)
add_test_program(network-scenarios job/network_scenarios.c LINK farside-shmem DEFINE _GNU_SOURCE)
add_test_program(traffic job/traffic.c LINK farside-shmem)
add_test_program(mistakes job/mistakes.c LINK farside-shmem)
target_compile_options(mistakes PRIVATE -g)
set_target_properties(mistakes PROPERTIES UNITY_BUILD OFF) # addr2line 2.40 misnames included files
add_library(profiler OBJECT EXCLUDE_FROM_ALL tools/profiler.c)
target_link_libraries(profiler PRIVATE farside-shmem)
add_dependencies(test-programs profiler)
add_test_program(job-tests
  job/bad_input_test.cpp tools/check_test.cpp job/diagnoses_test.cpp job/ending_test.cpp tools/launcher_test.cpp
  job/layouts_test.cpp job/network_test.cpp job/shell.cpp tools/toolchain_test.cpp
  job/races/generated_races_test.cpp tools/job_scripts_test.cpp job/memory_checkers_test.cpp job/races/races_test.cpp
  LINK farside-engine GTest::gmock_main nlohmann_json::nlohmann_json)
# Optimising these two would take far longer than running them.
target_compile_options(job-tests PRIVATE -O0)
target_compile_options(unit-tests PRIVATE -O0)
foreach(suite BadInput Ending Launcher Processes Toolchain)
  add_check(jobs.${suite} job-tests --gtest_filter=${suite}.*)
endforeach()
foreach(suite Checks ClusterCheck Commands DeadEnds GeneratedRaces Hosts JobScripts Launchers Layouts MemoryCheckers
    Network Races Status Traffic)
  add_check(jobs.${suite} ${script}/isolated ./job-tests --gtest_filter=${suite}.*)
endforeach()

add_check(faults.tcp ${script}/soak ./traffic 0 11)
add_check(faults.net ${script}/soak ./traffic 0 11 WITH FI_PROVIDER=tcp,net)

include(frontends/nccl/tests.cmake)
if(with_mpi)
  include(frontends/armci/tests.cmake)
endif()
include(frontends/nvshmem/tests.cmake)
include(frontends/python/tests.cmake)
include(transport/efa/tests.cmake)
include(install/tests.cmake)
include(docs/tests.cmake)

# The tests above compile this one themselves, with each MPI. It is here for the lint.
find_path(MPICH_INCLUDE_DIR mpi.h PATH_SUFFIXES mpich)
if(MPICH_INCLUDE_DIR)
  add_library(hybrid OBJECT EXCLUDE_FROM_ALL job/hybrid.c)
  target_include_directories(hybrid SYSTEM PRIVATE ${MPICH_INCLUDE_DIR})
  target_link_libraries(hybrid PRIVATE farside-shmem)
  add_dependencies(test-programs hybrid)
endif()

# Only Clang links these: see the fuzz preset. Other builds check that they compile.
if(FARSIDE_SANITIZE MATCHES fuzzer)
  foreach(decoder key address message nccl_message)
    add_test_program(fuzz-${decoder} fuzz/decoders.cpp
      LINK farside-engine DEFINE FUZZ=${decoder})
    target_include_directories(fuzz-${decoder} PRIVATE ../frontends)
    target_link_options(fuzz-${decoder} PRIVATE -fsanitize=fuzzer)
  endforeach()
  add_test_program(fuzz-connections fuzz/connections.cpp LINK farside-engine)
  target_link_options(fuzz-connections PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzz-sources OBJECT EXCLUDE_FROM_ALL fuzz/connections.cpp fuzz/decoders.cpp)
  set_target_properties(fuzz-sources PROPERTIES UNITY_BUILD OFF)
  target_compile_definitions(fuzz-sources PRIVATE FUZZ=key)
  target_include_directories(fuzz-sources PRIVATE ../frontends)
  target_link_libraries(fuzz-sources PRIVATE farside-engine)
  add_dependencies(test-programs fuzz-sources)
endif()
