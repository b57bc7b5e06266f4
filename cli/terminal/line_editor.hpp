// The line editor of this build.
#pragma once

#ifdef MINI_AGENT_CLI_READLINE
#include "readline_editor.hpp"
using LineEditor = ReadlineEditor;
#else
#include "plain_editor.hpp"
using LineEditor = PlainEditor;
#endif
