// What there is to say about a flag, and readers for the values of flags.
#pragma once

#include "../failure.hpp"
#include "options.hpp"

// The word that follows a flag.
struct Value {
    std::string flag;
    std::string word;

    const std::string& text() const {
        if (word.empty()) fail_usage(flag + " needs a value");
        return word;
    }

    template <class Number>
    Number positive() const {
        std::istringstream in(word);
        Number number{};
        const bool is_number = in >> number && in.eof();
        if (!is_number || number <= 0 || number > 2000000000) refuse("a positive number");
        return number;
    }

    // The parts between its commas.
    Strings list() const {
        Strings parts;
        std::istringstream in(word);
        for (std::string part; std::getline(in >> std::ws, part, ',');) {
            if (!is_blank(part)) parts.push_back(without_trailing_space(part));
        }
        return parts;
    }

    [[noreturn]] void refuse(const std::string& wanted) const {
        fail_usage(flag + " takes " + wanted + ", not \"" + word + "\"");
    }
};

struct Flag {
    using Apply = void (*)(Options& options, const Value& value);

    // `usage` is its name, and if it takes a value, a space and a word for that.
    Flag(const char* usage, const char* help_text, Apply function)
        : synopsis(usage), help(help_text), apply(function) {}

    // Of the flags that choose an action, only one may be given.
    Flag(const char* usage, const char* help_text, Action chosen, Apply function = nullptr)
        : synopsis(usage), help(help_text), apply(function), action(chosen) {}

    // The rule holds both ways, so only one of two flags states it.
    Flag&& not_with(std::initializer_list<const char*> names) && {
        excluded = {names.begin(), names.end()};
        return std::move(*this);
    }

    // It needs one of these.
    Flag&& only_with(std::initializer_list<const char*> names) && {
        needed = {names.begin(), names.end()};
        return std::move(*this);
    }

    std::string name() const { return synopsis.substr(0, synopsis.find(' ')); }
    bool takes_value() const { return name() != synopsis; }

    std::string synopsis;
    std::string help;
    Apply apply;
    std::optional<Action> action;
    Strings excluded;
    Strings needed;
};
