// A host that has included Qt and X11 first. It is only compiled.
#define emit
#define signals public
#define slots
#define foreach Q_FOREACH
#define forever for (;;)
#define None 0L
#define Status int
#define Bool int
#define Success 0
#define Always 2
#define True 1
#define False 0

#define MINI_AGENT_IMPLEMENTATION
#include "mini_agent.hpp"

static_assert(None == Success, "the host gets its macros back");
