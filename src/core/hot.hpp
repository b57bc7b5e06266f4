// Marks one of the few functions that run for each byte, line or event.
//
// Nearly all of the library is cold, so it is best compiled with -Os, which takes much less time than -O2.
// But then g++ neither vectorises nor inlines a string_view's members, so these functions are optimised for
// speed all the same. Clang's -Os does both by itself.
#pragma once

#if defined(__OPTIMIZE_SIZE__) && defined(__GNUC__) && !defined(__clang__)
#define MINI_AGENT_DETAIL_HOT __attribute__((optimize("O2")))
#else
#define MINI_AGENT_DETAIL_HOT
#endif
