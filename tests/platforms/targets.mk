# Builds for other systems and compilers. tests/targets.mk includes this.

.PHONY: platform-tools test-windows windows-programs test-compilers test-static lint-windows

CONDA_windows = --platform win-64 openssl=3 m2-bash
CONDA_macos = --platform osx-arm64 openssl=3
CONDA_zig = zig=0.15
CONDA_gcc = gxx_linux-64=16.2 openssl=4
CONDA_powershell = powershell=7
CONDA_actionlint = actionlint
$(CONDA)/windows: export CONDA_OVERRIDE_WIN = 10
$(CONDA)/macos: export CONDA_OVERRIDE_OSX = 13

# The headers that are the same everywhere, without Linux's beside them.
PORTABLE = $(abspath build/portable)
$(PORTABLE): | $(CONDA)/newest test-tools
	rm -rf $@.new && mkdir -p $@.new/include $@.new/share
	cp -R $(addprefix $(CONDA)/newest/include/,httplib.h nlohmann) /usr/include/doctest $@.new/include
	cp -R $(CONDA)/newest/share/cmake $@.new/share
	mv $@.new $@

MINGW = x86_64-w64-mingw32-g++-posix
platform-tools: | $(PORTABLE) $(STATIC_DEPS)/include/httplib.h \
    $(addprefix $(CONDA)/,windows macos zig gcc powershell actionlint)
	@$(REQUIRE) cmake:cmake $(MINGW):g++-mingw-w64-x86-64-posix wine:wine /usr/lib/wine/wine64:wine64 ld.lld:lld \
	    llvm-ar:llvm /usr/lib/wine/wine64-preloader:wine64-preloader

WINDOWS = $(abspath $(CONDA)/windows/Library)
WINDOWS_FLAGS = -std=c++17 -I. -isystem $(PORTABLE)/include -isystem $(WINDOWS)/include
# The tools of mingw take minutes over many small functions. -Og leaves fewer, and LLVM archives and links them.
build/windows/Makefile: | platform-tools
	rm -rf $(@D) && mkdir -p $(@D)/linker
	printf '#!/bin/sh\nexec ld.lld "$$@"\n' >$(@D)/linker/collect2 && chmod +x $(@D)/linker/collect2
	cmake -S . -B $(@D) -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_CXX_COMPILER=$(MINGW) -DMINI_AGENT_TESTS=ON \
	    -DCMAKE_BUILD_TYPE=None \
	    -DCMAKE_AR="$$(command -v llvm-ar)" -DCMAKE_RANLIB="$$(command -v llvm-ranlib)" \
	    -DCMAKE_CXX_FLAGS="-Og $(WARNINGS)" -DCMAKE_EXE_LINKER_FLAGS="-static -B$(abspath $(@D))/linker" \
	    -DCMAKE_C_COMPILER=$(subst g++,gcc,$(MINGW)) -DCMAKE_C_FLAGS="$(WARNINGS)" \
	    -DCMAKE_SHARED_LINKER_FLAGS="-static -B$(abspath $(@D))/linker" \
	    -DCMAKE_FIND_ROOT_PATH="$(PORTABLE);$(WINDOWS)" -DCMAKE_PREFIX_PATH=/ -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY \
	    -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY
windows-programs: build/windows/Makefile
	$(MAKE) -s -C $(<D)

PLATFORM_TEST = cd tests && CONDA="$(abspath $(CONDA))" PORTABLE="$(PORTABLE)" WARNINGS="$(WARNINGS)" $(UNITTEST)
test-windows: windows-programs
	$(PLATFORM_TEST) $(or $(WINE_TESTS),platforms.test_wine)

test-compilers: $(BUILD)/mini-agent | platform-tools
	$(PLATFORM_TEST) $(or $(COMPILERS),platforms.test_compilers)

# In namespaces of its own, the test may change its root and serve names on port 53.
OWN_NETWORK = bwrap --dev-bind / / --unshare-user --uid 0 --unshare-net --cap-add ALL
test-static: static
	@$(REQUIRE) python3:python3 openssl:openssl bwrap:bubblewrap
	@if $(OWN_NETWORK) true; then \
	    cd tests && BUILD="$(abspath build/static)" $(OWN_NETWORK) python3 -B -m unittest platforms.test_static; \
	else echo "Skipped: bubblewrap cannot make the namespaces here."; fi

# All that is only for Windows, as one file. Clang does not find the headers of Debian's mingw by itself.
lint-windows: | lint-tools platform-tools
	@printf '#include "%s"  // NOLINT(bugprone-suspicious-include)\n' \
	    $(abspath $(wildcard tests/windows/*.cpp) tests/support/system.cpp cli/os/os.hpp) >build/windows.cpp
	$(CLANG_TIDY) build/windows.cpp tests/platforms/helper.cpp -- $(WINDOWS_FLAGS) \
	    --target=x86_64-w64-mingw32 -DMINI_AGENT_IMPLEMENTATION -DWIN32_LEAN_AND_MEAN -DNOMINMAX -nostdinc++ \
	    $$($(MINGW) -x c++ -E -v /dev/null 2>&1 | sed -n 's|^ \(/.*/c++.*\)|-isystem \1|p')
