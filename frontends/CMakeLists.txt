function(add_front_end name folder)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE sources)
  add_library(${name} SHARED ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/frontends
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  target_link_libraries(${name} PRIVATE farside-engine)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/exports.map)
  # nodelete: service threads, and fork and signal handlers, must outlive a dlclose.
  target_link_options(${name} PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,nodelete)
  set_target_properties(${name} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
endfunction()

# Its host opens it by that name, and learns the version from its symbols.
function(name_as_plugin target name)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
  set_property(TARGET ${target} PROPERTY VERSION)
  set_property(TARGET ${target} PROPERTY SOVERSION)
endfunction()

# Other projects link it as farside::NAME.
function(publish target name)
  add_library(farside::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
endfunction()

# The build folder is usable in place, so it gets the headers too.
function(copy_headers from to)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${from} ${from}/*.h ${from}/*.hpp)
  list(FILTER headers EXCLUDE REGEX "^armci/")
  foreach(header IN LISTS headers)
    configure_file(${from}/${header} ${to}/${header} COPYONLY)
  endforeach()
endfunction()

# The NIXL plugin and the Python package each have their own copy of the C++ API, and so need no other file.
add_library(farside-cxx-objects OBJECT
  cxx/engine.cpp cxx/events.cpp cxx/lists.cpp cxx/pages.cpp cxx/recording.cpp cxx/stream.cpp)
target_include_directories(farside-cxx-objects PUBLIC .)
target_link_libraries(farside-cxx-objects PUBLIC farside-engine)

add_front_end(farside-nixl nixl backend.cpp plugin.cpp transfers.cpp)
target_link_libraries(farside-nixl PRIVATE farside-cxx-objects)
name_as_plugin(farside-nixl plugin_FARSIDE)
set_target_properties(farside-nixl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/farside/nixl)

if(with_python)
  add_subdirectory(python)
endif()
if(SKBUILD)
  return()
endif()

add_front_end(farside-cxx cxx)
target_link_libraries(farside-cxx PRIVATE farside-cxx-objects)
set_target_properties(farside-cxx PROPERTIES OUTPUT_NAME farside)
target_compile_features(farside-cxx INTERFACE cxx_std_20)
publish(farside-cxx farside)

add_front_end(farside-shmem shmem
  active_sets.cpp checks.cpp handles.cpp process.cpp races.cpp source_watch.cpp window.cpp
  routines/atomics.cpp routines/collectives.cpp routines/contexts.cpp routines/heap.cpp routines/pure_calls.c
  routines/rma.cpp routines/setup.cpp routines/teams.cpp routines/waits.cpp ../../src/job/lifecycle/forked_globals.cpp)
target_link_libraries(farside-shmem PRIVATE farside-lifecycle farside-fork)
set_target_properties(farside-shmem PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(shmem/routines/pure_calls.c PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
publish(farside-shmem shmem)

copy_headers(${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include)

add_subdirectory(races)

add_front_end(farside-nccl nccl
  devices.cpp loopback.cpp network.cpp plugin.cpp protocols.cpp topology.cpp
  messaging/contact.cpp messaging/dispatcher.cpp messaging/link.cpp
  two_sided/connection.cpp two_sided/exports.cpp two_sided/handshake.cpp two_sided/receiver.cpp two_sided/sender.cpp
  one_sided/contexts.cpp one_sided/exports.cpp one_sided/group.cpp)
set_target_properties(farside-nccl PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
name_as_plugin(farside-nccl nccl-net-farside)

add_subdirectory(nvshmem)

if(with_mpi)
  add_subdirectory(armci)
else()
  message(STATUS "No ARMCI: it needs MPI")
endif()
