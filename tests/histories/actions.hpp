// What the model and the user do at random.
#pragma once

#include "../support/support.hpp"

class Actions {
public:
    explicit Actions(unsigned seed) : random_(seed) {}

    int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }
    bool one_in(int chances) { return below(chances) == 0; }

    // Each is new, so that no version can pass for another.
    std::string text() {
        return "text " + std::to_string(++texts_) + repeat(".", static_cast<std::size_t>(below(30)));
    }

    std::string command() {
        const std::string a = name();
        const std::string b = name();
        const Strings commands = {"echo " + text() + " >" + a,
                                  "echo " + text() + " >>" + a,
                                  "sed -i s/text/TEXT-text/ " + a,
                                  "rm -rf " + a,
                                  "mv -T " + a + " " + b,
                                  "cp -RT " + a + " " + b,
                                  "ln -sfT " + b + " " + a,
                                  "ln -fT " + a + " " + b,
                                  "chmod " + one_of({"700", "755"}) + " " + a,
                                  "test -f " + a + " && chmod " + one_of({"444", "600"}) + " " + a,
                                  "mkdir -p " + a,
                                  "rm -f " + a + " && mkdir " + a + " && echo " + text() + " >" + a + "/x",
                                  "rm -rf " + a + " && echo " + text() + " >" + a};
        return one_of(commands);
    }

    std::string change_of_ignore_rules() {
        return one_of({"rm -f .gitignore", "echo data/ >.gitignore", "echo '*.log' >>.gitignore",
                       "echo d/ >>.gitignore"});
    }

    ma::Block call() {
        const int kind = below(12);
        if (kind == 0) return use("read", {{"path", name()}});
        if (kind <= 2)
            return use("write", {{"path", one_of({"", "gone/../"}) + name()}, {"content", text()}});
        if (kind <= 4) {
            return use("edit",
                       {{"path", name()}, {"old_text", "text"}, {"new_text", text()}, {"replace_all", true}});
        }
        if (kind == 5) return use("bash", {{"command", change_of_ignore_rules()}});
        return use("bash", {{"command", one_in(3) ? command() + "; " + command() : command()}});
    }

private:
    std::string one_of(const Strings& choices) { return choices[random_() % choices.size()]; }
    std::string name() { return one_of({"a", "b", "c.log", "d", "d/x", "d/y", "e", "e/x"}); }

    std::mt19937 random_;
    int texts_ = 0;
};
