cmake_minimum_required(VERSION 3.18)
project(consumer C)

if(SOURCE)
  add_subdirectory("${SOURCE}" mini_agent)
else()
  find_package(mini_agent REQUIRED COMPONENTS c)
endif()

add_executable(consumer ../manual.c)
target_link_libraries(consumer PRIVATE mini_agent::c)
