// The file or folder that a call names.
#pragma once

#include "files/call_files.hpp"
#include "files/fingerprint.hpp"
#include "tools/builtin/missing.hpp"
#include "tools/builtin/shared.hpp"

namespace mini_agent::detail {

class Target {
public:
    enum class Use { look, change };

    Target(Workspace& workspace, std::string given, const ToolContext& context, Use use = Use::look)
        : workspace_(workspace), given_(std::move(given)), context_(context) {
        if (given_.empty()) reject("The path is empty");
        if (given_.find('\0') != npos) reject("The path contains a NUL");
        const bool may_have_been_previewed = use == Use::change && context.files;
        path =
            may_have_been_previewed ? context.files->resolve(workspace, given_) : workspace.resolve(given_);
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
        Fingerprint hash;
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

    // Whether write() needs the old bytes, for the journal.
    bool is_recorded() const { return context_.files && context_.files->is_recording(); }

    // Saves the file. `old` is null for a new one.
    void write(std::string_view bytes, const std::string* old) {
        fail_if_cancelled(context_.cancel);
        require(context_.files ? context_.files->write(workspace_, path, old, bytes, context_.cancel)
                               : workspace_.write(path, bytes, context_.cancel));
        version = fingerprint_of(bytes);
    }

    // Notes that the model sees this of the present version, if it gets the text of the claim.
    void claim(ClaimedSighting claim) const {
        if (!context_.files || version.empty()) return;
        claim.sighting.path = path;
        claim.sighting.version = version;
        context_.files->claim(std::move(claim));
    }

    Workspace& workspace() const { return workspace_; }

    std::string path;
    std::string version;  // a fingerprint

private:
    Workspace& workspace_;
    const std::string given_;
    const ToolContext& context_;
    std::shared_ptr<void> lock_;
};

// A tool that works out a Change from its arguments, and then saves it. Its preview only works it out.
template <class Change, class Args>
Tool change_tool(const char* name, const char* description, const Place& place) {
    const auto save = [place](const Args& args, const ToolContext& context) {
        Target target(*place, args.path, context, Target::Use::change);
        target.lock();
        return Change(target, args, context).save();
    };
    const auto preview = [place](const Args& args, const ToolContext& context) {
        Target target(*place, args.path, context, Target::Use::change);
        return Change(target, args, context).preview();
    };
    return built_in(Tool(name, description, save).with_preview(preview), place, Effects::records);
}

}  // namespace mini_agent::detail
