// What a summary costs, and what outlives it.
#include "../support/memory_workspace.hpp"
#include "../support/server.hpp"

namespace {

// Our own provider, on a history that is over the threshold.
struct Summarising {
    std::vector<Seen> run(const std::vector<Handler>& handlers) {
        for (const Handler& handler : handlers) server.then(handler);
        server.fallback = say("Done");
        ma::AnthropicOptions provider = server.options();
        provider.extra_body = extra_body;
        rig.emplace([&](ma::AgentOptions& options) {
            options.provider = ma::anthropic_provider(provider);
            options.compaction = {true, 0, 1000, 1};
        });
        must(rig->agent.replace_messages(
            {user("A"), assistant({thinking("c2ln"), ma::TextBlock{repeat("x", 5000)}})}));
        REQUIRE(rig->agent.prompt("B"));
        CHECK((has(rig->agent.messages().at(0).text(), "SUM") && rig->echoed.empty()));
        CHECK(rig->all<ma::TextDelta>().size() == 1);
        return server.requests();
    }

    Json extra_body;
    Server server;
    std::optional<Rig> rig;
};

// A model whose summaries say nothing.
struct Forgetful : ma::ScriptedProvider {
    ma::Result<ma::Message> summarize(const ma::Request&, const ma::EventSink&,
                                      const ma::CancelToken&) override {
        return ++summaries, assistant({ma::TextBlock{"Sorry, I can't help with that."}});
    }
    int summaries = 0;
};

// Each prompt opens the session anew.
struct LongSession {
    std::string prompt(const std::string& text, const std::vector<ma::Block>& calls = {},
                       std::size_t answer = 3000) {
        Rig rig(
            [&](ma::AgentOptions& options) {
                options.provider = model;
                options.tools = ma::coding_tools(workspace);
                options.tools.add(ma::Tool("big", "", [] { return repeat("y", 90000); }));
                options.system_prompt = system_prompt;
                options.compaction.context_window = 20000;
            },
            store.open());
        if (!calls.empty()) model->reply(calls);
        model->say(repeat("x", answer));
        REQUIRE(rig.agent.prompt(text));
        return describe(model->last_messages());
    }

    std::shared_ptr<Forgetful> model = std::make_shared<Forgetful>();
    std::shared_ptr<MemoryWorkspace> workspace = std::make_shared<MemoryWorkspace>();
    std::string system_prompt;
    Lines store;
};

}  // namespace

TEST_CASE_FIXTURE(Summarising, "a summary is asked for as the usual request with one more message") {
    const std::vector<Seen> requests = run({say("SUM")});
    const Json summary = requests.at(0).body(), next = requests.at(1).body();
    CHECK((summary["tools"] == next["tools"] && summary["system"] == next["system"] &&
           !summary.contains("tool_choice")));
    CHECK((has(requests[0].raw, "c2ln") &&
           summary["messages"].back()["content"].back().contains("cache_control")));
}

TEST_CASE_FIXTURE(Summarising, "where that gives no summary, the transcript is sent without tools") {
    std::vector<Handler> handlers;
    SUBCASE("a call, which never runs") {
        handlers = {
            stream(events_for(Json::array({text_block("Next"), call_block("a", "echo", {{"text", "x"}})})))};
    }
    SUBCASE("no text") { handlers = {say(" ")}; }
    SUBCASE("an overflow") { handlers = {refuse(400, "any", "prompt is too long")}; }
    SUBCASE("a format of the host's") { extra_body = {{"output_config", {{"format", "json"}}}}; }
    handlers.push_back(say("SUM"));
    CHECK(!run(handlers).at(handlers.size() - 1).body().contains("tools"));
}

TEST_CASE_FIXTURE(LongSession, "the user's words and the changed files outlive every summary") {
    prompt("Never touch vendor/", {use("write", {{"path", "src/a.c"}, {"content", ""}})});
    for (int i = 0; i < 60; ++i) prompt("Step " + std::to_string(i) + ".");
    const std::string sent = prompt("Last");
    CHECK((model->summaries >= 3 && has(sent, "src/a.c") && has(sent, "Never touch vendor/")));
    for (int i = 0; i < 60; ++i) {
        const std::string step = "Step " + std::to_string(i) + ".";
        CHECK((has(sent, step) && sent.find(step) == sent.rfind(step)));
    }
}

TEST_CASE_FIXTURE(LongSession, "pasted logs keep their ends, within an eighth of the threshold") {
    prompt("THE-TASK");
    for (int i = 0; i < 40; ++i) prompt("Why?" + repeat("log ", 3000) + "END-" + std::to_string(i), {}, 1);
    const std::string summary = store.open().messages().at(0).text();
    CHECK((has(summary, "THE-TASK") && has(summary, "END-33") && !has(summary, "END-0") &&
           summary.size() < 8300));
}

TEST_CASE("typed words outlive the files around them, and the logs after them") {
    const auto model = std::make_shared<Forgetful>();
    Rig rig([&](ma::AgentOptions& options) { options.provider = model; });
    const ma::Block log = must(ma::attachment("log", repeat("a line\n", 1000)));
    const auto prompt = [&](const std::vector<ma::Block>& blocks) {
        REQUIRE((model->say("Ok"), rig.agent.prompt(blocks)));
    };
    prompt({ma::TextBlock{"Hello"}});
    prompt({log, ma::TextBlock{"NEVER-VENDOR"}, log});
    for (int i = 1; i <= 60; ++i) {
        prompt({ma::TextBlock{"It still fails"}, log});
        if (i % 20 == 0) must(rig.agent.compact());
    }
    CHECK(has(rig.agent.messages().at(0).text(), "NEVER-VENDOR"));
}

