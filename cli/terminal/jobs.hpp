// Telling the user of background jobs that end with the program.
#pragma once

#include "screen.hpp"

inline void end_jobs_of(ma::Workspace& workspace) {
    for (const std::string& command : workspace.end_jobs()) warn("Ended the background job of: " + command);
}
