#define DOCTEST_CONFIG_IMPLEMENT
#include "support.hpp"

int main(int argc, char** argv) {
    // The journal and spare copies must not go to the real state folder.
    const TempDir state;
    const ScopedVariable on_posix("XDG_STATE_HOME", state.path().u8string());
    const ScopedVariable on_windows("LOCALAPPDATA", state.path().u8string());
    return doctest::Context(argc, argv).run();
}
