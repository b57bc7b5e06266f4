# Installed in PREFIX/lib/cmake/mini_agent.
get_filename_component(mini_agent_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

find_library(MINI_AGENT_C_LIBRARY NAMES mini_agent mini_agent_c PATHS "${mini_agent_PREFIX}/lib" NO_DEFAULT_PATH)
if(MINI_AGENT_C_LIBRARY AND NOT TARGET mini_agent::c)
  add_library(mini_agent::c UNKNOWN IMPORTED)
  set_target_properties(mini_agent::c PROPERTIES IMPORTED_LOCATION "${MINI_AGENT_C_LIBRARY}"
                        INTERFACE_INCLUDE_DIRECTORIES "${mini_agent_PREFIX}/include")
endif()

# With COMPONENTS c, the host needs neither a C++ compiler nor the header's dependencies.
if(mini_agent_FIND_COMPONENTS STREQUAL "c")
  if(NOT MINI_AGENT_C_LIBRARY)
    set(mini_agent_FOUND FALSE)
    set(mini_agent_NOT_FOUND_MESSAGE "The C library is not installed in ${mini_agent_PREFIX}/lib.")
  endif()
elseif(NOT TARGET mini_agent::mini_agent)
  include("${CMAKE_CURRENT_LIST_DIR}/mini_agentTarget.cmake")
  mini_agent_add_target("${mini_agent_PREFIX}/include" "${mini_agent_PREFIX}/share/mini_agent/mini_agent.cpp")
endif()
