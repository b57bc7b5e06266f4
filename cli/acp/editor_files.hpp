// The editor's files as the workspace, so that the model sees unsaved buffers.
#pragma once

#include "rpc.hpp"

namespace acp {

struct Offers {
    bool read = false, write = false;
};

// The editor has only text in UTF-8, and only inside the project. All else goes to the disk.
class EditorFiles : public ma::Workspace {
public:
    EditorFiles(std::shared_ptr<ma::Workspace> disk, Rpc& rpc, std::string session, std::filesystem::path cwd,
                Offers offers)
        : Workspace(std::move(disk)),
          rpc_(rpc),
          session_(std::move(session)),
          cwd_(std::move(cwd)),
          offers_(offers) {}

    ma::Result<std::uint64_t> read(const std::string& path, const Take& take,
                                   const ma::CancelToken& cancel) override {
        if (offers_.read && in_project(path) && is_text_on_disk(path, cancel)) {
            const auto answer = rpc_.ask("fs/read_text_file",
                                         {{"sessionId", session_}, {"path", editors_name(path)}}, cancel);
            if (answer && field(*answer, "content").is_string()) {
                const auto& text = field(*answer, "content").get_ref<const std::string&>();
                const std::lock_guard<std::mutex> lock(mutex_);
                Buffer& buffer = buffers_[path];
                if (const std::size_t hash = std::hash<std::string>()(text); hash != buffer.hash)
                    buffer = {hash, false};
                return buffer.is_outdated ? Workspace::read(path, take, cancel) : (take(text), text.size());
            }
            // Editors have no common code for a missing file, so after an error the disk tells.
            if (cancel.cancelled()) return ma::Error{ma::ErrorKind::aborted, "Aborted by user"};
        }
        return Workspace::read(path, take, cancel);
    }

    ma::Result<> write(const std::string& path, std::string_view bytes,
                       const ma::CancelToken& cancel) override {
        if (!offers_.write || !in_project(path) || !is_text(std::string(bytes)) ||
            !is_text_on_disk(path, cancel)) {
            ma::Result<> written = Workspace::write(path, bytes, cancel);
            const std::lock_guard<std::mutex> lock(mutex_);
            if (written) buffers_[path].is_outdated = true;
            return written;
        }
        std::error_code ignored;  // the editor then says what is wrong
        std::filesystem::create_directories(to_path(path).parent_path(), ignored);
        const auto answer =
            rpc_.ask("fs/write_text_file",
                     {{"sessionId", session_}, {"path", editors_name(path)}, {"content", bytes}}, cancel);
        if (!answer && answer.error().kind == ma::ErrorKind::aborted)
            return ma::Error{ma::ErrorKind::aborted,
                             "Aborted by user, but the editor may have written the file"};
        return answer ? ma::Result<>() : answer.error();
    }

    // The editor knows the project by the name that it gave, which may lead through a link.
    std::string editors_name(const std::string& path) {
        const std::optional<std::filesystem::path> inside = in_project(path);
        return inside ? to_text(cwd_ / *inside) : path;
    }

private:
    std::optional<std::filesystem::path> in_project(const std::string& path) {
        const std::filesystem::path below = to_path(path).lexically_relative(to_path(folder()));
        return below.empty() || *below.begin() == ".." ? std::nullopt : std::optional(below);
    }

    // The two ways of writing JSON differ only on bytes that are not UTF-8.
    static bool is_text(const std::string& bytes) {
        const Json json = bytes;
        return bytes.find('\0') == std::string::npos && bytes.rfind("%PDF-", 0) != 0 &&
               json.dump(-1, ' ', false, Json::error_handler_t::replace) ==
                   json.dump(-1, ' ', false, Json::error_handler_t::ignore);
    }

    // A file that is not on the disk may still be a buffer.
    bool is_text_on_disk(const std::string& path, const ma::CancelToken& cancel) {
        constexpr std::size_t largest = std::size_t{8} << 20;
        std::string bytes;
        const auto size = Workspace::read(
            path, [&](std::string_view piece) { return bytes.append(piece).size() <= largest; }, cancel);
        return size ? *size <= largest && is_text(bytes) : size.error().kind == ma::ErrorKind::not_found;
    }

    Rpc& rpc_;
    const std::string session_;
    const std::filesystem::path cwd_;
    const Offers offers_;
    // After a write to the disk, the editor's text is older than the file until that text changes.
    struct Buffer {
        std::size_t hash = 0;
        bool is_outdated = false;
    };
    std::mutex mutex_;
    std::map<std::string, Buffer> buffers_;
};

}  // namespace acp
