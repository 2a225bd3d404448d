set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_compile_definitions(SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}")

# The test programs are not part of the default build, so the first test builds them.
add_custom_target(test-programs)
add_dependencies(test-programs farside farside-bench heat bench-sources)
add_test(NAME build COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target test-programs)
set_tests_properties(build PROPERTIES FIXTURES_SETUP built TIMEOUT 1500)

function(add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LINK;DEFINE")
  add_executable(${name} EXCLUDE_FROM_ALL ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  target_compile_definitions(${name} PRIVATE ${arg_DEFINE})
  add_dependencies(test-programs ${name})
endfunction()

function(add_check name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED built ENVIRONMENT RC_PARAMS=seed=1)
endfunction()

function(add_job name pes)
  add_check(${name}.${pes} ${PROJECT_BINARY_DIR}/bin/oshrun -n ${pes} ${ARGN})
endfunction()

# The engine's parts, in one process.
add_test_program(unit-tests
  unit/base_test.cpp unit/copy_test.cpp unit/line_merger_test.cpp unit/pe_range_test.cpp
  unit/range_allocator_test.cpp unit/reduce_kernels_test.cpp
  LINK farside-launcher GTest::gmock_main ${RAPIDCHECK_LIBRARY})
add_check(unit unit-tests)

# OpenSHMEM, on every PE of a job.
add_test_program(shmem-tests
  shmem/active_sets_test.cpp shmem/atomics_test.cpp shmem/collectives_test.cpp
  shmem/contexts_test.cpp shmem/heap_test.cpp shmem/main.cpp shmem/memory_test.cpp
  shmem/rma_test.cpp shmem/setup_test.cpp shmem/teams_test.cpp shmem/threads_test.cpp
  shmem/waits_test.cpp
  LINK farside-shmem GTest::gtest)
add_test_program(typed-inline shmem/every_routine.c LINK farside-shmem)
add_test_program(typed-calls shmem/every_routine.c LINK farside-shmem DEFINE FARSIDE_SHMEM_NO_INLINE)
add_test_program(generics shmem/every_routine.c LINK farside-shmem DEFINE GENERIC FARSIDE_SHMEM_NO_INLINE)
add_test_program(overloads shmem/every_routine_overloads.cpp LINK farside-shmem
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

# Whole jobs and the commands, as a user sees them.
add_test_program(scenarios jobs/scenarios.c LINK farside-shmem Threads::Threads DEFINE _GNU_SOURCE)
add_library(profiler OBJECT EXCLUDE_FROM_ALL jobs/profiler.c)
target_link_libraries(profiler PRIVATE farside-shmem)
add_dependencies(test-programs profiler)
add_test_program(job-tests
  jobs/bad_input_test.cpp jobs/ending_test.cpp jobs/launcher_test.cpp jobs/shell.cpp
  jobs/toolchain_test.cpp
  LINK farside-engine GTest::gmock_main nlohmann_json::nlohmann_json)
foreach(suite BadInput Ending Launcher Processes Toolchain)
  add_check(jobs.${suite} job-tests --gtest_filter=${suite}.*)
endforeach()
