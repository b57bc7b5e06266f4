#include "os/shell.hpp"

#include "os/environment.hpp"
#include "os/windows/program.hpp"

namespace mini_agent::detail {

static fs::path system_folder() {
    return wide_result([](wchar_t* name, DWORD size) { return ::GetSystemDirectoryW(name, size); });
}

// A bash.exe on the PATH may be that of WSL, which sees other paths, so Git's is found through Git.
std::string default_shell() {
    const fs::path above_git = find_program("git").parent_path().parent_path();
    for (const fs::path& git :
         {above_git, above_git.parent_path(), to_path(environment_variable("ProgramW6432")) / "Git",
          to_path(environment_variable("ProgramFiles")) / "Git",
          to_path(environment_variable("LOCALAPPDATA")) / "Programs" / "Git"}) {
        const fs::path bash = git / "bin" / "bash.exe";
        if (bash.is_absolute() && git.has_filename() && file_id(bash)) return to_text(bash);
    }
    if (const fs::path pwsh = find_program("pwsh"); !pwsh.empty()) return to_text(pwsh);
    // Wine has a powershell.exe that does nothing, and no modules.
    const fs::path powershell = system_folder() / "WindowsPowerShell" / "v1.0";
    return to_text(file_id(powershell / "Modules") ? powershell / "powershell.exe"
                                                   : system_folder() / "cmd.exe");
}

void add_native_shell_call(Command& command, const std::string& shell, const std::string& text) {
    if (kind_of_shell(shell) == ShellKind::posix) {
        // Git's bash splits its command line by rules of its own, and cuts it at 8 KiB.
        return add_call_through_variable(command, shell, text);
    }
    const std::string line(trim(text));
    if (line.find_first_of("\r\n") != npos)
        reject(
            "cmd would run only the first line. Join the lines with &&, or write a .cmd file and run that");
    // There, cmd would run the command in the Windows folder.
    if (absolute_path(command.directory).native().rfind(LR"(\\)", 0) == 0)
        reject("cmd cannot work in a network folder that has no drive letter");
    if (to_wide(line).size() > 8000) reject(command_too_long);
    command.argv.insert(command.argv.end(), {to_text(to_path(shell).make_preferred()), "/d", "/s", "/c"});
    // With /s, cmd drops the outer quotes and takes the rest as typed. 65001 is UTF-8.
    command.verbatim = concat(" \"", to_text(system_folder() / "chcp.com"), " 65001 >nul & ", line, "\"");
}

}  // namespace mini_agent::detail
