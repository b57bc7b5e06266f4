// What the implementation needs from the compiler and the system.
#pragma once

#if !defined(__cpp_exceptions) && !defined(_CPPUNWIND)
#error "The file that defines MINI_AGENT_IMPLEMENTATION needs exceptions: compile that one with -fexceptions."
#elif defined(MINI_AGENT_NO_HTTP)
#define MINI_AGENT_DETAIL_CAN_IMPLEMENT
#elif !__has_include(<openssl/opensslv.h>)
#error "mini_agent needs OpenSSL 3: install libssl-dev, and link with -lssl -lcrypto."
#elif !defined(MINI_AGENT_DETAIL_BUNDLED) && !__has_include(<httplib.h>)
#error "mini_agent needs cpp-httplib 0.11.4 or later: install libcpp-httplib-dev, or use the bundle."
#elif !defined(MINI_AGENT_DETAIL_BUNDLED) && defined(MINI_AGENT_PRIVATE_HTTPLIB) && \
    defined(CPPHTTPLIB_VERSION)
#error "With MINI_AGENT_PRIVATE_HTTPLIB, put the implementation in a file that does not include httplib.h."
#else
#include <openssl/opensslv.h>
#if OPENSSL_VERSION_NUMBER < 0x30000000L
#error "mini_agent needs OpenSSL 3 or later: install a newer libssl-dev."
#else

#if defined(MINI_AGENT_DETAIL_BUNDLED)
// The bundle has a renamed httplib here.
#elif defined(MINI_AGENT_PRIVATE_HTTPLIB)
#define httplib mini_agent_httplib
#include <httplib.h>
#undef httplib
#elif defined(CPPHTTPLIB_VERSION) || defined(CPPHTTPLIB_OPENSSL_SUPPORT) || \
    defined(MINI_AGENT_DETAIL_HTTPLIB_CONFIGURED)
#include <httplib.h>
#else
// The macro changes the layout of httplib's classes, and compiled packages are built with it.
#define CPPHTTPLIB_OPENSSL_SUPPORT
#include <httplib.h>
#undef CPPHTTPLIB_OPENSSL_SUPPORT
#endif

// The oldest versions of httplib have no version string. net/httplib.hpp compares that of the others.
#if !defined(MINI_AGENT_DETAIL_BUNDLED) && !defined(CPPHTTPLIB_VERSION)
#error "mini_agent needs cpp-httplib 0.11.4 or later: install a newer libcpp-httplib-dev, or use the bundle."
#else
#define MINI_AGENT_DETAIL_CAN_IMPLEMENT

#endif
#endif
#endif
