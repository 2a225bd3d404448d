set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(heat heat.c)
target_link_libraries(heat PRIVATE farside::shmem m)

add_executable(cache_pages cache_pages.cpp)
target_link_libraries(cache_pages PRIVATE farside::farside)

if(with_mpi)
  add_executable(task_counter task_counter.c)
  target_link_libraries(task_counter PRIVATE farside::armci)
endif()

if(TARGET farside::nvshmem)
  foreach(example ring moe_dispatch)
    add_executable(${example} EXCLUDE_FROM_ALL ${example}.cu)
    target_link_libraries(${example} PRIVATE farside::nvshmem)
  endforeach()
endif()
