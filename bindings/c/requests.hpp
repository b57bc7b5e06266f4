// A run or an undo, as the argument `request` asks for it.
#pragma once

#include <fstream>

#include "callbacks.hpp"

namespace binding {

inline ma::Block read_attachment(const ma::Path& path) {
    constexpr std::uintmax_t max_size = std::uintmax_t{32} << 20;
    const std::string name = name_of(path);
    const auto fail = [&](const std::string& why) {
        throw Failure({ma::ErrorKind::file, "Cannot attach " + name + ": " + why});
    };
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(path, error);
    if (error) fail(error.message());
    if (size > max_size) fail("it has more than 32 MiB");
    std::ifstream file(static_cast<const std::filesystem::path&>(path), std::ios::binary);
    if (!file) fail("it cannot be opened");
    // Its size is no guide to its end, as files such as those in /proc have none.
    std::string bytes(std::istreambuf_iterator<char>(file), {});
    return value_of(ma::attachment(name, std::move(bytes)));
}

inline std::optional<ma::AnswerSchema> read_answer_schema(Fields& request,
                                                          const std::optional<Callback>& check) {
    ma::AnswerSchema wanted;
    if (!request.read("answer_schema", wanted.schema)) return std::nullopt;
    if (check) {
        wanted.check = [callback = *check](const Json& value, const ma::CancelToken& cancel) {
            return check_answer(callback, value, cancel);
        };
    }
    return wanted;
}

inline ma::RunResult prompt(ma::Agent& agent, std::string text, Fields request,
                            const std::optional<Callback>& check, const ma::CancelToken& cancel) {
    std::optional<ma::AnswerSchema> wanted = read_answer_schema(request, check);
    std::vector<ma::Path> attachments;
    request.read("attachments", attachments);
    request.refuse_others();

    std::vector<ma::Block> content;
    content.reserve(attachments.size() + 1);
    for (const ma::Path& path : attachments) content.push_back(read_attachment(path));
    content.emplace_back(ma::TextBlock{std::move(text)});
    if (wanted) return agent.prompt_json(std::move(content), std::move(*wanted), cancel);
    return agent.prompt(std::move(content), cancel);
}

inline ma::RunResult resume(ma::Agent& agent, Fields request, const std::optional<Callback>& check,
                            const ma::CancelToken& cancel) {
    std::optional<ma::AnswerSchema> wanted = read_answer_schema(request, check);
    request.refuse_others();
    return wanted ? agent.resume_json(std::move(*wanted), cancel) : agent.resume(cancel);
}

inline ma::UndoOptions read_undo_request(Fields request) {
    ma::UndoOptions options;
    request.read("dry_run", options.dry_run);
    request.read("force", options.force);
    request.refuse_others();
    return options;
}

}  // namespace binding
