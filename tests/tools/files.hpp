// The file tools, on a folder of their own.
#pragma once

#include "../support/memory_workspace.hpp"

struct Files {
    TempDir dir;
    bool in_memory = false;

    // In memory, the tool works on a copy of the folder, whose changes are then saved.
    ma::ToolResult call(const char* tool, const Json& input) const {
        if (!in_memory) return (*ma::workspace_tools(ma::local_workspace(dir.path())).find(tool))(input);
        const auto memory = std::make_shared<MemoryWorkspace>();
        for (const auto& entry : fs::recursive_directory_iterator(dir.path())) {
            if (entry.is_regular_file())
                memory->files["/" + entry.path().lexically_relative(dir.path()).generic_u8string()] =
                    read_file(entry.path());
        }
        const auto before = memory->files;
        ma::ToolResult result = (*ma::workspace_tools(memory).find(tool))(input);
        for (const auto& [name, bytes] : memory->files) {
            if (before.count(name) == 0 || before.at(name) != bytes) dir.write(name.substr(1), bytes);
        }
        return result;
    }

    ma::ToolResult read(const std::string& path, Json more = Json::object()) const {
        more["path"] = path;
        return call("read", more);
    }
    std::string shown(const std::string& content) const {
        dir.write("f", content);
        return read("f").output;
    }
    ma::ToolResult write(const std::string& path, const std::string& content,
                         Json more = Json::object()) const {
        more.update({{"path", path}, {"content", content}});
        return call("write", more);
    }
    ma::ToolResult edit(const std::string& path, const std::string& from, const std::string& to,
                        Json more = Json::object()) const {
        more.update({{"path", path}, {"old_text", from}, {"new_text", to}});
        return call("edit", more);
    }
    // The file after the edit, or the error if the file is as it was.
    std::string edited(const std::string& content, const std::string& from, const std::string& to) const {
        dir.write("f", content);
        const ma::ToolResult result = edit("f", from, to);
        return result.is_error && dir.read("f") == content ? result.output : dir.read("f");
    }
    std::ptrdiff_t file_count() const { return std::distance(fs::directory_iterator(dir.path()), {}); }
};

// Runs the test on the local workspace, and again on one in memory.
struct AnyFiles : Files {
    AnyFiles() {
        SUBCASE("local") {}
        SUBCASE("in memory") { in_memory = true; }
    }
};
