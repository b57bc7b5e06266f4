# Targets: see README.md for users and AGENTS.md for contributors.
# Settings: DEPS_PREFIX (where the dependencies are), BUILD, CXX, CXXFLAGS, CC, CFLAGS, CPPFLAGS, LDFLAGS, PREFIX,
# DESTDIR, READLINE (0 builds the command line without GNU readline).

BUILD ?= build
# Nearly all of the code is cold, so -Os costs little speed; see src/core/hot.hpp. With these flags, g++ also leaves out
# passes that take a fifth of its time and gain next to nothing here. Other compilers refuse them, and go without.
QUICKER = -fno-tree-pta -fno-tree-vrp -fno-tree-pre -fno-code-hoisting -fno-gcse -fno-thread-jumps -fno-ipa-modref \
    -fno-schedule-insns2 --param=max-inline-insns-size=1
CXXFLAGS ?= -Os -DNDEBUG $(shell $(CXX) -Werror $(QUICKER) -fsyntax-only -x c++ /dev/null 2>/dev/null && echo $(QUICKER))
CFLAGS ?= -Os
PREFIX ?= /usr/local
# What macOS has under the name readline is another library.
READLINE ?= $(if $(filter Darwin,$(shell uname)),0,1)
WARNINGS ?= -Wall -Wextra -Wpedantic -Wshadow -Wconversion
VERSION := $(shell sed -n 's/^.define MINI_AGENT_VERSION "\(.*\)"/\1/p' mini_agent.hpp)

COMPILE = $(CXX) -std=c++17 -I. @$(BUILD)/compile.flags $(WARNINGS) $(CPPFLAGS) $(CXXFLAGS)
LINK = $(CXX) $(CXXFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) @$(BUILD)/link.flags
REQUIRE = CXX="$(CXX)" CPPFLAGS="@$(BUILD)/compile.flags $(CPPFLAGS)" scripts/require
LIBRARY = $(BUILD)/mini_agent.o
RECIPES = $(addprefix $(BUILD)/,demo reviewer sandbox assistant hub analyst)

.PHONY: all run demo recipes recipe-packages readline static header bundle install dist clean FORCE
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/example $(BUILD)/mini-agent
recipes: $(RECIPES)

$(BUILD)/settings: FORCE
	@CXX="$(CXX)" DEPS_PREFIX="$(DEPS_PREFIX)" CPPFLAGS="$(CPPFLAGS)" \
	    SETTINGS="$(CPPFLAGS) $(CXXFLAGS) $(CC) $(CFLAGS) $(LDFLAGS)" scripts/configure $(BUILD)

# The implementation is an object of its own, so that editing a program does not compile it again. The
# same object goes into the C library.
SHAREABLE = -fPIC -fvisibility=hidden
$(LIBRARY): mini_agent.hpp $(BUILD)/settings
	$(COMPILE) $(SHAREABLE) -DMINI_AGENT_IMPLEMENTATION -x c++ -c $< -o $@

$(BUILD)/%.o: %.cpp mini_agent.hpp $(BUILD)/settings
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c $< -o $@

$(BUILD)/example.o: private COMPILE += -DEXAMPLE_LINKS_IMPLEMENTATION
$(BUILD)/example: $(BUILD)/example.o $(LIBRARY)
	$(LINK)

# The command line is built with and without readline under two names, so that READLINE only relinks.
readline: $(BUILD)/settings
	@$(REQUIRE) readline/readline.h:libreadline-dev
$(BUILD)/cli/readline.o: cli/main.cpp mini_agent.hpp $(BUILD)/settings | readline
	@mkdir -p $(@D)
	$(COMPILE) -DMINI_AGENT_CLI_READLINE -MMD -MP -c $< -o $@

$(BUILD)/cli/choice: FORCE
	@mkdir -p $(@D); [ "$$(cat $@ 2>/dev/null)" = "$(READLINE)" ] || echo "$(READLINE)" >$@
$(BUILD)/mini-agent: $(BUILD)/cli/$(if $(filter 0,$(READLINE)),main,readline).o $(LIBRARY) $(BUILD)/cli/choice
	$(LINK) $(if $(filter 0,$(READLINE)),,-lreadline)

$(BUILD)/demo $(BUILD)/reviewer $(BUILD)/sandbox: $(BUILD)/%: $(BUILD)/recipes/%.o $(LIBRARY)
	$(LINK)

$(BUILD)/assistant $(BUILD)/hub: $(BUILD)/%: $(BUILD)/recipes/%/main.o $(LIBRARY)
	$(LINK)

recipe-packages: $(BUILD)/settings
	@$(REQUIRE) sqlite3.h:libsqlite3-dev curl/curl.h:libcurl4-openssl-dev pg_config:libpq-dev

