// What the fuzz targets share. They reach into the implementation, as no socket or file should slow them
// down.
#pragma once

#define MINI_AGENT_IMPLEMENTATION
#include "mini_agent.hpp"

namespace ma = mini_agent;

inline void require(bool holds) {
    if (!holds) std::abort();
}

// The history must give a body that the strict parser takes.
inline void require_sendable(const std::vector<ma::Message>& messages) {
    require(ma::Json::accept(ma::detail::BodyWriter()
                                 .write(ma::detail::repair_history(messages, "m"), ma::Json::object(),
                                        ma::detail::cache_mark({}, false))
                                 .body));
}
