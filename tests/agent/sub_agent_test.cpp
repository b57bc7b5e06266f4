// Sub-agents: budget, events, questions that outlive the process, and undo.
#include "../support/tree.hpp"

namespace {

ma::Block delegate(const std::string& task) { return use("delegate", {{"task", task}}); }

ma::Message costing(std::int64_t tokens, std::vector<ma::Block> content) {
    const bool calls = content.back().get_if<ma::ToolUseBlock>() != nullptr;
    ma::Message reply = assistant(std::move(content), calls ? "tool_use" : "end_turn");
    reply.usage.output = tokens;
    return reply;
}

// All generations share one script. Each restart() stands for a new process.
struct Family {
    Family() {
        child.tools = {ma::Tool("echo", "", [this](const EchoArgs& args) {
            echoed.push_back(args.text);
            return args.text;
        })};
    }

    ma::Agent& restart() {
        ma::AgentOptions options = parent;
        options.provider = model;
        options.tools = {adapt(ma::agent_tool("delegate", "Give a task", child))};
        agent.emplace(options, store.open());
        agent->subscribe([this](const ma::Event& event) { events.push_back(event); });
        return *agent;
    }

    void will_send(const ma::Message& reply) const {
        model->then([reply](const auto&, const auto&) { return reply; });
    }
    void ask_about_echo() {
        parent.approve = [](const ma::Approval& approval) {
            if (approval.call().name == "echo") return approval.defer({{"why", "policy"}});
            approval.allow();
        };
    }
    ma::WaitingCall waiting() { return store.open().waiting().at(0); }
    std::string last_result() const { return outline(model->last_messages()).back(); }

    std::shared_ptr<ma::ScriptedProvider> model = std::make_shared<ma::ScriptedProvider>();
    ma::AgentOptions parent;
    ma::AgentOptions child;
    std::function<ma::Tool(ma::Tool)> adapt = [](ma::Tool tool) { return tool; };
    Lines store;
    Strings echoed;
    std::vector<ma::Event> events;
    std::optional<ma::Agent> agent;
};

}  // namespace

TEST_CASE_FIXTURE(Family, "a sub-agent starts afresh, its answer is the result, and its events are marked") {
    will_send(costing(1, {use("delegate", {{"task", "Look"}}, "call1")}));
    will_send(costing(10, {echo("a")}));
    model->then([](const ma::Request& request, const auto&) {
        CHECK(outline(request.messages) == Strings{"user:Look", "assistant:<echo>", "user:[a]"});
        return costing(100, {ma::TextBlock{"Found"}});
    });
    model->say("Done");
    const ma::RunResult run = restart().prompt("Go");
    CHECK(outline(store.open().messages()) ==
          Strings{"user:Go", "assistant:<delegate>", "user:[Found]", "assistant:Done"});
    CHECK(run.usage.output == 111);
    CHECK(agent->usage().output == 111);
    CHECK(store.open().usage().output == 111);

    Strings texts;
    for (const ma::Event& event : events) {
        if (const auto* own = event.get_if<ma::TextDelta>()) texts.push_back(own->text);
        const auto* inner = event.get_if<ma::SubAgentEvent>();
        if (!inner || !inner->event.get_if<ma::TextDelta>()) continue;
        texts.push_back(inner->id + ":" +
                        event.to_json()["data"]["event"]["data"]["text"].get<std::string>());
    }
    CHECK(texts == Strings{"call1:Found", "Done"});
}

TEST_CASE_FIXTURE(Family, "sub-agents spend from their parent's budget") {
    parent.budget.tokens = 2500;
    model->reply(std::vector<ma::Block>(10, delegate("Work")));
    for (int reply = 0; reply < 30; ++reply) will_send(costing(1000, {echo("a")}));
    const ma::RunResult run = restart().prompt("Go");
    CHECK(run.reason == ma::EndReason::budget);
    CHECK(run.usage.output == 3000);
}

TEST_CASE_FIXTURE(Family, "a sub-agent's own limit is an error for the model, with its last words") {
    child.max_turns = 1;
    model->reply({delegate("Work")}).reply({ma::TextBlock{"HALF"}, echo("a")}).say("Done");
    CHECK(restart().prompt("Go"));
    CHECK(has(last_result(), "limit of 1 turns"));
    CHECK(has(last_result(), "HALF"));
}

TEST_CASE_FIXTURE(Family, "a sub-agent's question outlives the process, in any generation") {
    ask_about_echo();
    std::size_t generations = 1;
    SUBCASE("a child's") {}
    SUBCASE("under a wrapper that takes only the text") {
        adapt = [](const ma::Tool& tool) {
            return tool.wrap([tool](const Json& input, const ma::ToolContext& context) {
                return tool(input, context).output;
            });
        };
    }
    SUBCASE("a grandchild's") {
        generations = 2;
        child.tools = {ma::agent_tool("delegate", "", child)};
    }
    for (std::size_t i = 0; i < generations; ++i) model->reply({delegate("Work")});
    model->reply({echo("first"), echo("second")});
    for (std::size_t i = 0; i <= generations; ++i) model->say("Done");

    REQUIRE(restart().prompt("Go").reason == ma::EndReason::paused);
    const ma::WaitingCall first = waiting();
    CHECK(first.call.input["text"] == "first");
    CHECK(first.details["why"] == "policy");
    CHECK(first.parents.size() == generations);
    CHECK(restart().resume().reason == ma::EndReason::paused);

    must(restart().allow(first.id));
    REQUIRE(restart().resume().reason == ma::EndReason::paused);
    CHECK(restart().allow(first.id).error().kind == ma::ErrorKind::not_found);
    must(restart().deny(waiting().id, "NOT-THAT"));
    CHECK(restart().resume());
    CHECK(echoed == Strings{"first"});
    CHECK(has(Json(store.lines).dump(), "denied: NOT-THAT"));
    CHECK(outline(agent->messages()) ==
          Strings{"user:Go", "assistant:<delegate>", "user:[Done]", "assistant:Done"});
}

