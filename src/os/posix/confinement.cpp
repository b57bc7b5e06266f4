// Landlock guards files, signals and local sockets. It knows only some protocols of the network, so a seccomp
// filter keeps a command from making such a socket at all. docs/sandbox.md says what neither stops.
#include "os/confinement.hpp"

#include "os/posix/system.hpp"

#if defined(__linux__) && !defined(MINI_AGENT_DETAIL_LIKE_MACOS)
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#endif

namespace mini_agent::detail {

#if defined(__linux__) && !defined(MINI_AGENT_DETAIL_LIKE_MACOS)

// The kernel's interface. The system's headers may be older than its kernel, and lack these.
namespace landlock {

constexpr long create_ruleset = 444;
constexpr long add_rule = 445;
constexpr long restrict_self = 446;
constexpr unsigned ask_for_version = 1;
constexpr int rule_of_path = 1;

constexpr std::uint64_t write_file = 1U << 1;
constexpr std::uint64_t remove_any = 1U << 4 | 1U << 5;
constexpr std::uint64_t make_device = 1U << 6 | 1U << 11;
constexpr std::uint64_t make_other = 1U << 7 | 1U << 8 | 1U << 9 | 1U << 10 | 1U << 12;
constexpr std::uint64_t move_or_link = 1U << 13;
constexpr std::uint64_t truncate_file = 1U << 14;
constexpr std::uint64_t control_device = 1U << 15;
constexpr std::uint64_t connect_to_socket = 1U << 16;

constexpr std::uint64_t scope_of_abstract_sockets = 1U << 0;
constexpr std::uint64_t scope_of_signals = 1U << 1;

constexpr long version_with_scopes = 6;
constexpr long version_with_sockets = 9;

// What the ruleset handles is forbidden, unless a rule allows it.
struct Ruleset {
    std::uint64_t file_rights;
    std::uint64_t network_rights;
    std::uint64_t scopes;
};

struct __attribute__((packed)) PathRule {
    std::uint64_t rights;
    std::int32_t descriptor;
};

}  // namespace landlock

// A filter must know how system calls are numbered. These processors also put an argument's low half first.
#if defined(__x86_64__) && !defined(__ILP32__)
static constexpr std::uint32_t filtered_processor = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__) && !defined(__AARCH64EB__)
static constexpr std::uint32_t filtered_processor = AUDIT_ARCH_AARCH64;
#else
static constexpr std::uint32_t filtered_processor = 0;
#endif

// -1 without Landlock.
static long landlock_version() {
    return ::syscall(landlock::create_ruleset, nullptr, 0, landlock::ask_for_version);
}

void require_confinement(bool has_network) {
    const long version = landlock_version();
    if (version < landlock::version_with_scopes) {
        reject("The sandbox needs Landlock 6, which came with Linux 6.12, and this system has ",
               version < 0 ? "none, or has turned it off" : concat("version ", version));
    }
    if (!has_network && filtered_processor == 0)
        reject("The sandbox can take the network away only on x86-64 and ARM64");
}

static void allow_changes(const Handle& ruleset, const fs::path& path, std::uint64_t rights) {
    const Handle opened = open_at(path, O_PATH);
    struct stat status {};
    if (!opened || ::fstat(opened.get(), &status) != 0) cannot("let the sandbox write to", path);
    constexpr std::uint64_t rights_of_files = landlock::write_file | landlock::truncate_file |
                                              landlock::control_device | landlock::connect_to_socket;
    const landlock::PathRule rule{S_ISDIR(status.st_mode) ? rights : rights & rights_of_files, opened.get()};
    if (::syscall(landlock::add_rule, ruleset.get(), landlock::rule_of_path, &rule, 0) != 0)
        cannot("let the sandbox write to", path);
}

