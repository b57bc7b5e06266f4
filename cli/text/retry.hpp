// A retry in words, for the terminal and for editors.
#pragma once

#include <iomanip>

#include "text.hpp"

// Such as "Retry 2 in 1.5 s".
inline std::string retry_heading(const ma::Retry& retry) {
    std::ostringstream text;
    text << "Retry " << retry.attempt << " in " << std::fixed << std::setprecision(1) << retry.delay << " s";
    return text.str();
}
