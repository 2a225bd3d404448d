# A user's project. It takes Farside from REPOSITORY, or else from the system.
cmake_minimum_required(VERSION 3.25)
project(User C CXX)
set(examples ${CMAKE_CURRENT_SOURCE_DIR}/../../../examples)
enable_testing()

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(farside GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(farside)
else()
  find_package(farside 0.1 REQUIRED COMPONENTS ${PARTS})
endif()

add_executable(heat ${examples}/heat.c)
target_link_libraries(heat PRIVATE farside::shmem m)
add_test(NAME heat COMMAND farside::oshrun -n 3 $<TARGET_FILE:heat>)

if(farside IN_LIST PARTS)
  add_executable(cache_pages ${examples}/cache_pages.cpp)
  target_link_libraries(cache_pages PRIVATE farside::farside)
  add_test(NAME cache_pages COMMAND sh -c "./cache_pages decode . & ./cache_pages prefill . && wait $!")
endif()

if(armci IN_LIST PARTS)
  add_executable(task_counter ${examples}/task_counter.c)
  target_link_libraries(task_counter PRIVATE farside::armci)
  add_test(NAME task_counter COMMAND ${MPIEXEC_EXECUTABLE} -n 3 ./task_counter)
endif()

if(nvshmem IN_LIST PARTS)
  add_executable(needs_gpu needs_gpu.cpp)
  target_link_libraries(needs_gpu PRIVATE farside::nvshmem)

  # As a project that was written for NVIDIA's library does.
  find_package(NVSHMEM 3 REQUIRED)
  add_executable(drop_in needs_gpu.cpp)
  target_link_libraries(drop_in PRIVATE nvshmem::nvshmem_host nvshmem::nvshmem_device CUDA::cudart_static)
  target_compile_options(drop_in PRIVATE "SHELL:-include host/nvshmem_api.h" "SHELL:-include device_host/nvshmem_types.h")

  foreach(program needs_gpu drop_in)
    add_test(NAME ${program} COMMAND ${program})
    set_tests_properties(${program} PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=
      PASS_REGULAR_EXPRESSION "nvshmem_init: (this needs NVIDIA's driver|CUDA cannot start)")
  endforeach()
endif()
