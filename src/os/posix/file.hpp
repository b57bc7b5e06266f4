// What the POSIX sources know about a File, beyond os/file.hpp.
#pragma once

#include <sys/stat.h>

#include "os/file.hpp"

namespace mini_agent::detail {

struct stat status_of(const File& file);

}  // namespace mini_agent::detail
