// Files on Windows.
#include <windows.h>
// It needs the above.
#include <aclapi.h>

#include "../agent/watched.hpp"
#include "../tools/files.hpp"

TEST_CASE_FIXTURE(Files, "paths are UTF-8, with either slash, a drive, or over 260 characters") {
    const std::string folder = dir.path().u8string() + "\\é世🙂";
    const std::string deep = repeat(repeat("d", 100) + "/", 4) + "f";
    for (const std::string& path : {"a\\b/世.txt"s, folder + "\\x", R"(\\?\)" + folder + "\\y", deep}) {
        CAPTURE(path);
        CHECK(write(path, "one").details["created"] == true);
        CHECK(!edit(path, "one", "two").is_error);
        CHECK(has(read(path).output, "1: two"));
    }
    CHECK(fs::exists(dir.path() / L"a" / L"b" / L"\u4E16.txt"));
    CHECK(has(ma::list_dir_tool(folder)(Json::object()).output, "(2 entries)\nx\ny"));
    CHECK(has(read("a/b/丗.txt").output, "first: 世.txt"));
    CHECK(has(write("/q/project/f", "x").output, "give the drive: q:/project/f"));

    const std::string sessions = folder + "/" + deep;
    must(must(ma::Session::create(sessions)).append(user("Hi")));
    CHECK(must(ma::Session::continue_recent(sessions)).messages().size() == 1);
}

TEST_CASE_FIXTURE(Files, "a device, a stream and what is no file are errors for each tool") {
    dir.write("folder/f", "");
    const std::map<std::string, std::string> causes = {{"NUL", "device"},
                                                       {"folder/con.txt", "device"},
                                                       {"aux/f", "device"},
                                                       {"COM1", "device"},
                                                       {R"(\\.\pipe\mini_agent-none)", "device"},
                                                       {"file:stream", "colon"},
                                                       {"folder", "directory"},
                                                       {"folder/f/g", "Not a directory"},
                                                       {"a\0b"s, "NUL"},
                                                       {"a?b", "a?b"}};
    for (const auto& [path, cause] : causes) {
        for (const ma::ToolResult& result : {read(path), write(path, "x"), edit(path, "a", "b")})
            CHECK_MESSAGE((result.is_error && has(result.output, cause)), result.output);
    }
    CHECK(file_count() == 1);
    CHECK(!write("console.txt", "x").is_error);
}

TEST_CASE_FIXTURE(Files,
                  "a file is replaced whole, or in place if it has links or a reader, or is left alone") {
    const fs::path file = dir.write("f", "one");
    const auto identity = [&] {
        HANDLE handle = ::CreateFileW(file.c_str(), 0, FILE_SHARE_READ, nullptr, OPEN_EXISTING, 0, nullptr);
        BY_HANDLE_FILE_INFORMATION facts{};
        ::GetFileInformationByHandle(handle, &facts);
        ::CloseHandle(handle);
        return facts.nFileIndexLow;
    };
    const DWORD first = identity();
    write("f", "two");
    CHECK((identity() != first && dir.read("f") == "two"));
    {
        const std::ifstream reader(file);
        CHECK(!write("f", "three").is_error);
    }
    HANDLE jealous =
        ::CreateFileW(file.c_str(), GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING, 0, nullptr);
    CHECK(write("f", "never").is_error);
    ::CloseHandle(jealous);
    ::SetFileAttributesW(file.c_str(), FILE_ATTRIBUTE_READONLY);
    CHECK(has(write("f", "never").output, "read-only"));
    ::SetFileAttributesW(file.c_str(), FILE_ATTRIBUTE_NORMAL);
    CHECK(dir.read("f") == "three");
    ::CreateHardLinkW((dir / "twin").c_str(), file.c_str(), nullptr);
    write("f", "4");
    CHECK((dir.read("twin") == "4" && file_count() == 2));
}

TEST_CASE_FIXTURE(Watched, "an undo that cannot write a read-only file leaves it read-only") {
    const fs::path file = project / "f";
    put("f", "old");
    run_tool([&] {
        put("f", "new");
        ::SetFileAttributesW(file.c_str(), FILE_ATTRIBUTE_READONLY);
    });
    HANDLE jealous =
        ::CreateFileW(file.c_str(), GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING, 0, nullptr);
    CHECK(!agent().undo());
    ::CloseHandle(jealous);
    CHECK((::GetFileAttributesW(file.c_str()) & FILE_ATTRIBUTE_READONLY) != 0);
    must(agent().undo());
    CHECK(get("f") == "old");
}

TEST_CASE_FIXTURE(Files, "no form of a path leads a confined tool out of its folder") {
    dir.write("root/sub/f", "inside");
    dir.write("root-twin/f", "SECRET");
    const ma::Tools tools = ma::confined_file_tools(dir / "root");
    const auto call = [&](const char* tool, const std::string& path) {
        Json input = {{"path", path}};
        if (tool == "write"s) input["content"] = "inside";
        return (*tools.find(tool))(input).output;
    };
    const std::string top = dir.path().u8string();
    for (const std::string& path :
         {R"(..\root-twin\f)"s, top + "/root-twin/f", top.substr(2) + "/root-twin/f",
          R"(\\?\)" + top + R"(\root\..\root-twin\f)", "Q:f"s}) {
        for (const char* tool : {"read", "write", "list_dir"})
            CHECK_MESSAGE(has(call(tool, path), "outside the folder"), path);
    }
    CHECK(has(call("read", top + R"(\ROOT\sub\F)"), "1: inside"));
    for (int round = 0; round < 2; ++round) CHECK(has(call("write", R"(new\deep/g)"), "Wrote 6"));
    CHECK(has(call("list_dir", "."), "new/\nsub/"));
    CHECK(dir.read("root-twin/f") == "SECRET");
}

TEST_CASE("a session is private to its user, and ends its lines with LF alone") {
    const TempDir dir;
    const ma::Session session = must(ma::Session::open(dir / "s.jsonl"));
    PSECURITY_DESCRIPTOR descriptor = nullptr;
    ACL* list = nullptr;
    PSID owner = nullptr;
    REQUIRE(::GetNamedSecurityInfoW(session.path().c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, &owner,
                                    nullptr, &list, nullptr, &descriptor) == ERROR_SUCCESS);
    for (DWORD i = 0; i < list->AceCount; ++i) {
        void* entry = nullptr;
        ::GetAce(list, i, &entry);
        for (const WELL_KNOWN_SID_TYPE others : {WinWorldSid, WinBuiltinUsersSid, WinAuthenticatedUserSid})
            CHECK(!::IsWellKnownSid(&static_cast<ACCESS_ALLOWED_ACE*>(entry)->SidStart, others));
    }
    ::LocalFree(descriptor);
    must(must(ma::Session::open(dir / "t.jsonl")).append(user("Hi")));
    CHECK((has(dir.read("t.jsonl"), "}\n") && !has(dir.read("t.jsonl"), "\r")));
}
