#pragma once

namespace mini_agent {

// What a tool's calls may do, which tells undo how to watch them. More may be added at the end.
enum class Effects {
    anything,  // the working folder is scanned before and after each call, and Undone::lasting_calls has it
    reads,     // they change nothing
    records,   // they change things only through write, edit or a sub-agent, to which they pass the context
};

}  // namespace mini_agent
