// The file or folder that a call names.
#pragma once

#include "os/file.hpp"
#include "tools/builtin/missing.hpp"
#include "tools/builtin/shared.hpp"
#include "tools/version.hpp"

namespace mini_agent::detail {

class Target {
public:
    Target(Workspace& workspace, std::string given, const ToolContext& context)
        : workspace_(workspace), given_(std::move(given)), context_(context) {
        if (given_.empty()) reject("The path is empty");
        if (given_.find('\0') != npos) reject("The path contains a NUL");
        path = workspace.resolve(given_);
    }

    // Fails in the model's words for the path. If that is missing, it says what there is instead.
    template <class T>
    T require(Result<T> result) const {
        if (result) return value_or_fail(std::move(result));
        const bool is_missing = result.error().kind == ErrorKind::not_found;
        const std::string hint = is_missing ? what_is_near(workspace_, given_, context_.cancel) : "";
        fail(result.error().kind,
             replace_all(result.error().message, path, given_) + (hint.empty() ? "" : ". " + hint));
    }

    // Keeps other agents from changing the file, as long as this object lives.
    void lock() { lock_ = require(workspace_.lock(path, context_.cancel)); }

    // Passes on the file while `take` returns true, in pieces of chunk_size and then a last one.
    // Returns its size. If `take` has got all of it, `version` is set.
    Result<std::uint64_t> read(const std::function<bool(std::string piece, bool last)>& take) {
        Version hash;
        std::string piece;
        Result<bool> wanted = true;
        const auto pass_on = [&](bool last) {
            fail_if_cancelled(context_.cancel);
            hash.add(piece);
            if (last) version = hash.text();
            return take(std::exchange(piece, {}), last);
        };
        Result<std::uint64_t> size = workspace_.read(
            path,
            [&](std::string_view bytes) {
                while (!bytes.empty() && wanted && *wanted) {
                    const std::string_view part = bytes.substr(0, chunk_size - piece.size());
                    bytes.remove_prefix(part.size());
                    if (piece.append(part).size() == chunk_size)
                        wanted = guarded([&] { return pass_on(false); });
                }
                return wanted && *wanted;
            },
            context_.cancel);
        if (value_or_fail(wanted) && size) pass_on(true);
        return size;
    }

    // Saves the file, and returns the fact for the log. `old` is null for a new file.
    Json write(std::string_view bytes, const std::string* old, bool whole) {
        fail_if_cancelled(context_.cancel);
        require(workspace_.write(path, bytes, context_.cancel));
        const bool has_old_bytes = old && context_.keeps_old_bytes && Version().add(*old).text() == version;
        version = Version().add(bytes).text();
        Json file = fact(whole);
        file["changed"] = true;
        file["folder"] = mend_utf8(folder_);
        file["folder_id"] = folder_id(folder_);
        if (context_.keeps_old_bytes)
            file["undo"] = !old ? Json("remove") : has_old_bytes ? way_back(*old, bytes) : Json();
        return file;
    }

    // What the log says that the model knows of this file, or null.
    const Json& known() {
        if (known_) return *known_;
        // The working folder or a link may have changed since.
        for (const std::string& name : {key(), path, own_name()}) {
            known_ = context_.known_file ? context_.known_file(name) : Json();
            if (!known_->is_null()) break;
        }
        return *known_;
    }
    bool is_known_version() { return string_at(known(), "version") == version && !version.empty(); }
    bool is_known_whole() { return is_known_version() && member(known(), "whole") == true; }
    Json fact(bool whole) {
        const std::string name = key(), link = own_name();
        Json file = make_object("path", name, "version", version, "whole", whole);
        if (link != name) file["link"] = link;
        return file;
    }

    Workspace& workspace() const { return workspace_; }

    std::string path;
    std::string version;

private:
    std::string key() {
        if (folder_.empty()) folder_ = workspace_.folder();
        return name_in_log(path, folder_);
    }

    // The key without following links.
    std::string own_name() {
        if (given_ == key()) return given_;
        return name_in_log(to_text(resolve(to_path(folder_), to_path(given_)).lexically_normal()), folder_);
    }

    Workspace& workspace_;
    const std::string given_;
    const ToolContext& context_;
    std::shared_ptr<void> lock_;
    std::string folder_;
    std::optional<Json> known_;
};

// A tool that works out a Change from its arguments, and then saves it. Its preview only works it out.
template <class Change, class Args>
Tool change_tool(const char* name, const char* description, const Place& place) {
    const auto save = [place](const Args& args, const ToolContext& context) {
        Target target(*place, args.path, context);
        target.lock();
        return Change(target, args, context).save();
    };
    const auto preview = [place](const Args& args, const ToolContext& context) {
        Target target(*place, args.path, context);
        return Change(target, args, context).preview();
    };
    return built_in(Tool(name, description, save).with_preview(preview), place);
}

}  // namespace mini_agent::detail
