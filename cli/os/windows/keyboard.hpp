// The console at which the user types. posix/keyboard.hpp describes the members.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "streams.hpp"

// A console says nothing until a line is finished, and only to a read that is under way. So a thread reads.
class Keyboard : public std::enable_shared_from_this<Keyboard> {
public:
    // There is only one, as a read may outlast the question that began it.
    static std::shared_ptr<Keyboard> open(bool of_input) {
        static const auto one = std::make_shared<Keyboard>();
        if (of_input && !is_terminal(0)) return nullptr;
        return one->input_ == INVALID_HANDLE_VALUE ? nullptr : one;
    }

    static int stream() { return console_stream; }

    bool wait(int milliseconds) {
        std::unique_lock<std::mutex> lock(mutex_);
        const bool needs_reader = milliseconds != 0 && !line_ && !is_reading_;
        if (needs_reader) {
            is_reading_ = true;
            std::thread([self = shared_from_this()] { self->read_one_line(); }).detach();
        }
        const std::chrono::milliseconds time =
            milliseconds < 0 ? std::chrono::hours(1) : std::chrono::milliseconds(milliseconds);
        return changed_.wait_for(lock, time, [&] { return line_.has_value(); });
    }

    std::string read() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return std::exchange(line_, std::nullopt).value_or("");
    }

    bool holds_text() const { return is_typing_; }

    std::string typed_ahead() {
        const std::lock_guard<std::mutex> lock(mutex_);
        std::wstring keys;
        INPUT_RECORD record{};
        for (DWORD count = 0; !is_typing_ && ::PeekConsoleInputW(input_, &record, 1, &count) && count > 0;) {
            ::ReadConsoleInputW(input_, &record, 1, &count);
            const KEY_EVENT_RECORD& key = record.Event.KeyEvent;
            if (record.EventType == KEY_EVENT && key.bKeyDown && key.uChar.UnicodeChar != 0)
                keys += key.uChar.UnicodeChar == L'\r' ? L'\n' : key.uChar.UnicodeChar;
        }
        return std::exchange(line_, std::nullopt).value_or("") + from_utf16(keys);
    }

private:
    void read_one_line() {
        wait_for_key();
        is_typing_ = true;
        std::string line = read_console(input_);
        const std::lock_guard<std::mutex> lock(mutex_);
        line_ = std::move(line);
        is_reading_ = false;
        is_typing_ = false;
        changed_.notify_all();
    }

    // A read that began earlier would echo where the cursor was then.
    void wait_for_key() const {
        INPUT_RECORD record{};
        DWORD count = 0;
        while (::WaitForSingleObject(input_, INFINITE) == WAIT_OBJECT_0 &&
               ::PeekConsoleInputW(input_, &record, 1, &count)) {
            const KEY_EVENT_RECORD& key = record.Event.KeyEvent;
            const bool is_key = record.EventType == KEY_EVENT && key.bKeyDown;
            if (count > 0 && is_key && (key.uChar.UnicodeChar != 0 || key.wVirtualKeyCode == VK_UP)) return;
            if (count > 0) ::ReadConsoleInputW(input_, &record, 1, &count);
        }
    }

    HANDLE input_ = ::CreateFileW(L"CONIN$", GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE,
                                  nullptr, OPEN_EXISTING, 0, nullptr);
    std::mutex mutex_;
    std::condition_variable changed_;
    std::optional<std::string> line_;
    bool is_reading_ = false;
    std::atomic<bool> is_typing_{false};
};
