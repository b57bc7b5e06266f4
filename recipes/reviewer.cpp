// A reviewer for CI: git diff main | reviewer
// Exit status: 0 no errors found, 1 errors found, 2 the review did not finish.
#include <iostream>

#include "mini_agent.hpp"

namespace ma = mini_agent;

struct Finding {
    std::string path;
    int line = 1;
    std::string severity;
    std::string message;

    void describe(ma::Params& p) {
        p.required("path", path);
        p.required("line", line).range(1);
        p.required("severity", severity, "An error blocks the merge").choices({"error", "warning"});
        p.required("message", message, "What is wrong, in one sentence");
    }
};

// One line, so that text from the model cannot pass for a command to the CI system.
static std::string flat(std::string text) {
    for (char& c : text) c = static_cast<unsigned char>(c) < 0x20 ? ' ' : c;
    return text;
}

// A CI system may keep its token in .git/config, and what the model reads can end up in a public review.
static ma::Tool without_git(const ma::Tool& tool) {
    return tool.wrap([tool](const ma::Json& input, const ma::ToolContext& context) {
        const ma::Path real = tool.workspace()->resolve(input.value("path", "."));  // links are followed
        for (const auto& part : real) {
            if (part == ".git") return ma::ToolResult::error("The folder .git is not part of the project");
        }
        return tool(input, context);
    });
}

int main() {
    const std::string diff(std::istreambuf_iterator<char>(std::cin), {});
    if (diff.empty()) return 0;

    std::vector<Finding> findings;
    bool finished = false;
    const ma::Tool report("report", "Record one finding", [&](Finding finding) {
        findings.push_back(std::move(finding));
        return "Recorded.";
    });
    const ma::Tool finish("finish", "End the review, after all findings are reported", [&] {
        ma::ToolResult result("Done.");
        result.stop = finished = true;
        return result;
    });

    ma::AgentOptions options;
    options.system_prompt =
        "You review a change to the project in the working directory. Read the code around it. "
        "Call report for each real defect, and then call finish.";
    // The change may be a stranger's, so the model can look at the project and at nothing else.
    const ma::Tools files = ma::confined_file_tools();
    options.tools = {without_git(*files.find("read")), without_git(*files.find("list_dir")), report, finish};
    options.max_turns = 30;
    const ma::RunResult run = ma::Agent(options).prompt("Review this change:\n\n" + diff);

    bool blocked = false;
    for (const Finding& finding : findings) {
        std::cout << "- " << flat(finding.path) << ':' << finding.line << ": " << finding.severity << ": "
                  << flat(finding.message) << '\n';
        blocked = blocked || finding.severity == "error";
    }
    if (!run || !finished) {
        std::cerr << "The review did not finish: "
                  << (run ? "the model did not call finish" : flat(to_string(*run.error))) << '\n';
        return 2;
    }
    return blocked ? 1 : 0;
}