static Handle ruleset_for(const Confinement& confinement) {
    std::uint64_t rights = landlock::write_file | landlock::remove_any | landlock::make_other |
                           landlock::move_or_link | landlock::truncate_file | landlock::control_device;
    if (landlock_version() >= landlock::version_with_sockets) rights |= landlock::connect_to_socket;
    // A device that root made in the project would lead to the whole disk, so no rule allows that.
    const landlock::Ruleset handled{rights | landlock::make_device, 0,
                                    landlock::scope_of_abstract_sockets | landlock::scope_of_signals};
    Handle ruleset(static_cast<int>(::syscall(landlock::create_ruleset, &handled, sizeof handled, 0)));
    if (!ruleset) fail_errno("Cannot make the sandbox");

    for (const fs::path& path : confinement.writable) allow_changes(ruleset, path, rights);
    for (const char* device : {"/dev/null", "/dev/zero", "/dev/full"}) {
        if (!is_missing(device)) allow_changes(ruleset, device, rights);
    }
    return ruleset;
}

// Only sockets that stay on this machine can be made. The filter cannot look into io_uring, nor into the
// system calls of a 32-bit program, so those fail as if the kernel lacked them.
static bool forbid_network() {
    constexpr std::uint32_t allow = SECCOMP_RET_ALLOW;
    constexpr std::uint32_t deny = SECCOMP_RET_ERRNO | EACCES;
    constexpr std::uint32_t unknown = SECCOMP_RET_ERRNO | ENOSYS;
    constexpr std::uint32_t first_of_x32 = 0x40000000;
    constexpr std::uint32_t io_uring_setup = 425;
    const auto load = [](std::size_t offset) {
        return sock_filter{BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<std::uint32_t>(offset)};
    };
    const auto give = [](std::uint32_t verdict) { return sock_filter{BPF_RET | BPF_K, 0, 0, verdict}; };
    // Each of these decides whether the one instruction after it is carried out.
    const auto if_equal = [](std::uint32_t value) {
        return sock_filter{BPF_JMP | BPF_JEQ | BPF_K, 0, 1, value};
    };
    const auto if_other = [](std::uint32_t value) {
        return sock_filter{BPF_JMP | BPF_JEQ | BPF_K, 1, 0, value};
    };
    const auto if_from = [](std::uint32_t value) {
        return sock_filter{BPF_JMP | BPF_JGE | BPF_K, 0, 1, value};
    };
    // clang-format off
    sock_filter filter[] = {
        load(offsetof(seccomp_data, arch)),
        if_other(filtered_processor), give(unknown),
        load(offsetof(seccomp_data, nr)),
        if_from(first_of_x32),        give(unknown),
        if_equal(io_uring_setup),     give(unknown),
        if_other(SYS_socket),         give(allow),
        load(offsetof(seccomp_data, args)),
        if_equal(AF_UNIX),            give(allow),
        if_equal(AF_NETLINK),         give(allow),
        give(deny)};
    // clang-format on
    const sock_fprog program{static_cast<unsigned short>(std::size(filter)), filter};
    return ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) == 0;
}

static void confine_this_thread(const Handle& ruleset, bool has_network) {
    const bool has_rules = ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                           ::syscall(landlock::restrict_self, ruleset.get(), 0) == 0;
    if (!has_rules) fail_errno("Cannot enter the sandbox");
    if (!has_network && !forbid_network()) fail_errno("Cannot take the network away from the sandbox");
}

void while_confined(const Confinement& confinement, const std::function<void()>& start) {
    require_confinement(confinement.has_network);
    const Handle ruleset = ruleset_for(confinement);
    Result<> started;
    std::thread confined = start_thread([&] {
        started = guarded([&] {
            confine_this_thread(ruleset, confinement.has_network);
            start();
        });
    });
    confined.join();
    value_or_fail(started);
}

#else

void require_confinement(bool /*has_network*/) { reject("The sandbox needs Linux. Here, use a launcher"); }

void while_confined(const Confinement& confinement, const std::function<void()>& /*start*/) {
    require_confinement(confinement.has_network);
}

#endif

}  // namespace mini_agent::detail
