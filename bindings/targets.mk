# The C library and the Python package. The Makefile includes this.

.PHONY: bindings install-c wheel

# It rises only if a program that was linked against an earlier library would no longer work.
ABI = 0
ifeq ($(shell uname),Darwin)
C_LIBRARY = libmini_agent.dylib
VERSIONED = libmini_agent.$(ABI).dylib
SHARED = -dynamiclib -install_name @rpath/$(VERSIONED) -current_version $(VERSION) '-Wl,-exported_symbol,_mini_agent_*'
BESIDE = @loader_path
else
C_LIBRARY = libmini_agent.so
VERSIONED = libmini_agent.so.$(ABI)
SHARED = -shared -Wl,-soname,$(VERSIONED) -Wl,--version-script=bindings/c/exports.map
BESIDE = '$$ORIGIN'
endif

bindings: $(BUILD)/$(C_LIBRARY) $(BUILD)/example-c

$(BUILD)/bindings/c/mini_agent.o: private COMPILE += $(SHAREABLE)
$(BUILD)/$(VERSIONED): $(LIBRARY) $(BUILD)/bindings/c/mini_agent.o bindings/c/exports.map
	$(LINK) $(SHARED)
$(BUILD)/$(C_LIBRARY): $(BUILD)/$(VERSIONED)
	ln -sf $(VERSIONED) $@

$(BUILD)/%.o: %.c $(BUILD)/settings
	@mkdir -p $(@D)
	$(CC) -std=c99 -Ibindings/c $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# The C++ compiler links, as it knows what the library's flags need, such as a sanitizer's runtime.
LINK_C = $(CXX) $(CXXFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) -L$(BUILD) -lmini_agent -Wl,-rpath,$(BESIDE)
$(BUILD)/example-c: $(BUILD)/bindings/c/example.o $(BUILD)/$(C_LIBRARY)
	$(LINK_C)

install-c: $(BUILD)/$(C_LIBRARY)
	mkdir -p $(addprefix "$(DESTDIR)$(PREFIX)"/,include lib/pkgconfig)
	install -m 644 bindings/c/mini_agent.h "$(DESTDIR)$(PREFIX)/include"
	install -m 755 $(BUILD)/$(VERSIONED) "$(DESTDIR)$(PREFIX)/lib"
	ln -sf $(VERSIONED) "$(DESTDIR)$(PREFIX)/lib/$(C_LIBRARY)"
	printf '%s\n' 'prefix=$(PREFIX)' 'Name: libmini_agent' 'Description: The C library of mini_agent' \
	    'Version: $(VERSION)' 'Cflags: -I$${prefix}/include' 'Libs: -L$${prefix}/lib -lmini_agent' \
	    >"$(DESTDIR)$(PREFIX)/lib/pkgconfig/libmini_agent.pc"

# A Python environment in the target's folder, with the packages of the first prerequisite.
MAKE_VENV = { python3 -m venv $(@D) || { scripts/install-packages python3-venv && python3 -m venv $(@D); }; } && \
    $(@D)/bin/pip install -q -r $<

WHEEL_TOOLS = $(abspath build/wheel-tools)
$(WHEEL_TOOLS)/complete: bindings/python/requirements.txt | $(BUILD)/settings
	@$(REQUIRE) python3:python3 cmake:cmake
	$(MAKE_VENV)
	touch $@

# auditwheel copies OpenSSL and httplib into the wheel, so that it needs no package of the system.
wheel: $(BUILD)/wheel/complete
$(BUILD)/wheel/complete: $(WHEEL_TOOLS)/complete mini_agent.hpp pyproject.toml CMakeLists.txt \
    $(wildcard cmake/* bindings/c/* bindings/python/mini_agent/*.py)
	rm -rf $(@D)
	$(WHEEL_TOOLS)/bin/pip wheel -q --no-deps --no-build-isolation -C build-dir=$(BUILD)/wheel-cmake -w $(@D)/plain .
	PATH="$(WHEEL_TOOLS)/bin:$$PATH" auditwheel repair -w $(@D) $(@D)/plain/*.whl
	rm -r $(@D)/plain && touch $@