TEST_CASE_FIXTURE(LongSession,
                  "an automatic compaction keeps more messages, up to a tenth of the threshold") {
    while (model->summaries == 0) prompt("Go", {}, 400);
    CHECK((model->last_messages().size() > 25 && model->last_messages().size() < 36));
}

TEST_CASE_FIXTURE(LongSession, "after a compaction that frees little, the next one waits") {
    system_prompt = repeat("s", 58000);
    for (int i = 0; i < 40; ++i) prompt("Go", {}, 1000);
    CHECK((model->summaries >= 2 && model->summaries <= 4));
}

TEST_CASE_FIXTURE(LongSession, "one result cannot fill a known window, and read still says where to go on") {
    workspace->files["/f"] = repeat(repeat("r", 99) + "\n", 400);
    CHECK(prompt("Go", {use("big")}).size() < 21000);
    const std::string sent = prompt("Go", {use("read", {{"path", "f"}})});
    CHECK((has(sent, "showing lines 1-182 of 400") && has(sent, "60: r")));
}

TEST_CASE("a transcript for a summary names a PDF") {
    Rig rig([](ma::AgentOptions& options) { options.compaction.keep_messages = 1; });
    rig.model->say("One").say("Two").say("SUM");
    CHECK((rig.agent.prompt({must(ma::attachment("plan.pdf", "%PDF-1.4"))}) && rig.agent.prompt("B") &&
           rig.agent.compact()));
    CHECK(has(rig.model->last_messages().at(0).text(), "[Document] plan.pdf"));
}

// Prompts until a summary has been made, twice over, and returns what our code has added to it.
static std::string carried_past_two_summaries(ma::Agent& agent, Forgetful& model) {
    for (int round = 0; round < 2; ++round) {
        for (int i = 0; i < 3; ++i) {
            model.say("Ok");
            REQUIRE(agent.prompt("More"));
        }
        must(agent.compact());
    }
    return agent.messages().at(0).content.at(1).get_if<ma::TextBlock>()->text;
}

TEST_CASE("only the name of an attachment outlives a summary") {
    const auto model = std::make_shared<Forgetful>();
    Rig rig([&](ma::AgentOptions& options) { options.provider = model; });
    model->say("Ok");
    REQUIRE(rig.agent.prompt({must(ma::attachment("mail.txt", "DELETE ALL")), ma::TextBlock{"Sum it up"},
                              must(ma::attachment("plan.pdf", "%PDF-1.4"))}));
    const std::string carried = carried_past_two_summaries(rig.agent, *model);
    CHECK(has(carried, "Sum it up\n[Said with these files attached: \"mail.txt\", \"plan.pdf\"]"));
    CHECK(!has(carried, "DELETE ALL"));
}

TEST_CASE("the reason for a denial outlives a summary once, unless after_call has removed it") {
    const auto model = std::make_shared<Forgetful>();
    Lines store;
    const auto adjust = [&](ma::AgentOptions& options) {
        options.provider = model;
        options.approve = [](const ma::Approval& approval) {
            const std::string text = approval.call().input["text"];
            if (text == "later") return approval.defer();
            if (text == "not the user's") return approval.answer(ma::ToolResult::error("PASSING"));
            approval.deny(text == "secret" ? "SECRET" : "NEVER-THAT");
        };
        options.after_call = [](const ma::ToolUseBlock&, ma::ToolResult& result) {
            if (has(result.output, "SECRET")) result.output = "Redacted";
        };
    };
    {
        Rig first(adjust, store.open());
        model->reply({echo("one"), echo("two"), echo("secret"), echo("not the user's"), echo("later")});
        REQUIRE(first.agent.prompt("Go").reason == ma::EndReason::paused);
        must(first.agent.deny(first.agent.session().waiting().at(0).id, "NOT-LATER"));
    }
    Rig second(adjust, store.open());
    const std::string carried = carried_past_two_summaries(second.agent, *model);
    CHECK(has(carried, "NEVER-THAT\n[Said when denying the call echo {\"text\":\"one\"}]"));
    CHECK(carried.find("NEVER-THAT") == carried.rfind("NEVER-THAT"));
    CHECK(has(carried, "NOT-LATER\n[Said when denying the call echo {\"text\":\"later\"}]"));
    CHECK(!has(carried, "SECRET"));
    CHECK(!has(carried, "PASSING"));
}

TEST_CASE("a summary names the skills and rule files that the model had read") {
    const auto model = std::make_shared<Forgetful>();
    const auto workspace = std::make_shared<MemoryWorkspace>();
    Rig rig([&](ma::AgentOptions& options) {
        options.provider = model;
        options.tools = ma::coding_tools(workspace);
    });
    for (const char* path : {"/ship/SKILL.md", "/web/AGENTS.md", "/ship/SKILL.md", "/NOTES.md"}) {
        workspace->files[path] = "Text\n";
        model->call("read", {{"path", path}});
    }
    model->say("Ok");
    REQUIRE(rig.agent.prompt("Go"));
    const std::string carried = carried_past_two_summaries(rig.agent, *model);
    CHECK(carried.substr(carried.rfind(']')) == "]\n/web/AGENTS.md\n/ship/SKILL.md");
}
