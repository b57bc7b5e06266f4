// Assertions, for what cannot happen unless the library has a bug. Bad input is an error, never an assertion.
// Our tests define MINI_AGENT_DETAIL_ASSERTIONS. In a user's build the condition is compiled, but not run.
#pragma once

#include <cassert>

#if defined(MINI_AGENT_DETAIL_ASSERTIONS) && defined(NDEBUG)
#error "NDEBUG would turn the assertions off again."
#elif defined(MINI_AGENT_DETAIL_ASSERTIONS)
#define MINI_AGENT_DETAIL_ASSERT(condition) assert(condition)
#else
#define MINI_AGENT_DETAIL_ASSERT(condition) static_cast<void>(false && (condition))
#endif
