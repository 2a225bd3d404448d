add_executable(heat heat.c)
target_link_libraries(heat PRIVATE farside-shmem m)
set_target_properties(heat PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
