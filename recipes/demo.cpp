// The real loop and the real tools find, fix and re-test a bug in a scratch folder. Only the model is
// scripted, so it needs no key and no network. Copy this to test an agent of your own offline.
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>

#include "mini_agent.hpp"

namespace ma = mini_agent;
namespace fs = std::filesystem;

static std::shared_ptr<ma::Provider> scripted_model() {
    auto model = std::make_shared<ma::ScriptedProvider>();
    const auto step = [&](const char* words, const char* tool, const ma::Json& input) {
        model->reply({ma::TextBlock{words}, ma::ToolUseBlock{"", tool, input}});
    };
    step("I will run the test first.", "bash", {{"command", "bash test.sh"}});
    step("The sum is one short. Let me read the code.", "read", {{"path", "sum.sh"}});
    step("The loop stops before the last number.", "edit",
         {{"path", "sum.sh"}, {"old_text", "i < $1"}, {"new_text", "i <= $1"}});
    step("Now the test again.", "bash", {{"command", "bash test.sh"}});
    model->say("Fixed: the loop in sum.sh left out its last number.");
    return model;
}

int main() {
    std::string scratch = fs::temp_directory_path() / "mini_agent-demo-XXXXXX";
    if (!::mkdtemp(scratch.data())) {
        std::cerr << "Cannot make the folder " << scratch << '\n';
        return 1;
    }
    std::ofstream(scratch + "/sum.sh")
        << "sum_to() {\n  total=0\n  for ((i = 1; i < $1; i++)); do ((total += i)); done\n  echo $total\n}\n";
    std::ofstream(scratch + "/test.sh") << "source sum.sh\ngot=$(sum_to 4)\n[ $got = 10 ] && echo PASS || { "
                                           "echo \"FAIL: sum_to 4 gave $got, not 10\"; exit 1; }\n";

    ma::AgentOptions options;
    options.provider = scripted_model();
    options.tools = ma::coding_tools(scratch);
    ma::Agent agent(options);

    std::vector<int> exit_codes;
    agent.on<ma::TextDelta>(
        [](const auto& delta) { std::cout << "\nModel (scripted): " << delta.text << '\n'; });
    agent.on<ma::ToolCallStart>(
        [](const auto& call) { std::cout << '[' << call.name << "] " << call.input << '\n'; });
    agent.on<ma::ToolCallEnd>([](const auto& end) {
        std::istringstream lines(end.output);
        for (std::string line; std::getline(lines, line);) std::cout << "  | " << line << '\n';
    });
    agent.on<ma::ToolResultEvent>([&](const auto& result) {
        if (result.details.contains("diff")) std::cout << result.details["diff"].template get<std::string>();
        if (result.details.contains("exit_code")) exit_codes.push_back(result.details["exit_code"]);
    });

    const std::string prompt = "The test fails. Find the bug and fix it.";
    std::cout << "In this demo the model is scripted. The loop and the tools are real, and work in a scratch "
                 "folder.\n"
              << "\nUser: " << prompt << '\n';
    const ma::RunResult run = agent.prompt(prompt);
    fs::remove_all(scratch);

    const bool fixed = run && exit_codes == std::vector<int>{1, 0};
    std::cout << (fixed ? "\nThe test failed before the edit, and passes after it.\n"
                        : "\nThe demo went wrong.\n");
    return fixed ? 0 : 1;
}
