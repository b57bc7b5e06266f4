// Choosing a session, and showing what sessions hold.
#pragma once

#include <ctime>
#include <fstream>
#include <iomanip>

#include "../options/flags.hpp"

template <class T>
T value_or_quit(ma::Result<T> result) {
    if (!result) quit(1, to_string(result.error()));
    return std::move(*result);
}

// The first lines of a file as a session.
inline ma::Result<ma::Session> start_of_session(const std::filesystem::path& path) {
    struct Start : ma::SessionStore {
        ma::Result<> load(const std::function<void(std::string_view)>& take) override {
            if (!file) return ma::Error{ma::ErrorKind::file, "Cannot open it"};
            std::string text;
            for (int count = 0; count < 20 && std::getline(file, text); ++count) {
                // A last line without its newline may be half written.
                if (!file.eof() || count > 0 || text[0] != '{' || ma::parse_json(text)) take(text);
            }
            return {};
        }
        ma::Result<> append(const std::vector<std::string>& /*lines*/) override { return ma::Error{}; }
        std::ifstream file;
    };
    auto start = std::make_unique<Start>();
    if (std::error_code error; std::filesystem::is_regular_file(path, error))
        start->file.open(path, std::ios::binary);
    if (!start->file.is_open()) start->file.setstate(std::ios::failbit);
    return ma::Session::open(std::move(start));
}

// The file of --session, or the newest of --session-dir. It must exist: a typing error is no new session.
inline std::filesystem::path existing_session(const Flags& flags) {
    if (!flags.session.empty()) {
        std::error_code error;
        if (!std::filesystem::exists(to_path(flags.session), error) && !error)
            quit(1, "There is no session " + flags.session);
        return to_path(flags.session);
    }
    for (const ma::SessionInfo& info : value_or_quit(ma::session_files(to_path(flags.session_dir)))) {
        if (start_of_session(info.path)) return info.path;
    }
    const std::string wanted = flags.tree || flags.branch.empty() ? "" : " with the entry " + flags.branch;
    quit(1, "There is no session" + wanted + " in " + flags.session_dir);
}

// The words of the user, without what is attached to them. "" for any other message.
inline std::string prompt_in(const ma::Message& message) {
    for (const ma::Block& block : message.content) {
        const bool is_users = message.author == ma::Author::user || message.author == ma::Author::steering;
        if (const auto* text = block.get_if<ma::TextBlock>();
            text && message.role == ma::Role::user && is_users)
            return text->text;
    }
    return "";
}

inline void print_sessions(const std::string& directory) {
    const std::vector<ma::SessionInfo> sessions = value_or_quit(ma::session_files(to_path(directory)));
    bool has_any = false;
    for (const ma::SessionInfo& info : sessions) {
        const ma::Result<ma::Session> session = start_of_session(info.path);
        std::error_code error;
        const std::uintmax_t size = std::filesystem::file_size(info.path, error);
        if (!session || error) continue;
        has_any = true;
        std::string prompt;
        for (const ma::SessionEntry& entry : session->entries()) {
            if (prompt.empty()) prompt = first_line(prompt_in(entry.message));
        }
        const auto time = static_cast<std::time_t>(info.modified);
        std::ostringstream line;
        line << std::put_time(std::localtime(&time), "%Y-%m-%d %H:%M") << std::setw(9) << size_in_words(size)
             << "  " << to_text(info.path) << (prompt.empty() ? "" : "  ") << fitted(prompt, 60) << '\n';
        print_or_quit(line.str());
    }
    if (!has_any) note("There is no session in " + directory);
}

inline void show_last_exchange(const ma::Session& session, const std::string& model) {
    std::string prompt, answer, last_model;
    const std::vector<ma::Message> messages = session.messages();
    for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
        if (prompt.empty()) prompt = prompt_in(*message);
        if (message->role != ma::Role::assistant) continue;
        if (prompt.empty() && answer.empty()) answer = message->text();
        if (last_model.empty())
            last_model = message->requested_model.empty() ? message->model : message->requested_model;
    }
    if (prompt.empty() && !messages.empty()) prompt = "(The prompt has been summarised.)";
    if (prompt.empty()) return;
    note("[Resuming " + to_text(session.path().filename()) + "]", Colour::dim);
    note("> " + without_middle(prompt, 400), Colour::dim);
    if (!answer.empty()) note(without_middle(answer, 1200), Colour::dim);
    if (!last_model.empty() && last_model != model)
        note("[The model was " + last_model + ", and is now " + model + "]", Colour::yellow);
}

inline void print_tree(const Flags& flags) {
    const ma::Session session = value_or_quit(ma::Session::snapshot(existing_session(flags)));
    for (const std::string& warning : session.warnings()) warn(warning);

    const std::vector<ma::TreeNode> nodes = session.tree();
    struct Row {
        std::size_t node, depth;
        bool forks_off;
    };
    std::vector<Row> to_print;
    const auto push = [&](const std::vector<std::size_t>& siblings, std::size_t depth) {
        const bool fork = siblings.size() > 1;
        for (auto it = siblings.rbegin(); it != siblings.rend(); ++it)
            to_print.push_back({*it, depth + (fork ? 1 : 0), fork});
    };
    std::vector<std::size_t> roots;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        if (!nodes[i].parent) roots.push_back(i);
    }
    for (push(roots, 0); !to_print.empty();) {
        const Row row = to_print.back();
        to_print.pop_back();
        const ma::TreeNode& node = nodes[row.node];
        // Each undo is a level, so beyond a few the depth is given as a number.
        constexpr std::size_t deepest = 8;
        std::string indent(2 * std::min(row.depth, deepest), ' ');
        if (row.depth > deepest)
            indent.replace(0, std::to_string(row.depth).size(), std::to_string(row.depth));
        if (row.forks_off) indent[indent.size() - 2] = '+';
        print_or_quit(indent + node.id + " " + node.type + ": " + node.data_preview +
                      (row.node + 1 == nodes.size() ? "  <- leaf\n" : "\n"));
        push(node.children, row.depth);
    }
}

inline std::string tokens_line(const ma::Usage& usage) {
    return "[Tokens: " + std::to_string(usage.total()) + " | In: " + std::to_string(usage.input) +
           " | Out: " + std::to_string(usage.output) + "]";
}

inline void print_usage(const Flags& flags) {
    print_or_quit(tokens_line(value_or_quit(ma::Session::snapshot(existing_session(flags))).usage()) + "\n");
}

inline ma::Session open_session(const Flags& flags) {
    if (flags.session_dir.empty() && flags.session.empty()) return {};
    const bool must_exist =
        !flags.session.empty() || !flags.branch.empty() || flags.decides() || flags.undoes_or_redoes();
    ma::Session session =
        value_or_quit(must_exist    ? ma::Session::open(existing_session(flags))
                      : flags.fresh ? ma::Session::create(to_path(flags.session_dir))
                                    : ma::Session::continue_recent(to_path(flags.session_dir)));
    if (!flags.branch.empty()) {
        if (const auto moved = session.branch(flags.branch); !moved) quit(1, to_string(moved.error()));
    }
    return session;
}
