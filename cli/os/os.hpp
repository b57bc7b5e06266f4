// The part of the command line that differs between systems.
#pragma once

#ifdef _WIN32
#include "windows/keyboard.hpp"
#include "windows/signals.hpp"
#include "windows/streams.hpp"
#else
#include "posix/keyboard.hpp"
#include "posix/signals.hpp"
#include "posix/streams.hpp"
#endif