POSTGRES_INCLUDE = -isystem "$$(pg_config --includedir)"
$(BUILD)/recipes/hub/main.o: private COMPILE += $(POSTGRES_INCLUDE)
$(BUILD)/recipes/hub/main.o: | recipe-packages
$(BUILD)/hub: private LINK += -lpq

$(BUILD)/mini_agent_no_http.o: mini_agent.hpp $(BUILD)/settings
	$(COMPILE) -DMINI_AGENT_IMPLEMENTATION -DMINI_AGENT_NO_HTTP -MD -x c++ -c $< -o $@

$(BUILD)/recipes/analyst/main.o: | recipe-packages
$(BUILD)/analyst: $(BUILD)/recipes/analyst/main.o $(BUILD)/mini_agent_no_http.o
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -o $@ $^ -lsqlite3 -lcurl -pthread

# Without a key or a server, a small model runs on this machine. docs/local-model.md says how.
HAS_SERVER = $(ANTHROPIC_API_KEY)$(ANTHROPIC_AUTH_TOKEN)$(ANTHROPIC_BASE_URL)$(filter --api-key% --base-url%,$(ARGS))
LOCAL_MODEL = python3 -B scripts/with_local_model.py --model "$(MODEL)"

# The prompt goes through the environment, so that neither make nor the shell expands it.
unexport PROMPT
run: export MINI_AGENT_PROMPT := $(value PROMPT)
run: $(BUILD)/mini-agent
	@$(if $(HAS_SERVER),,$(REQUIRE) python3:python3)
	@exec $(if $(HAS_SERVER),$< $(if $(MODEL),--model "$(MODEL)"),$(LOCAL_MODEL) $<) \
	    $(ARGS) $${MINI_AGENT_PROMPT:+-- "$$MINI_AGENT_PROMPT"}

# One file that needs nothing else. It takes a header-only httplib, which Debian's is not.
STATIC_DEPS = build/static/deps
$(STATIC_DEPS)/include/httplib.h:
	micromamba create -y -q -p "$(abspath $(STATIC_DEPS))/all" -c conda-forge cpp-httplib=0.43.2
	mkdir -p $(@D) && cp $(STATIC_DEPS)/all/include/httplib.h $@
static: $(STATIC_DEPS)/include/httplib.h
	$(MAKE) BUILD=build/static READLINE=0 DEPS_PREFIX=$(STATIC_DEPS) CXXFLAGS="$(CXXFLAGS) -ffunction-sections" \
	    LDFLAGS="-static -s -Wl,--gc-sections" build/static/mini-agent

demo: $(BUILD)/demo
	@$(BUILD)/demo

header:
	./single_include_gen.py

bundle: $(BUILD)/settings
	@$(REQUIRE) python3:python3
	@scripts/bundle.py "$(CXX) @$(BUILD)/compile.flags $(CPPFLAGS)" $(BUILD)/bundle/mini_agent.hpp

install: $(BUILD)/mini-agent install-c
	mkdir -p $(addprefix "$(DESTDIR)$(PREFIX)"/,bin include lib/pkgconfig lib/cmake/mini_agent share/mini_agent)
	install -m 755 $(BUILD)/mini-agent "$(DESTDIR)$(PREFIX)/bin"
	install -m 644 mini_agent.hpp "$(DESTDIR)$(PREFIX)/include"
	install -m 644 LICENSE cmake/mini_agent.cpp "$(DESTDIR)$(PREFIX)/share/mini_agent"
	install -m 644 cmake/*.cmake "$(DESTDIR)$(PREFIX)/lib/cmake/mini_agent"
	printf '%s\n' 'prefix=$(PREFIX)' 'Name: mini_agent' 'Description: A coding agent in one C++17 header' \
	    'Version: $(VERSION)' "Cflags: -I\$${prefix}/include $$(cat $(BUILD)/compile.flags)" \
	    "Libs: $$(cat $(BUILD)/link.flags)" >"$(DESTDIR)$(PREFIX)/lib/pkgconfig/mini_agent.pc"

DISTRIBUTED = mini_agent.hpp example.cpp cli Makefile CMakeLists.txt LICENSE README.md AGENTS.md single_include_gen.py \
    pyproject.toml compile_flags.txt .clang-format .clang-tidy .gitattributes .github .ci bindings cmake \
    docs recipes scripts src tests
dist:
	rm -rf $(BUILD)/dist
	mkdir -p $(BUILD)/dist/mini_agent-$(VERSION)
	cp -R $(DISTRIBUTED) $(BUILD)/dist/mini_agent-$(VERSION)
	tar -C $(BUILD)/dist --exclude=__pycache__ -czf $(BUILD)/mini_agent-$(VERSION).tar.gz mini_agent-$(VERSION)

clean:
	rm -rf $(BUILD)

include bindings/targets.mk
-include tests/targets.mk $(wildcard $(BUILD)/*.d $(BUILD)/*/*.d $(BUILD)/*/*/*.d)
