function(add_front_end name folder)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE sources)
  add_library(${name} SHARED ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
  target_link_libraries(${name} PRIVATE farside-engine)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/exports.map)
  # nodelete: service threads, and fork and signal handlers, must outlive a dlclose.
  target_link_options(${name} PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,nodelete)
  set_target_properties(${name} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
endfunction()

add_front_end(farside-cxx cxx engine.cpp recording.cpp stream.cpp)
set_target_properties(farside-cxx PROPERTIES OUTPUT_NAME farside)

add_front_end(farside-shmem shmem
  active_sets.cpp atomics.cpp call.cpp checks.cpp collectives.cpp contexts.cpp ending.cpp handles.cpp
  heap.cpp process.cpp rma.cpp setup.cpp source_watch.cpp teams.cpp waits.cpp window.cpp)

# The build folder is usable in place, so it gets the headers too.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/include/*.h ${PROJECT_SOURCE_DIR}/include/*.hpp)
foreach(header IN LISTS headers)
  configure_file(${PROJECT_SOURCE_DIR}/${header} ${PROJECT_BINARY_DIR}/${header} COPYONLY)
endforeach()
