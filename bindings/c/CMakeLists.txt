# Defines mini_agent::c, the C library.
add_library(mini_agent_c SHARED mini_agent.cpp)
add_library(mini_agent::c ALIAS mini_agent_c)
target_link_libraries(mini_agent_c PRIVATE mini_agent::mini_agent)
target_include_directories(mini_agent_c INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
# The name for an import library differs, as the C++ target's static library has the plain one.
set_target_properties(mini_agent_c PROPERTIES PREFIX lib OUTPUT_NAME mini_agent ARCHIVE_OUTPUT_NAME mini_agent_c
                      CXX_VISIBILITY_PRESET hidden)

if(MSVC)
  target_compile_options(mini_agent_c PRIVATE /EHsc)
else()
  target_compile_options(mini_agent_c PRIVATE -fexceptions)
endif()
if(APPLE)
  target_link_options(mini_agent_c PRIVATE "LINKER:-exported_symbol,_mini_agent_*")
elseif(NOT WIN32)
  target_link_options(mini_agent_c PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
endif()

if(SKBUILD)
  # In the Python package it is one file beside the modules.
  install(TARGETS mini_agent_c LIBRARY DESTINATION mini_agent RUNTIME DESTINATION mini_agent)
else()
  # As ABI in bindings/targets.mk.
  set_target_properties(mini_agent_c PROPERTIES SOVERSION 0)
endif()