TEST_CASE_FIXTURE(Family, "a sub-agent's allowed call runs once, whichever write is the last before a kill") {
    ask_about_echo();
    model->reply({delegate("Work")}).reply({echo("once")});
    restart().prompt("Go");
    must(restart().allow(waiting().id));
    const Strings decided = store.lines;
    for (int writes = 0; writes < 12; ++writes) {
        model = std::make_shared<ma::ScriptedProvider>();
        for (int reply = 0; reply < 4; ++reply) model->say("Done");
        store.lines = decided;
        echoed.clear();
        store.fails = [left = writes]() mutable { return --left < 0; };
        restart().resume();
        store.fails = nullptr;
        CHECK(restart().resume());
        CHECK(echoed.size() <= 1);
    }
    CHECK(echoed.size() == 1);
}

TEST_CASE_FIXTURE(Family,
                  "a new prompt gives up on a sub-agent that waits, and takes no answer for its result") {
    ask_about_echo();
    model->reply({delegate("Work")}).reply({echo("a")}).reply({delegate("Other")}).say("Fresh").say("Done");
    restart().prompt("Go");
    must(restart().answer(waiting().id, "FOR-THE-CHILD"));
    REQUIRE(restart().prompt("Something else"));
    CHECK(has(outline(agent->messages()).at(2), "the user went on"));
    CHECK(last_result() == "user:[Fresh]");
    CHECK(echoed.empty());
}

TEST_CASE_FIXTURE(Family, "the parent's after_call sees a sub-agent's results once, before they are saved") {
    parent.after_call = [](const ma::ToolUseBlock& call, ma::ToolResult& result) {
        if (call.name != "delegate") result.output = "(" + std::to_string(result.output.size()) + ")";
    };
    child.tools.add(ma::Tool("secret", "", [] { return "SECRET"; }));
    child.tools.add(ma::Tool("later", "", [] { return ma::ToolResult::deferred(); }));
    model->reply({delegate("Work")}).reply({use("secret"), use("later")});
    model->then([](const ma::Request& request, const auto&) {
        CHECK(outline(request.messages).back() == "user:[(6)][(7)]");
        return assistant({ma::TextBlock{"Seen"}});
    });
    model->say("Done");
    restart().prompt("Go");
    CHECK(waiting().needs_result);
    must(restart().answer(waiting().id, "SECRETS"));
    CHECK(restart().resume());
    CHECK(!has(Json(store.lines).dump(), "SECRET"));
}

TEST_CASE_FIXTURE(Family, "no hook of a sub-agent runs after the parent is destroyed") {
    int hooks = 0;
    child.after_call = [&](const auto& /*call*/, auto& /*result*/) { ++hooks; };
    child.tools.add(ma::Tool("quit", "", [&] {
        agent.reset();
        return "Bye";
    }));
    model->reply({delegate("Work")}).reply({use("quit")});
    CHECK(restart().prompt("Go").reason == ma::EndReason::aborted);
    CHECK(hooks == 0);
}

TEST_CASE_FIXTURE(Family, "a call runs one sub-agent, and a tool that is called by itself runs one alone") {
    adapt = [](const ma::Tool& tool) {
        return tool.wrap([tool](const Json& input, const ma::ToolContext& context) {
            CHECK(tool(input, context).output == "First");
            return tool(input, context);
        });
    };
    model->reply({delegate("Work")}).say("First").say("Done").say("Alone");
    CHECK(restart().prompt("Go"));
    CHECK(has(last_result(), "only one sub-agent"));
    child.provider = model;
    CHECK(ma::agent_tool("alone", "", child)({{"task", "Work"}}).output == "Alone");
}

TEST_CASE_FIXTURE(Family, "undo takes back a sub-agent's files, and names its commands") {
    const TempDir root;
    root.write("project/f", "old");
    const FolderTree before = tree_of(root / "project");
    parent.undo = true;
    parent.journal.folder = root / "journal";
    child.tools.add(ma::edit_tool(root / "project"));
    child.tools.add(
        ma::Tool("build", "", [&] { return root.write("project/built", "by a command").u8string(); }));
    ask_about_echo();
    Strings expected = {"build"};
    SUBCASE("as it is") {}
    SUBCASE("in a wrapper that changes files too") {
        expected.emplace_back("delegate");
        adapt = [&](const ma::Tool& tool) {
            return tool.wrap([&, tool](const Json& input, const ma::ToolContext& context) {
                root.write("project/f", root.read("project/f") + " before");
                ma::ToolResult result = tool(input, context);
                root.write("project/f", root.read("project/f") + " after");
                return result;
            });
        };
    }
    model->reply({delegate("Work")});
    model->reply(
        {use("edit", {{"path", "f"}, {"old_text", "old"}, {"new_text", "new"}}), echo("a"), use("build")});
    model->say("Changed").say("Done");
    restart().prompt("Go");
    must(restart().deny(waiting().id));
    REQUIRE(restart().resume());
    REQUIRE(has(root.read("project/f"), "new"));

    const ma::Undone undone = must(restart().undo());
    CHECK(names_that_differ(before, tree_of(root / "project")) == Strings{});
    CHECK(undone.warnings == Strings{});
    Strings lasting;
    for (const ma::ToolUseBlock& call : undone.lasting_calls) lasting.push_back(call.name);
    CHECK(lasting == expected);
}
