# The targets for tests, lint, fuzzing and the benchmark. The Makefile includes this.

SUITES = support provider tools session agent extras posix
FUZZ_SECONDS ?= 600
FUZZ_FLAGS ?= -max_total_time=$(FUZZ_SECONDS)
UNITTEST = BUILD="$(abspath $(BUILD))" python3 -B -m unittest

.PHONY: test test-unit test-e2e test-consumers test-tools consumer-tools lint lint-c lint-tools format fuzz bench bench-python live
.PHONY: test-c test-python python-tools server-tools test-simulation test-histories test-servers eval

test: test-unit test-c test-e2e

test-tools: recipe-packages
	@$(REQUIRE) doctest/doctest.h:doctest-dev python3:python3 openssl:openssl git:git tinyproxy:tinyproxy-bin \
	    tmux:tmux bwrap:bubblewrap

# The files of a suite are compiled as one, because each would spend most of its time on json and doctest.
$(BUILD)/tests/%.suite.cpp: tests/%
	@mkdir -p $(@D)
	@printf '#include "%s"  // NOLINT(bugprone-suspicious-include)\n' $(abspath $(wildcard $</*.cpp)) >$@

# With clang 22, doctest 2.5 would name its tests by their lines, which collide in one file.
$(BUILD)/tests/%.suite.o: $(BUILD)/tests/%.suite.cpp mini_agent.hpp $(BUILD)/settings | test-tools
	$(COMPILE) -DDOCTEST_COUNTER=__COUNTER__ -O0 -MMD -MP -c $< -o $@

$(BUILD)/tests/all.suite.cpp: $(SUITES:%=$(BUILD)/tests/%.suite.cpp)
	cat $^ >$@

# QUICK=1 is for a build that is made once. All suites as one file take less than half the time, but compile again
# whenever one test changes. What only the server tests run is not optimised.
UNITS = $(SUITES)
ifeq ($(QUICK),1)
UNITS = all
$(addprefix $(BUILD)/,mini_agent_no_http.o recipes/analyst/main.o tests/servers/store_check.o): private COMPILE += -O0
endif

# The tests get the library with its assertions on. If CPPFLAGS turns them on everywhere, one build serves all.
ASSERTIONS = -DMINI_AGENT_DETAIL_ASSERTIONS
ASSERTING_LIBRARY = $(if $(filter $(ASSERTIONS),$(CPPFLAGS)),$(LIBRARY),$(BUILD)/tests/mini_agent.o)
$(BUILD)/tests/mini_agent.o: mini_agent.hpp $(BUILD)/settings
	@mkdir -p $(@D)
	$(COMPILE) $(ASSERTIONS) -UNDEBUG -DMINI_AGENT_IMPLEMENTATION -x c++ -c $< -o $@

# The library is first, so that the linker keeps its optimised copy of each inline function.
$(BUILD)/unit-tests: $(ASSERTING_LIBRARY) $(UNITS:%=$(BUILD)/tests/%.suite.o)
	$(LINK)

test-unit: $(BUILD)/unit-tests
	./single_include_gen.py --check
	$(BUILD)/unit-tests $(ARGS)

$(BUILD)/c-tests: $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/c/*.c)) $(BUILD)/$(C_LIBRARY)
	$(LINK_C) -pthread

test-c: $(BUILD)/c-tests
	$<

$(BUILD)/mini-agent-plain: $(BUILD)/cli/main.o $(LIBRARY)
	$(LINK)

PROGRAMS = example example-c mini-agent mini-agent-plain demo reviewer sandbox assistant hub live
test-e2e: $(PROGRAMS:%=$(BUILD)/%) | test-tools
	cd tests && $(UNITTEST) $(or $(E2E),discover -s e2e -t .)

# What the distribution lacks comes from conda-forge: ruff, a recent clang-tidy, and two header-only versions of httplib.
CONDA = build/conda
CONDA_ruff = ruff=0.16
CONDA_tidy = clang-tools=22 clang-22
CONDA_newest = cpp-httplib=0.43.2 nlohmann_json=3.12
CONDA_other = cpp-httplib=0.18.7 nlohmann_json=3.12
$(CONDA)/%:
	micromamba create -y -q -p $(abspath $@) -c conda-forge $(CONDA_$*)

consumer-tools: test-tools | $(CONDA)/newest $(CONDA)/other
	@$(REQUIRE) cmake:cmake clang++:clang /usr/share/i18n/locales/de_DE:locales

test-consumers: all | consumer-tools
	cd tests && NEWEST_DEPS=../$(CONDA)/newest OTHER_DEPS=../$(CONDA)/other \
	    $(UNITTEST) $(or $(CONSUMERS),discover -s consumers -t .)

# llama.cpp and Ollama come from conda-forge, LiteLLM and Anthropic's SDK from PyPI. REAL=1 adds a real model.
VENV = build/venv
$(VENV)/complete: tests/servers/requirements.txt | test-tools
	$(MAKE_VENV) --no-compile
	touch $@

$(BUILD)/tests/servers/store_check.o: private COMPILE += $(POSTGRES_INCLUDE)
$(BUILD)/tests/servers/store_check.o: | recipe-packages
$(BUILD)/store-check: $(BUILD)/tests/servers/store_check.o $(BUILD)/mini_agent_no_http.o
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -o $@ $^ -lsqlite3 -lpq -pthread

# Toad comes from PyPI too, but needs a newer Python.
CONDA_toad = python=3.14 pip
$(CONDA)/toad/complete: tests/servers/toad-requirements.txt | $(CONDA)/toad
	$(@D)/bin/python -m pip install -q --root-user-action=ignore -r $<
	touch $@

server-tools: recipe-packages $(VENV)/complete $(CONDA)/toad/complete
	@[ -e "$$(pg_config --bindir)/initdb" ] || scripts/install-packages postgresql

test-servers: $(addprefix $(BUILD)/,mini-agent analyst hub store-check) server-tools
	cd tests && PYTHONPATH=../scripts BUILD="$(abspath $(BUILD))" "$(abspath $(VENV))/bin/python" -B -m unittest \
	    $(or $(SERVERS),discover -s servers -t .)

# The package is tested as a user has it: installed from the wheel.
PYTHON_VENV = $(abspath build/python-venv)
$(PYTHON_VENV)/complete: tests/python/requirements.txt | test-tools
	$(MAKE_VENV)
	touch $@
python-tools: $(PYTHON_VENV)/complete $(WHEEL_TOOLS)/complete

INSTALL_WHEEL = pip install -q --force-reinstall --no-deps $(BUILD)/wheel/*.whl
test-python: wheel python-tools
	$(PYTHON_VENV)/bin/$(INSTALL_WHEEL)
	$(PYTHON_VENV)/bin/mypy bindings/python
	$(PYTHON_VENV)/bin/python -B -m pytest -q $(ARGS)

eval: export PYTHONDONTWRITEBYTECODE = 1
eval: $(BUILD)/mini-agent
	@$(REQUIRE) /usr/bin/python3:python3 bwrap:bubblewrap
	@$(if $(HAS_SERVER),,$(LOCAL_MODEL)) tests/eval/run.py --build $(BUILD) \
	    $(if $(HAS_SERVER),$(if $(MODEL),--model "$(MODEL)")) $(ARGS)

SEEDS ?= 1000
$(BUILD)/simulation: $(BUILD)/tests/simulation/main.o $(ASSERTING_LIBRARY)
	$(LINK)
$(BUILD)/tests/simulation/main.o: | test-tools

test-simulation: $(BUILD)/simulation
	$< $(or $(FIRST_SEED),1) $(SEEDS)

# tests/histories/faults.hpp stands in for these system calls.
FAULTY_CALLS = pwrite fsync ftruncate linkat rename unlinkat rmdir symlink chmod
$(BUILD)/histories: $(BUILD)/tests/histories/main.o $(ASSERTING_LIBRARY)
	$(LINK) $(FAULTY_CALLS:%=-Wl,--wrap=%)
$(BUILD)/tests/histories/main.o: | test-tools

test-histories: $(BUILD)/histories
	$< $(or $(FIRST_SEED),1) $(SEEDS)

$(BUILD)/live: $(BUILD)/tests/live/live.o $(LIBRARY)
	$(LINK)

live: $(BUILD)/live
	$(BUILD)/live $(MODEL)

$(BUILD)/many-agents: $(BUILD)/tests/bench/many_agents.o $(LIBRARY)
	$(LINK)

$(BUILD)/scaling: $(BUILD)/tests/bench/scaling.o $(LIBRARY)
	$(LINK)

BENCH_VENV = build/bench-venv
$(BENCH_VENV)/complete: tests/bench/requirements.txt | test-tools
	$(MAKE_VENV)
	touch $@

bench-python: wheel $(BENCH_VENV)/complete
	$(BENCH_VENV)/bin/$(INSTALL_WHEEL)

# PYDANTIC_AI=0 leaves that out, with our Python package, as they take most of the time.
bench: all $(addprefix $(BUILD)/,many-agents scaling hub) $(if $(filter 0,$(PYDANTIC_AI)),,bench-python)
	@$(REQUIRE) python3:python3 openssl:openssl curl:curl
	cd tests && python3 -B -m bench.bench --build "$(abspath $(BUILD))" $(if $(PI),--pi "$(PI)") \
	    $(if $(filter 0,$(PYDANTIC_AI)),,--python "$(abspath $(BENCH_VENV))/bin/python") \
	    $(if $(BASELINE),--baseline "$(abspath $(BASELINE))") $(ARGS)

$(BUILD)/fuzzer: $(wildcard tests/fuzz/*pp bindings/c/*.h* cli/*/*pp cli/*/*/*pp) mini_agent.hpp $(BUILD)/settings
	@$(REQUIRE) clang++:clang
	clang++ -std=c++17 -I. @$(BUILD)/compile.flags $(ASSERTIONS) $(or $(FUZZ_OPTIMIZE),-O1) \
	    -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
	    tests/fuzz/main.cpp -o $@ @$(BUILD)/link.flags

fuzz: fuzz-acp fuzz-framing fuzz-journal fuzz-options fuzz-reply fuzz-session fuzz-params
fuzz-%: $(BUILD)/fuzzer FORCE
	@mkdir -p $(BUILD)/$@
	FUZZ_TARGET=$* $< $(FUZZ_FLAGS) -max_len=8192 -timeout=10 -dict=tests/fuzz/words.dict \
	    -artifact_prefix=$(BUILD)/$@- $(BUILD)/$@ tests/fuzz/seeds/$* $(if $(filter session,$*),tests/session) \
	    2>$(BUILD)/$@.log || { tail -n 40 $(BUILD)/$@.log; false; }
	@echo "$@: $$(tail -n 1 $(BUILD)/$@.log)"

CXX_FILES = example.cpp $(shell find src cli bindings recipes tests cmake -name '*.[ch]pp' -o -name '*.[ch]')

RUFF = $(CONDA)/ruff/bin/ruff
# Since version 22 it leaves the system's headers alone, and takes less than half the time.
CLANG_TIDY = $(CONDA)/tidy/bin/clang-tidy --quiet --config-file=.clang-tidy

format: | $(CONDA)/ruff
	clang-format -i $(CXX_FILES)
	$(RUFF) format .
	./single_include_gen.py

# clang-tidy sees src/ through the generated header, which the fuzzer includes whole, and the unit tests as one file.
TIDY = $(addprefix tidy/,$(BUILD)/tests/all.suite.cpp example.cpp cli/main.cpp bindings/c/mini_agent.cpp \
    $(wildcard tests/fuzz/*.cpp recipes/*.cpp recipes/*/*.cpp tests/bench/*.cpp tests/consumers/*.cpp tests/live/*.cpp \
    tests/servers/*.cpp tests/simulation/*.cpp tests/histories/*.cpp))
ALONE = $(addprefix alone/,$(shell find src -name '*.[ch]pp' -not -path '*/windows/*'))

lint-tools: test-tools readline | $(CONDA)/ruff $(CONDA)/tidy
	@$(REQUIRE) clang++:clang clang-format:clang-format mypy:mypy

lint: $(TIDY) $(ALONE) lint-c lint-windows | lint-tools
	./single_include_gen.py --check
	clang-format --dry-run --Werror $(CXX_FILES)
	$(RUFF) format --check .
	$(RUFF) check .
	mypy

tidy/%: % | lint-tools
	$(CLANG_TIDY) $< -- -std=c++17 -I. -DEXAMPLE_LINKS_IMPLEMENTATION -DMINI_AGENT_CLI_READLINE \
	    $(POSTGRES_INCLUDE) $$(cat $(BUILD)/compile.flags)

lint-c: | lint-tools
	$(CLANG_TIDY) bindings/c/example.c $(wildcard tests/c/*.c) -- -std=c99 -Ibindings/c

# Each file of src/ compiles by itself. json is precompiled, as it would take most of the time.
$(BUILD)/json.pch: $(BUILD)/settings | lint-tools
	echo '#include <nlohmann/json.hpp>' >$(BUILD)/json.h
	clang++ -std=c++17 @$(BUILD)/compile.flags -fpch-instantiate-templates -x c++-header $(BUILD)/json.h -o $@

alone/%: % $(BUILD)/json.pch
	@clang++ -std=c++17 -Isrc @$(BUILD)/compile.flags -include-pch $(BUILD)/json.pch -Werror -Wcomma -fsyntax-only \
	    -include $< -x c++ /dev/null

include tests/platforms/targets.mk
