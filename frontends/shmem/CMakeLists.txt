add_library(farside-shmem SHARED
  active_sets.cpp atomics.cpp collectives.cpp contexts.cpp ending.cpp handles.cpp heap.cpp
  process.cpp rma.cpp setup.cpp teams.cpp waits.cpp window.cpp)
target_include_directories(farside-shmem PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ..)
target_link_libraries(farside-shmem PRIVATE farside-engine)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# nodelete: the fork and signal handlers must outlive a dlclose.
target_link_options(farside-shmem PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,nodelete)
set_target_properties(farside-shmem PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})

# The build folder is usable in place, so it gets the headers too.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/include/*.h)
foreach(header IN LISTS headers)
  configure_file(${PROJECT_SOURCE_DIR}/${header} ${PROJECT_BINARY_DIR}/${header} COPYONLY)
endforeach()
