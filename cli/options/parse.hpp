// From the program's arguments to its options.
#pragma once

#include <deque>

#include "flags.hpp"

class Parser {
public:
    // Fails on bad usage.
    static Options parse(std::deque<std::string> words) {
        Parser parser(std::move(words));
        while (!parser.words_.empty()) {
            parser.take_word();
            const Action action = parser.options_.action;
            if (action == Action::help || action == Action::version) return std::move(parser.options_);
        }
        for (const std::string& name : parser.given_) parser.check_company_of(parser.find(name));
        return std::move(parser.options_);
    }

private:
    explicit Parser(std::deque<std::string> words) : words_(std::move(words)) {
        for (const Flags& group : groups_of_flags()) known_.insert(known_.end(), group.begin(), group.end());
    }

    std::string next_word() {
        std::string word = std::move(words_.front());
        words_.pop_front();
        return word;
    }

    void take_word() {
        const std::string word = next_word();
        const bool is_flag = !have_flags_ended_ && word.size() > 1 && word[0] == '-';
        if (word == "-" && !options_.reads_input) {
            options_.reads_input = true;
        } else if (!is_flag) {
            if (options_.prompt) fail_usage("Unexpected word \"" + word + "\"; put the prompt in quotes");
            options_.prompt = word;
        } else if (word == "--") {
            have_flags_ended_ = true;
        } else {
            take_flag(word == "-h" ? "--help" : word);
        }
    }

    // Its value follows a "=", or is the next word.
    void take_flag(const std::string& word) {
        Value value{word.substr(0, word.find('=')), ""};
        const Flag& flag = find(value.flag);
        if (value.flag != word) {
            if (!flag.takes_value()) fail_usage("Unknown flag " + word + "; see --help");
            value.word = word.substr(value.flag.size() + 1);
        } else if (flag.takes_value()) {
            if (words_.empty()) fail_usage(value.flag + " needs a value");
            value.word = next_word();
        }
        if (flag.action) options_.action = *flag.action;
        if (flag.apply) flag.apply(options_, value);
        given_.push_back(value.flag);
    }

    const Flag& find(const std::string& name) const {
        for (const Flag& flag : known_) {
            if (flag.name() == name) return flag;
        }
        fail_usage("Unknown flag " + name + "; see --help");
    }

    void check_company_of(const Flag& flag) const {
        const std::string name = flag.name();
        const auto is_excluded = [&](const std::string& other) {
            const bool are_two_actions = other != name && flag.action && find(other).action;
            return are_two_actions || is_among(other, flag.excluded);
        };
        const auto excluded = std::find_if(given_.begin(), given_.end(), is_excluded);
        if (excluded != given_.end()) fail_usage(name + " cannot go with " + *excluded);

        const auto is_needed = [&](const std::string& other) { return is_among(other, flag.needed); };
        if (!flag.needed.empty() && std::none_of(given_.begin(), given_.end(), is_needed))
            fail_usage(name + " needs " + joined(flag.needed, " or "));

        const bool has_prompt = options_.prompt || options_.reads_input;
        if (has_prompt && flag.action && !takes_prompt(*flag.action)) fail_usage(name + " takes no prompt");
    }

    // The reports pass over a prompt, so that one can be added to the last command.
    static bool takes_prompt(Action action) {
        switch (action) {
            case Action::allow:
            case Action::deny:
            case Action::undo:
            case Action::redo:
            case Action::serve_editor: return false;
            default: return true;
        }
    }

    std::deque<std::string> words_;  // that are left
    Flags known_;
    Strings given_;  // the names of the flags so far
    bool have_flags_ended_ = false;
    Options options_;
};
