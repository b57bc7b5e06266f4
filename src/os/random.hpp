#pragma once

#include <string>

namespace mini_agent::detail {

// Twelve random hex digits.
std::string random_id();

}  // namespace mini_agent::detail
